"""One JVM that serves HiveServer2 and Spark Connect, with a cluster's jars and conf and none of the embedded tuning."""

import json
import os
from contextlib import contextmanager

from pyspark.sql import SparkSession

from covisit.embedded import processes, warehouse
from covisit.embedded.processes import LOOPBACK
from covisit.warehouse.connect_url import ConnectServer
from deployment.apache_hive import SHORT_LIVED
from deployment.cluster import _server_command

SMALL = {"spark.sql.shuffle.partitions": "2", "spark.driver.host": LOOPBACK, "spark.ui.enabled": "false"}


@contextmanager
def spark_server(folder, conf, jars=(), env=(), master="local[2]", pyspark=None):
    """Yields Airflow's connections. Unless the conf names a metastore, it has one of its own.

    `pyspark` is the folder of another version than the one installed.
    """
    ports = processes.free_ports("hive", "spark")
    (scratch := folder / "spark").mkdir()
    own = {
        "java.io.tmpdir": scratch,
        "spark.hadoop.hive.exec.scratchdir": f"file://{scratch}/hive",
        "spark.hadoop.javax.jdo.option.ConnectionURL": f"jdbc:derby:;databaseName={scratch}/metastore;create=true",
    }
    command = _server_command(master, ports, SMALL | own | conf)
    at = command.index("-cp") + 1
    command[at] = os.pathsep.join(map(str, [pyspark / "jars" / "*" if pyspark else command[at], *jars]))
    variables = warehouse.environment() | {"JAVA_TOOL_OPTIONS": " ".join(SHORT_LIVED)} | dict(env)
    if pyspark:
        variables["SPARK_HOME"] = str(pyspark)
    server = processes.start("server", command, variables, ports, tethered=True)
    try:
        server.wait_until(lambda: all(map(processes.is_open, ports.values())), seconds=900)
        yield warehouse.connections(ports)
    finally:
        server.stop(grace=0)


@contextmanager
def session(servers):
    """A session of the test's own, which covisit has not set up."""
    connection = json.loads(servers.env["AIRFLOW_CONN_COVISIT_SPARK"])
    url = ConnectServer(LOOPBACK, connection["port"], password=connection["password"]).url
    spark = SparkSession.builder.remote(url).config("spark.sql.session.timeZone", "UTC").create()
    try:
        yield spark
    finally:
        spark.stop()
