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


def check(settings: Settings, report: Report, listed: pa.Array | None) -> None:
    """`listed` holds the ids of a catalogue that is a local file."""
    # Outside a task, Airflow looks for connections in its database only if it takes the process for a server.
    os.environ.setdefault("_AIRFLOW_PROCESS_CONTEXT", "server")
    has_hive = report.test("Hive", partial(engines.hive_answers, settings))
    checks = partial(_check_warehouse, settings, report, listed, has_hive)

    def in_session(spark: SparkSession) -> None:
        checks(spark if report.test("Spark", partial(engines.spark_version, settings, spark)) else None)

    try:
        engines.address(settings.spark.conn_id)
        on_spark(settings, in_session)
    except Exception as error:
        report.fail("Spark", error)
        if not isinstance(error, CovisitError | ConnectionError):  # a master of another version only hangs up
            report.say(f"Hint     pyspark here is {pyspark.__version__}, which must be the cluster's version")
        checks(None)
    if settings.serving.store != "none":
        report.test("serving store", partial(_store, settings))


def _check_warehouse(
    settings: Settings, report: Report, listed: pa.Array | None, has_hive: bool, spark: SparkSession | None
) -> None:
    if has_hive:
        report.test("write access", partial(engines.write_access, settings, spark))
    else:
        report.skip("write access", "it needs Hive")
    if (catalogue := settings.catalogue) and not catalogue.is_local:
        if spark if catalogue.is_for_spark else has_hive:
            with report.testing("catalogue") as passed:
                finding, listed = tables.read_catalogue(settings, spark)
                passed(finding)
        else:
            report.skip("catalogue", f"it needs {'Spark' if catalogue.is_for_spark else 'Hive'}")
    if spark is None:
        report.skip("workers and sources", "they need Spark")
        return
    report.test("workers", partial(engines.worker_packages, spark))
    for source in settings.sources:
        subject = f"source {source.name}"
        match = f"match of {source.name}"
        if subject in report.faults:
            continue
        with (
            report.testing(subject + " in Spark" * source.is_local) as passed,
            spark_sources(spark, settings.timezone) as sources,
        ):
            frame, named, _ = sources.open(source)
            finding, items = tables.sample_source(frame, named)
            passed(finding)
            for hint in () if source.is_local else hints(settings, source, frame.columns, ()):
                report.say(f"Hint     {hint}")
            if listed is not None and match not in report.subjects:
                report.test(match, partial(match_ids, subject, items, listed, settings.min_catalogue_match))


def _store(settings: Settings) -> str:
    store = open_store(settings)
    release = store.release()
    return f"{store.name} holds {f'the lists of {release.ds}' if release else 'no lists yet'}"
