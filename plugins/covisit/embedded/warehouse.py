"""One JVM from the pyspark wheel, which serves HiveServer2 and Spark Connect over one Derby metastore."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from covisit.embedded import login, processes
from covisit.embedded.processes import LOOPBACK, Server
from covisit.settings.home import folder, home, require_usable
from covisit_spark.errors import CovisitError
from covisit_spark.runtime.machine import CORES

NAME = "warehouse"
_MAIN_CLASS = "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2"
_ASK_PASSWORD = "-Dhive.server2.authentication=CUSTOM"
_URLS = {
    "hive": ("HiveServer2", "jdbc:hive2://{host}:{port}"),
    "spark": ("Spark Connect", "sc://{host}:{port}/;authorization=Bearer%20PASSWORD"),
}
_GET_JAVA = (
    "Install it with `sudo apt-get install openjdk-17-jre-headless` (Debian, Ubuntu) or `brew install openjdk@17` "
    "(macOS), or point JAVA_HOME at it."
)
#: Higher thresholds and shallower inlining, or the optimising compiler takes more time than the queries do.
_HOT_CODE_ONLY = [
    "-XX:Tier4InvocationThreshold=150000",
    "-XX:Tier4MinInvocationThreshold=18000",
    "-XX:Tier4CompileThreshold=450000",
    "-XX:Tier4BackEdgeThreshold=400000",
    "-XX:MaxInlineLevel=6",
    "-XX:InlineSmallCode=1000",
]
_OPENED = "lang lang.invoke lang.reflect io net nio util util.concurrent util.concurrent.atomic"
_OPENED_INTERNALS = "jdk.internal.ref sun.nio.ch sun.nio.cs sun.security.action sun.util.calendar"


def start(tethered: bool, ports: dict[str, int] | None = None, light: bool = False, host: str = LOOPBACK) -> Server:
    """Start the JVM, without waiting for it. `light` says that it will see little data."""
    ports = ports or processes.free_ports("hive", "spark")
    # Its Python workers listen on sockets in /tmp, which only their mode protects.
    return processes.start(NAME, command(host, ports, light), environment(), ports, tethered, umask=0o077)


def wait(server: Server) -> None:
    """Wait until the JVM itself listens. Another program that took one of its ports must not be sent the password."""
    server.wait_until(server.holds_its_ports)


def lacks_password(server: Server) -> bool:
    """Whether it was started by a release whose warehouse let anyone in."""
    arguments = server.command()
    return _MAIN_CLASS in arguments and _ASK_PASSWORD not in arguments


def connections(
    ports: dict[str, int], hive_id: str = "covisit_hive", spark_id: str = "covisit_spark"
) -> dict[str, str]:
    """The environment variables that give Airflow its two connections."""
    common = {"host": LOOPBACK, "login": login.USER, "password": login.password()}
    hive = {"conn_type": "hiveserver2", "port": ports["hive"], "extra": {"auth_mechanism": "CUSTOM"}, **common}
    spark = {"conn_type": "spark_connect", "port": ports["spark"], **common}
    return {f"AIRFLOW_CONN_{hive_id.upper()}": json.dumps(hive), f"AIRFLOW_CONN_{spark_id.upper()}": json.dumps(spark)}


def urls(ports: dict[str, int]) -> dict[str, str]:
    """What a user gives to a client, by the name of the server."""
    return {name: url.format(host=LOOPBACK, port=ports[kind]) for kind, (name, url) in _URLS.items() if kind in ports}


def beeline() -> Path:
    """The SQL shell that comes with Spark."""
    return _spark_home() / "bin" / "beeline"


def environment() -> dict[str, str]:
    """The JVM's environment variables."""
    # Another Spark or Hadoop on this machine must not lend its conf, and with it someone's real metastore.
    env = {key: value for key, value in os.environ.items() if not re.match("(PY)?SPARK_|HADOOP_|HIVE_|YARN_", key)}
    env["LC_ALL"] = "C.UTF-8"  # Java spells file names in the locale's encoding
    env.setdefault("MALLOC_ARENA_MAX", "4")  # as Hadoop does, or each thread keeps what it has freed
    env[login.VARIABLE] = login.password()
    return env | {"SPARK_HOME": str(_spark_home()), "SPARK_LOCAL_IP": LOOPBACK, "PYSPARK_PYTHON": sys.executable}


