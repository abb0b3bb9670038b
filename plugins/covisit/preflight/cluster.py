"""The order of the checks that go through Airflow's connections. Each is skipped if what it needs has failed."""

import os
from functools import partial

import pyarrow as pa
import pyspark
from pyspark.sql import SparkSession

from covisit.preflight import engines, tables
from covisit.preflight.hints import hints
from covisit.preflight.report import Report
from covisit.settings import Settings
from covisit.stores import open_store
from covisit.warehouse.spark import on_spark
from covisit.warehouse.spark_sources import spark_sources
from covisit_spark.errors import CovisitError
from covisit_spark.runtime.match import match_ids
from covisit_spark.settings.inputs import Source


def check(settings: Settings, report: Report, catalogue_ids: pa.Array | None) -> None:
    """Check Hive, Spark, what they read and the serving store, and add the findings to the report.

    `catalogue_ids` are the ids of the catalogue if that is a local file, and otherwise None.
    """
    # Outside a task, Airflow looks for connections in its database only if it takes the process for a server.
    os.environ.setdefault("_AIRFLOW_PROCESS_CONTEXT", "server")
    has_hive = report.test("Hive", partial(engines.hive_answers, settings))

    def in_session(spark: SparkSession) -> None:
        has_spark = report.test("Spark", partial(engines.spark_version, settings, spark))
        _check_warehouse(settings, report, catalogue_ids, has_hive, spark if has_spark else None)

    try:
        engines.address(settings.spark.conn_id)
        on_spark(settings, in_session)
    except Exception as error:
        report.fail("Spark", error)
        if not isinstance(error, CovisitError | ConnectionError):  # a master of another version only hangs up
            report.say(f"Hint     pyspark here is {pyspark.__version__}, which must be the cluster's version")
        _check_warehouse(settings, report, catalogue_ids, has_hive, spark=None)
    if settings.serving.store != "none":
        report.test("serving store", partial(_describe_store, settings))


def _check_warehouse(
    settings: Settings, report: Report, catalogue_ids: pa.Array | None, has_hive: bool, spark: SparkSession | None
) -> None:
    if has_hive:
        report.test("write access", partial(engines.write_access, settings, spark))
    else:
        report.skip("write access", "it needs Hive")

    catalogue = settings.catalogue
    if catalogue and not catalogue.is_local:
        if catalogue.is_for_spark and spark is None:
            report.skip("catalogue", "it needs Spark")
        elif not catalogue.is_for_spark and not has_hive:
            report.skip("catalogue", "it needs Hive")
        else:
            with report.testing("catalogue") as passed:
                finding, catalogue_ids = tables.read_catalogue(settings, spark)
                passed(finding)

    if spark is None:
        report.skip("workers and sources", "they need Spark")
        return
    report.test("workers", partial(engines.worker_packages, spark))
    for source in settings.sources:
        _check_source(settings, report, source, catalogue_ids, spark)


def _check_source(
    settings: Settings, report: Report, source: Source, catalogue_ids: pa.Array | None, spark: SparkSession
) -> None:
    """Read a sample in Spark, and match its items with the catalogue unless the local checks have done so."""
    subject = f"source {source.name}"
    if subject in report.faults:
        return
    with (
        report.testing(f"{subject} in Spark" if source.is_local else subject) as passed,
        spark_sources(spark, settings.timezone) as sources,
    ):
        frame, resolved_source, _ = sources.open(source)
        finding, item_ids = tables.sample_source(frame, resolved_source)
        passed(finding)
        if not source.is_local:
            for hint in hints(settings, source, frame.columns, used=()):
                report.say(f"Hint     {hint}")
        match_subject = f"match of {source.name}"
        if catalogue_ids is not None and match_subject not in report.subjects:
            match = partial(match_ids, subject, item_ids, catalogue_ids, settings.min_catalogue_match)
            report.test(match_subject, match)


def _describe_store(settings: Settings) -> str:
    store = open_store(settings)
    release = store.release()
    contents = f"the lists of {release.ds}" if release else "no lists yet"
    return f"{store.name} holds {contents}"
