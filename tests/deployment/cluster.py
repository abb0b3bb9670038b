"""A standalone Spark cluster on loopback: a master, two workers without covisit, a Thrift metastore and a server."""

import json
import os
import sysconfig
import venv
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from covisit.embedded import processes, warehouse
from covisit.embedded.processes import LOOPBACK
from deployment.apache_hive import SHORT_LIVED, apache_hive

#: All that docs/deployment.md asks of a worker. llvmlite comes with numba.
PACKAGES = ("numpy", "numba", "llvmlite", "pyarrow")
#: In the workers' Python. The first task to open its arrays after the trap is set ends its worker and executors.
TRAP = """
import os, signal, sys

def spring(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".arrays"):
        try:
            os.remove({trap!r})
        except FileNotFoundError:
            return
        os.killpg(os.getsid(0), signal.SIGKILL)  # each worker leads a session and a group of its own
        os._exit(1)

sys.addaudithook(spring)
"""


@dataclass
class Cluster:
    python: Path
    packages: Path
    trap: Path
    workers: list
    #: Airflow's variables, for each way to reach Spark.
    by_connect: dict
    by_master: dict


def _worker_python(folder, trap):
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for name in PACKAGES:
        for path in Path(sysconfig.get_path("purelib")).glob(f"{name}*"):
            (packages / path.name).symlink_to(path)
    (packages / "trap.py").write_text(TRAP.format(trap=str(trap)))
    (packages / "trap.pth").write_text("import trap\n")
    return folder / "bin" / "python", packages


@contextmanager
def spark_cluster(folder):
    """Its servers are recorded in COVISIT_HOME, which should not be the home of what uses them."""
    python, packages = _worker_python(folder / "python", folder / "trap")
    ports = processes.free_ports("master", "hive", "spark")
    master = f"spark://{LOOPBACK}:{ports['master']}"
    env = {name: value for name, value in warehouse.environment().items() if name != "PYTHONPATH"}
    shell = {"PYSPARK_PYTHON": str(python), "SPARK_LOCAL_IP": LOOPBACK, "JAVA_TOOL_OPTIONS": SHORT_LIVED[0]}
    env |= shell | {"SPARK_SCALA_VERSION": "2.13", "SPARK_LOCAL_DIRS": str(folder)}

    with ExitStack() as stack:

        def start(name, command, ports):
            server = processes.start(name, command, env, ports, tethered=True)
            stack.callback(server.stop, grace=0)
            return server

        def daemon(name, kind, *arguments):
            java = [warehouse.java(), "-Xmx256m", "-Dspark.master.rest.enabled=false", *warehouse.module_options()]
            main = ["-cp", warehouse.class_path(), f"org.apache.spark.deploy.{kind.lower()}.{kind}"]
            return start(name, [*java, *main, "--host", LOOPBACK, "--webui-port", "0", *map(str, arguments)], {})

        leader = daemon("master", "Master", "--port", ports["master"])
        metastore = stack.enter_context(apache_hive(folder / "metastore"))
        leader.wait_until(lambda: processes.is_open(ports["master"]))
        # Each has a core for the server, and one for a driver in Airflow's process.
        sizes = ("--cores", 2, "--memory", "2g")
        workers = [daemon(name, "Worker", *sizes, "--work-dir", folder / name, master) for name in ("one", "two")]
        for worker in workers:
            worker.wait_until(lambda worker=worker: "Successfully registered" in worker.log.read_text())

        conf = {
            "spark.hadoop.hive.metastore.uris": metastore.metastore_uri,
            "spark.cores.max": "2",
            "spark.executor.cores": "1",
            "spark.scheduler.minRegisteredResourcesRatio": "1",
            "spark.sql.shuffle.partitions": "2",
            "spark.driver.host": LOOPBACK,
            "spark.ui.enabled": "false",
        }
        served = {name: ports[name] for name in ("hive", "spark")}
        server = start("server", _server_command(master, served, conf), served)
        warehouse.wait(server)

        by_connect = warehouse.connections(served)
        driver = {"conn_type": "spark", "host": f"spark://{LOOPBACK}", "port": ports["master"], "extra": conf}
        by_master = by_connect | shell | {"AIRFLOW_CONN_COVISIT_SPARK": json.dumps(driver)}
        yield Cluster(python, packages, folder / "trap", workers, by_connect, by_master)


def _server_command(master, ports, conf):
    """HiveServer2 and Spark Connect, with only the settings that docs/deployment.md asks for."""
    conf = conf | {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": LOOPBACK,
        "spark.connect.grpc.binding.port": ports["spark"],
        "hive.server2.thrift.bind.host": LOOPBACK,
        "hive.server2.thrift.port": ports["hive"],
        "spark.sql.catalogImplementation": "hive",
        "spark.sql.warehouse.dir": os.path.join(os.environ["COVISIT_HOME"], "tables"),
        "spark.hadoop.hive.server2.enable.doAs": "false",
        "spark.sql.filesourceTableRelationCacheSize": 0,
        "spark.sql.hive.filesourcePartitionFileCacheSize": 0,
        "spark.sql.artifact.isolation.enabled": "true",
        "spark.log.level": "WARN",
    }
    return [
        *(warehouse.java(), "-Xmx1g", *warehouse.module_options(), *(f"-D{k}={v}" for k, v in conf.items())),
        *("-cp", warehouse.class_path(), "org.apache.spark.deploy.SparkSubmit", "--master", master),
        *("--class", "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2", "spark-internal"),
    ]