def cores() -> int:
    """How many cores the warehouse may use."""
    return int(_checked_variable("COVISIT_CORES", r"[1-9]\d{0,3}", "a number from 1 to 9999") or CORES)


def command(host: str, ports: dict[str, int], light: bool = False) -> list[str]:
    """The JVM's command line. This also empties its scratch folder and compiles its password checks."""
    require_usable()
    _require_connect()
    memory = _checked_variable("COVISIT_MEMORY", r"[1-9]\d{0,12}[kmgt]?", "a size such as 4g or 1500m") or "2g"
    state = folder("warehouse")
    scratch = state / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)  # what a killed JVM left
    scratch.mkdir()
    program = java()
    is_spark_3 = metadata.version("pyspark").startswith("3.")
    check_classes = ["HivePassword", "ConnectPassword"] if is_spark_3 else ["HivePassword"]
    checks = login.compile_checks(check_classes, program, class_path())
    conf = _security_conf(is_spark_3) | _server_conf(host, ports, state, scratch) | _tuning_conf()
    return [
        program,
        *_jvm_options(memory, light),
        f"-Djava.io.tmpdir={scratch}",
        f"-Dderby.system.home={state}",  # and not in the URL, where a ; would end it
        f"-Dderby.stream.error.file={folder('logs') / 'derby.log'}",
        "-Dderby.language.statementCacheSize=2000",
        f"-Dhive.server2.thrift.bind.host={host}",
        f"-Dhive.server2.thrift.port={ports['hive']}",
        _ASK_PASSWORD,
        *(f"-D{key}={value}" for key, value in conf.items()),
        *os.environ.get("COVISIT_JAVA_OPTIONS", "").split(),
        *("-cp", f"{class_path()}{os.pathsep}{checks}", "org.apache.spark.deploy.SparkSubmit"),
        *("--master", f"local[{cores()}]", "--class", _MAIN_CLASS, "spark-internal"),
    ]


def _jvm_options(memory: str, light: bool) -> list[str]:
    return [
        f"-Xmx{memory}",
        "-XX:+UseParallelGC",
        # The optimising compiler takes a core for a minute, which light work on few cores never wins back.
        *(["-XX:TieredStopAtLevel=1"] if light and cores() <= 4 else _HOT_CODE_ONLY),
        "-XX:ReservedCodeCacheSize=256m",
        "-XX:MetaspaceSize=384m",  # or loading Spark's classes sets off one full collection after another
        "-XX:+ExitOnOutOfMemoryError",
        *module_options(),
        "-Darrow.enable_unsafe_memory_access=true",  # no bounds check on each value
    ]


def _security_conf(is_spark_3: bool) -> dict[str, object]:
    conf: dict[str, object] = {
        "hive.server2.custom.authentication.class": "HivePassword",
        # For the ports of the driver and the block manager. Spark makes up this secret, and keeps it in memory.
        "spark.authenticate": "true",
        "spark.hadoop.fs.permissions.umask-mode": "077",  # for tables that hive.location puts outside the home
    }
    if is_spark_3:  # Spark 4 checks Connect's password itself
        conf["spark.connect.grpc.interceptor.classes"] = "ConnectPassword"
    return conf


def _server_conf(host: str, ports: dict[str, int], state: Path, scratch: Path) -> dict[str, object]:
    """Where the servers listen and keep their files, and what keeps their sessions correct."""
    return {
        "spark.covisit.home": home(),
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": host,
        "spark.connect.grpc.binding.port": ports["spark"],
        "spark.driver.host": LOOPBACK,
        "spark.ui.enabled": "false",
        "spark.log.level": "WARN",
        "spark.local.dir": os.path.relpath(scratch, folder("run")),  # Spark would split it at a comma in the home
        "spark.sql.catalogImplementation": "hive",
        "spark.sql.warehouse.dir": state / "tables",
        "spark.hadoop.javax.jdo.option.ConnectionURL": "jdbc:derby:;databaseName=metastore;create=true",
        # A cancelled statement can close its Derby connection, which the pool never gets back. A few would hang it.
        "spark.hadoop.datanucleus.connectionPool.maxActive": 2**31 - 1,
        "spark.hadoop.hive.exec.scratchdir": scratch / "hive",
        "spark.hadoop.hive.exec.local.scratchdir": scratch,
        "spark.hadoop.hive.server2.enable.doAs": "false",
        "spark.hadoop.hive.server2.logging.operation.enabled": "false",
        # Without these, a session that is left open silently reads a table as it first saw it.
        "spark.sql.filesourceTableRelationCacheSize": 0,
        "spark.sql.hive.filesourcePartitionFileCacheSize": 0,
        # Without this, a session's artifacts break the sessions after it.
        "spark.sql.artifact.isolation.enabled": "true",
    }


