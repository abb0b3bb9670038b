"""The order of the checks that go through Airflow's connections. Each is skipped if what it needs has failed."""

import os
from collections.abc import Callable
from functools import partial

import pyarrow as pa
from pyspark.sql import SparkSession

from covisit import files
from covisit.preflight import engines, tables
from covisit.preflight.match import require_match
from covisit.preflight.report import Report
from covisit.settings import Settings
from covisit.steps.events import opener
from covisit.stores import open_store
from covisit.warehouse.spark import on_spark
from covisit_spark.settings.inputs import Source


def check(settings: Settings, report: Report) -> None:
    # Outside a task, Airflow looks for connections in its database only if it takes the process for a server.
    os.environ.setdefault("_AIRFLOW_PROCESS_CONTEXT", "server")
    has_hive = report.test("Hive", partial(engines.hive_answers, settings))
    _with_spark(settings, report, partial(_check_warehouse, settings, report, has_hive))
    if settings.serving.store != "none":
        report.test("serving store", partial(_store, settings))


def _with_spark(settings: Settings, report: Report, checks: Callable[[SparkSession | None], None]) -> None:
    """Run the checks in one session, or with none if Spark does not answer."""

    def in_session(spark: SparkSession) -> None:
        checks(spark if report.test("Spark", partial(engines.spark_version, settings, spark)) else None)

    try:
        engines.address(settings.spark.conn_id)
        on_spark(settings, in_session)
    except Exception as error:
        report.fail("Spark", error)
        checks(None)


def _check_warehouse(settings: Settings, report: Report, has_hive: bool, spark: SparkSession | None) -> None:
    if has_hive:
        report.test("write access", partial(engines.write_access, settings, spark))
    else:
        report.skip("write access", "it needs Hive")
    listed = _check_catalogue(settings, report, has_hive, spark)
    if spark is None:
        report.skip("workers and sources", "they need Spark")
        return
    report.test("workers", partial(engines.worker_packages, spark))
    for source in settings.sources:
        if f"source {source.name}" not in report.faults:
            _check_source(settings, report, spark, source, listed)


def _check_catalogue(
    settings: Settings, report: Report, has_hive: bool, spark: SparkSession | None
) -> pa.ChunkedArray | None:
    """The catalogue's ids, if it has been read."""
    catalogue, ids = settings.catalogue, None
    if catalogue is None or "catalogue" in report.faults:
        return None
    if catalogue.is_local:
        return files.read_catalogue(catalogue)["item_id"]

    def read() -> str:
        nonlocal ids
        finding, ids = tables.read_catalogue(settings, spark)
        return finding

    if spark if catalogue.path else has_hive:
        report.test("catalogue", read)
    else:
        report.skip("catalogue", f"it needs {'Spark' if catalogue.path else 'Hive'}")
    return ids


def _check_source(
    settings: Settings, report: Report, spark: SparkSession, source: Source, listed: pa.ChunkedArray | None
) -> None:
    items = None

    def read() -> str:
        nonlocal items
        with opener(settings.timezone) as open_source:
            opened = open_source(spark, source, bool)
            finding, items = tables.sample_source(opened.frame, opened.source)
        return finding

    subject = f"source {source.name}" + (" in Spark" if source.is_local else "")
    if report.test(subject, read) and listed is not None and f"match of {source.name}" not in report.subjects:
        report.test(f"match of {source.name}", partial(require_match, items, listed, settings.min_catalogue_match))


def _store(settings: Settings) -> str:
    store = open_store(settings)
    release = store.release()
    return f"{store.name} holds {f'the lists of {release.ds}' if release else 'no lists yet'}"
