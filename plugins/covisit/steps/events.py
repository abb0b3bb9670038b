"""Hands the sources to the `events` script, staging those that are files on this machine."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date

from airflow.sdk import Context
from pyspark.sql import SparkSession

from covisit import files
from covisit.settings.home import locked
from covisit.steps.erasure import tables
from covisit.steps.staging import read_staged, staging
from covisit.warehouse import hive
from covisit.warehouse.build import Build
from covisit.warehouse.erasures import Erasures
from covisit_spark.figures import Loaded
from covisit_spark.runtime.sources import open_source
from covisit_spark.settings.inputs import Source
from covisit_spark.steps import events
from covisit_spark.steps.events import Opened, Opener


def run(spark: SparkSession, build: Build, context: Context) -> Loaded:
    settings = build.settings
    files.require_times(settings)
    window = events.Window.ending(build.day, settings.window_days, settings.late_days)
    with hive.connect(settings) as warehouse:
        forgotten = Erasures(warehouse).forgotten()
    with opener(settings.timezone) as open_source:
        loaded = events.run(spark, build.job(), window, open_source, context["params"]["reload"], forgotten)
    # Now and not only in `publish`, since the loads that this build reuses may still have those users.
    with hive.connect(settings) as warehouse:
        if Erasures(warehouse).overlap(build.erasure_mark):
            with locked(f"{settings.database}.publish"):
                tables.catch_up(warehouse, build, spark)
    return loaded


@contextmanager
def opener(timezone: str) -> Iterator[Opener]:
    """Opens any source as a frame, which can be read until the block ends."""

    def open_any(spark: SparkSession, source: Source, wanted: Callable[[date], bool]) -> Opened:
        if not source.is_local:
            return Opened(open_source(spark, source), source, {})
        days = set(filter(wanted, files.partition_days(source, timezone))) if source.partition else None
        staged = files.stage_events(source, timezone, folder / f"{source.name}.staged.parquet", days)
        return Opened(read_staged(spark, staged.path), staged.source, staged.dropped)

    with staging() as folder:
        yield open_any