def _tuning_conf() -> dict[str, object]:
    """What makes Spark fast and small on one machine."""
    return {
        "spark.sql.shuffle.partitions": cores(),
        # Partitions small enough to group without spilling, which cost nothing while a task writes one file for all.
        "spark.sql.adaptive.coalescePartitions.initialPartitionNum": 256,
        "spark.sql.adaptive.advisoryPartitionSizeInBytes": "8m",
        "spark.shuffle.sort.bypassMergeThreshold": 32,
        # Over TCP, a worker and the JVM can stall for good once common directions' buffers are full.
        "spark.python.unix.domain.socket.enabled": "true",
        "spark.python.unix.domain.socket.dir": "/tmp",  # a socket's path must be short
        "spark.python.daemon.module": "covisit.embedded.daemon",
        "spark.sql.optimizer.singleTaskExecution.enabled": "true",
        "spark.sql.codegen.cache.maxEntries": 1000,
        # Nothing reads what Spark keeps for its UI, or Hive's statistics.
        "spark.sql.ui.retainedExecutions": 10,
        "spark.sql.ui.explainMode": "simple",
        "spark.ui.retainedJobs": 10,
        "spark.ui.retainedStages": 10,
        "spark.hadoop.hive.stats.autogather": "false",
        "spark.driver.maxResultSize": 0,
    }


def _require_connect() -> None:
    jars = _spark_home() / "jars"
    if not any(jars.glob("spark-connect_*.jar")):
        version = metadata.version("pyspark")
        raise CovisitError(
            f"The embedded warehouse needs Spark Connect's server, which pyspark {version} lacks. Put "
            f"org.apache.spark:spark-connect_2.12:{version} from Maven Central in {jars}, or set common "
            "connections to a cluster. See docs/deployment.md."
        )


def _checked_variable(name: str, pattern: str, wanted: str) -> str:
    value = os.environ.get(name, "").strip()
    if value and not re.fullmatch(pattern, value, re.IGNORECASE):
        raise CovisitError(f"{name} is {value!r}. Set it to {wanted}.")
    return value


def module_options() -> list[str]:
    """What Spark's own launcher passes, which would cost a second JVM to ask."""
    packages = [f"java.{name}" for name in _OPENED.split()] + _OPENED_INTERNALS.split()
    opened = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in packages]
    netty = ["-Dio.netty.tryReflectionSetAccessible=true", "-Dio.netty.allocator.type=pooled"]
    return ["-XX:+IgnoreUnrecognizedVMOptions", "--enable-native-access=ALL-UNNAMED", *opened, *netty]


def class_path() -> str:
    return os.pathsep.join(map(str, sorted((_spark_home() / "jars").glob("*.jar"))))


def java() -> str:
    """The path of `java`, from JAVA_HOME or else the PATH. It must be 17 or later."""
    java_home = os.environ.get("JAVA_HOME")
    found = shutil.which("java", path=f"{java_home}/bin" if java_home else None)
    banner = subprocess.run([found, "-version"], capture_output=True, text=True).stderr if found else ""
    version = re.search(r'version "(\d+)', banner)
    if not found or not version:
        raise CovisitError(f"covisit needs Java 17, and found none. {_GET_JAVA}")
    if int(version[1]) < 17:
        raise CovisitError(f"covisit needs Java 17, and {found} is older. {_GET_JAVA}")
    return found


def _spark_home() -> Path:
    spec = importlib.util.find_spec("pyspark")
    assert spec and spec.origin
    return Path(spec.origin).parent
