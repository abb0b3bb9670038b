"""Spark on YARN with its tables on HDFS, by Hadoop's minicluster. Its workers have neither covisit nor pyspark."""

import json
import os
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway
from py4j.protocol import Py4JJavaError

from covisit.embedded import warehouse
from covisit.embedded.processes import LOOPBACK
from deployment import fetch
from deployment.apache_hive import SHORT_LIVED, apache_hive
from deployment.cluster import _worker_python
from deployment.same_lists import Servers
from deployment.spark_server import SMALL, spark_server

SITE = {
    "yarn.resourcemanager.bind-host": LOOPBACK,
    "yarn.nodemanager.bind-host": LOOPBACK,
    "yarn.nodemanager.disk-health-checker.enable": "false",
    # It checks once as it starts even so, and by default refuses a disk that is nine tenths full.
    "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": "100",
    "yarn.minicluster.yarn.nodemanager.resource.memory-mb": "8192",
    "yarn.scheduler.minimum-allocation-mb": "128",
    "yarn.scheduler.capacity.root.queues": "default",
    "yarn.scheduler.capacity.root.default.capacity": "100",
    "yarn.scheduler.capacity.maximum-am-resource-percent": "1",
}


@dataclass
class Yarn(Servers):
    #: The variables for a `yarn` master URL in place of Spark Connect.
    by_master: dict = field(default_factory=dict)


@contextmanager
def minicluster(folder):
    """HDFS and YARN in one JVM. Yields HDFS's address, having written what a client needs to `folder/conf`."""
    needs = ("org.bouncycastle:bcpkix-jdk18on:1.82", "org.junit.jupiter:junit-jupiter-api:5.14.2")
    jars = fetch.jars("minicluster", "org.apache.hadoop:hadoop-client-minicluster:3.5.0", *needs)
    (folder / "conf").mkdir(parents=True)
    with (folder / "hadoop.log").open("wb") as log:
        port, token, process = launch_gateway(
            classpath=os.pathsep.join([warehouse.class_path(), str(jars / "*")]),
            javaopts=[*SHORT_LIVED, "-Xmx512m", *warehouse.module_options(), f"-Djava.io.tmpdir={folder}"],
            java_path=warehouse.java(),
            cwd=folder,
            die_on_exit=True,
            enable_auth=True,
            redirect_stdout=log,
            redirect_stderr=log,
            return_proc=True,
        )
        gateway = JavaGateway(gateway_parameters=GatewayParameters(port=port, auth_token=token))
        try:
            hadoop = gateway.jvm.org.apache.hadoop
            conf = hadoop.yarn.conf.YarnConfiguration()
            for key, value in SITE.items():
                conf.set(key, value)
            hdfs = hadoop.hdfs.MiniDFSCluster.Builder(conf).build()
            yarn = hadoop.yarn.server.MiniYARNCluster("yarn", 1, 1, 1)
            yarn.init(conf)
            yarn.start()
            site = hadoop.conf.Configuration(False)
            for key in ("fs.defaultFS", "yarn.resourcemanager.address", "yarn.resourcemanager.scheduler.address"):
                site.set(key, yarn.getConfig().get(key))
            site.set("dfs.replication", "1")
            for name in ("core", "hdfs", "yarn"):  # each comes after its own defaults
                site.writeXml(gateway.jvm.java.io.FileOutputStream(str(folder / "conf" / f"{name}-site.xml")))
            yield hdfs.getURI().toString()
        except Py4JJavaError as error:
            raise RuntimeError(str(error)) from None  # its text goes with the JVM
        finally:
            gateway.shutdown()
            for each in (*psutil.Process(process.pid).children(recursive=True), process):  # containers lead sessions
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            process.wait()


@contextmanager
def running(folder):
    python, packages = _worker_python(folder / "python", folder / "trap")
    (packages / "hdfs.pth").write_text(str(fetch.packages("hdfs-native", "hdfs-native==0.14.7")))  # for `forget`
    java_home = str(Path(warehouse.java()).resolve().parents[1])
    with ExitStack() as stack:
        hdfs = stack.enter_context(minicluster(folder / "hadoop"))
        metastore = stack.enter_context(apache_hive(folder / "metastore"))
        variables = {"JAVA_HOME": java_home, "SPARK_LOCAL_IP": LOOPBACK, "JAVA_TOOL_OPTIONS": SHORT_LIVED[0]}
        conf = {
            "spark.hadoop.hive.metastore.uris": metastore.metastore_uri,
            "spark.yarn.jars": f"local:{warehouse.environment()['SPARK_HOME']}/jars/*",
            # A container's HOME is /home, where the kernels would be compiled afresh.
            "spark.executorEnv.XDG_CACHE_HOME": str(fetch.CACHE.parent),
            "spark.executor.instances": "1",
            "spark.executor.cores": "2",
            "spark.executor.memory": "768m",
            "spark.yarn.am.memory": "256m",
            "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
        }
        for name, value in variables.items():
            conf |= {f"spark.executorEnv.{name}": value, f"spark.yarn.appMasterEnv.{name}": value}
        shell = variables | {"HADOOP_CONF_DIR": str(folder / "hadoop" / "conf"), "PYSPARK_PYTHON": str(python)}
        served = conf | {"spark.yarn.isPython": "true"}
        by_connect = stack.enter_context(spark_server(folder, served, [shell["HADOOP_CONF_DIR"]], shell, "yarn"))
        driver = {
            "AIRFLOW_CONN_COVISIT_SPARK": json.dumps({"conn_type": "spark", "host": "yarn", "extra": SMALL | conf})
        }
        yield Yarn(by_connect, {"hive": {"location": f"{hdfs}/warehouse"}}, by_master=by_connect | shell | driver)
