"""Sessions from the Spark provider, set up the same way for every step."""

import uuid
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from covisit.settings import Settings
from covisit.warehouse import committer
from covisit.warehouse.connect_url import ConnectServer

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

T = TypeVar("T")
_CONNECT = "spark_connect"


def conf(settings: Settings, shared_by: str | None = None) -> dict[str, str]:
    """A session's conf. On Spark Connect, tasks that give the same `shared_by` join one session."""
    from covisit_spark.runtime import versions

    return {
        "spark.sql.session.timeZone": settings.timezone,
        # dt=20240101 stays text, and a time that does not fit its pattern is NULL and not an error.
        "spark.sql.sources.partitionColumnTypeInference.enabled": "false",
        "spark.sql.legacy.timeParserPolicy": "CORRECTED",
        # Spark would otherwise sort as soon as collect_list sees 128 keys.
        "spark.sql.objectHashAggregate.sortBased.fallbackThreshold": "100000",
        # A row holds thousands of values, so the usual batches would take hundreds of megabytes.
        "spark.sql.parquet.columnarReaderBatchSize": "1024",
        "spark.sql.execution.arrow.maxBytesPerBatch": "16m",
        # As in macros.sql, for tables that an earlier release made.
        "parquet.enable.dictionary": "false",
        **versions.CONF,
        **committer.CONF,
        **_connection_conf(settings, shared_by),
        **{key: str(value) for key, value in (settings.spark.conf or {}).items()},
    }


def by_connect(settings: Settings) -> bool:
    from airflow.sdk import BaseHook

    return BaseHook.get_connection(settings.spark.conn_id).conn_type == _CONNECT


def _connection_conf(settings: Settings, shared_by: str | None) -> dict[str, str]:
    """Conf that depends on the kind of connection. Raises ConnectionError at once if Spark Connect is down."""
    from airflow.sdk import BaseHook

    connection = BaseHook.get_connection(settings.spark.conn_id)
    if connection.conn_type != _CONNECT:
        return {"spark.sql.catalogImplementation": "hive"}
    server = ConnectServer.of(connection)
    server.require_answer()
    if shared_by is None:
        return {"spark.remote": server.url}
    session_id = uuid.uuid5(uuid.NAMESPACE_URL, f"covisit://{settings.database}/{shared_by}")
    return {
        "spark.remote": f"{server.url};session_id={session_id}",
        # It goes by plan ids, which each task's process counts from 0.
        "spark.connect.session.planCache.enabled": "false",
    }


def close_shared(settings: Settings, shared_by: str) -> None:
    """End a shared session and its Python workers, which Spark Connect would keep for an hour."""
    from pyspark.errors import PySparkException
    from pyspark.sql.connect.client import SparkConnectClient

    from covisit_spark.runtime.versions import release_session

    with suppress(ConnectionError, PySparkException):
        if remote := _connection_conf(settings, shared_by).get("spark.remote"):
            with closing(SparkConnectClient(remote, retry_policy={"max_retries": 1})) as client:
                release_session(client)


def script(function: Callable[["SparkSession"], T], leave_open: bool = False) -> Callable[["SparkSession"], T]:
    """A function as PySparkOperator calls it."""

    def run(spark: "SparkSession") -> T:
        import pyarrow

        from covisit_spark.runtime.versions import connect_step, is_connect, limit_retries
        from covisit_spark.runtime.workers import forget_artifacts

        if is_connect(spark):
            limit_retries(spark, 5)  # Airflow's retries are the better wait
        try:
            with connect_step(spark, leave_open) if is_connect(spark) else nullcontext():
                return function(spark)
        finally:
            forget_artifacts()
            pyarrow.default_memory_pool().release_unused()  # a command's process goes on to other tasks

    return run


def on_spark(settings: Settings, function: Callable[["SparkSession"], T]) -> T:
    """Call `function` with a session, from outside a Spark step."""
    from airflow.providers.apache.spark.operators.spark_pyspark import PySparkOperator
    from airflow.providers.standard.operators.python import PythonOperator

    class Plain(PythonOperator):
        def execute_callable(self) -> T:  # PythonOperator's own needs a task's context
            return script(function)(self.op_kwargs["spark"])

    class Session(PySparkOperator, Plain):  # type: ignore[misc]
        """The provider's way from a connection to a session, whichever kind the connection is."""

    operator: Any = Session(
        task_id="session", python_callable=lambda: None, conn_id=settings.spark.conn_id, config_kwargs=conf(settings)
    )
    result: T = operator.execute_callable()
    return result
