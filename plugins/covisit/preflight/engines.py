"""Checks of Hive and Spark themselves: that they answer, can write, share their tables and can run the kernels."""

import json
import uuid
from concurrent.futures import Future
from threading import Thread

import pyspark
from airflow.providers.common.compat.sdk import AirflowNotFoundException
from airflow.sdk import BaseHook
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from covisit.preflight.versions import require_match
from covisit.settings import Settings
from covisit.warehouse import hive
from covisit.warehouse.format_version import version_of
from covisit_spark.errors import CovisitError
from covisit_spark.runtime.versions import is_connect
from covisit_spark.runtime.workers import count_cores

WORKER_PACKAGES = ("numpy", "numba", "pyarrow")
_ANSWER_SECONDS = 30


def address(conn_id: str) -> str:
    """The host and port of an Airflow connection, for messages. Raises if it is not defined."""
    try:
        connection = BaseHook.get_connection(conn_id)
    except AirflowNotFoundException:
        raise CovisitError(f"The Airflow connection {conn_id} is not defined. See docs/deployment.md.") from None
    return f"{connection.host}:{connection.port}" if connection.port else str(connection.host)


def hive_answers(settings: Settings) -> str:
    """Ask Hive for covisit's tables. Returns a finding, or raises if Hive fails or stays silent."""
    where = address(settings.hive.conn_id)
    answer = Future[bool]()

    def ask() -> None:
        try:
            with hive.HiveWarehouse(settings) as warehouse:
                answer.set_result(version_of(warehouse) is not None)
        except Exception as error:
            answer.set_exception(error)

    # PyHive has no timeout, and waits for ever on a port that speaks another protocol.
    Thread(target=ask, daemon=True).start()
    fix = "Check the connection's host, port, login and auth_mechanism."
    try:
        has_tables = answer.result(_ANSWER_SECONDS)
    except CovisitError:
        raise
    except Exception as error:
        why = hive.reason(error) or f"no answer in {_ANSWER_SECONDS} s"
        raise CovisitError(f"Cannot use HiveServer2 at {where}: {why}. {fix}") from None
    return f"answers at {where}; {settings.database} {'has' if has_tables else 'does not yet have'} covisit's tables"


def spark_version(settings: Settings, spark: SparkSession) -> str:
    """Return a finding, or raise if Spark's version does not suit the pyspark here."""
    require_match(spark.version, pyspark.__version__, is_connect(spark))
    return f"Spark {spark.version} answers at {address(settings.spark.conn_id)}"


def write_access(settings: Settings, spark: SparkSession | None) -> str:
    """Check that Hive and Spark can write, and can read each other's rows. Returns a finding.

    Hive makes a table as a run would, and writes a row. Spark, if given, copies the row, and Hive reads the copy.
    """
    token = uuid.uuid4().hex
    table = f"{settings.database}.write_check"
    with hive.HiveWarehouse(settings) as warehouse:
        try:
            warehouse.run("write_check.sql", token=token)
            if spark:
                _copy_in_spark(spark, table)
            rows = warehouse.query(f"SELECT engine FROM {table} WHERE token = '{token}'")
        finally:
            if "write_check" in warehouse.tables():  # the database stays, since a first run may be starting in it
                warehouse.query(f"DROP TABLE {table}")
    writers = {"hive", "spark"} if spark else {"hive"}
    if {row["engine"] for row in rows} != writers:
        raise CovisitError(f"Rows written to {table} did not come back. Give Hive and Spark the same storage.")
    return f"Hive and Spark write to {settings.database}, and read each other's rows" if spark else "Hive can write"


def _copy_in_spark(spark: SparkSession, table: str) -> None:
    if not spark.catalog.tableExists(table):
        raise CovisitError(
            f"Spark does not see {table}, which Hive has just made. "
            "Set spark.hadoop.hive.metastore.uris to Hive's metastore."
        )
    row = spark.table(table).where(F.col("engine") == "hive").select("token").collect()
    if not row:
        raise CovisitError(f"Spark does not see the row that Hive wrote to {table}. Give them the same storage.")
    spark.sql(f"INSERT OVERWRITE TABLE {table} PARTITION (engine = 'spark', part) SELECT '{row[0].token}', '0'")


def worker_packages(spark: SparkSession) -> str:
    """Check that Spark's workers can import the packages that the kernels need. Returns a finding.

    It runs one task for each core, as a plain UDF, which a worker can run even if it lacks pyarrow.
    """
    wanted = WORKER_PACKAGES

    def find_missing(_: int) -> str:
        import importlib
        import socket
        import sys

        missing = []
        for package in wanted:
            try:
                importlib.import_module(package)
            except ImportError:
                missing.append(package)
        return json.dumps([f"{sys.executable} on {socket.gethostname()}", missing])

    tasks = count_cores(spark)
    answers = spark.range(0, tasks, 1, tasks).select(F.udf(find_missing, "string", useArrow=False)("id")).collect()
    missing_by_python = dict(sorted(json.loads(answer[0]) for answer in answers))
    lacks = [f"{python} lacks {', '.join(missing)}" for python, missing in missing_by_python.items() if missing]
    if lacks:
        raise CovisitError(
            f"{'; '.join(lacks)}. Install them there, or point PYSPARK_PYTHON at a Python that has them."
        )
    return f"{', '.join(wanted)} load in {', '.join(missing_by_python)}"
