"""Each item's first and last event before the window, without which an item that has gone quiet would pass for new.

A partitioned source's old days are read once. Each later build adds only the days that have since left the window.
"""

from datetime import date, timedelta
from functools import reduce
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from covisit_spark.runtime.forgotten import Forgotten
from covisit_spark.runtime.job import Job
from covisit_spark.settings.inputs import Source
from covisit_spark.steps.events import Opener, Window, definition_of, judged

SCHEMA = "item_id string, first_time bigint, last_time bigint, definition string, last_day string"
_DAY = timedelta(1)


class Lookback(NamedTuple):
    """What it takes to read the sources, as `events` does."""

    window: Window
    opener: Opener
    reload: bool
    forgotten: Forgotten


def earlier_events(spark: SparkSession, args: Job, lookback: Lookback) -> DataFrame | None:
    """Rows for `earlier_item_history_by_build`, or None if no source can have any."""
    has_early_rows = "before_window" in args.figures.dropped  # which is not counted for a partitioned source
    parts = [_of_source(spark, args, source, lookback) for source in args.sources if source.partition or has_early_rows]
    return reduce(lambda a, b: a.unionByName(b), parts) if parts else None


def _of_source(spark: SparkSession, args: Job, source: Source, lookback: Lookback) -> DataFrame:
    """Returns do not count. Bots' events do, since a bot is known only within the window."""
    definition, last = definition_of(source, args), lookback.window.first - _DAY
    stored = spark.table(f"{args.database}.earlier_item_history_by_build").where(F.col("definition") == definition)
    base = _newest(stored, lookback.window) if source.partition and not lookback.reload else None
    days = Window(base.last_day + _DAY if base else date.min, last, lookback.window.late_days)

    opened = lookback.opener(spark, source, lambda day: days.first <= day <= days.last)
    rows = judged(opened.frame, opened.source, days, set(), False, lookback.forgotten)
    rows = rows.where("dropped IS NULL AND last_time IS NOT NULL AND COALESCE(quantity, 1) > 0")
    spans = rows.select("item_id", F.col("last_time").alias("first_time"), "last_time")
    if base:
        spans = spans.unionByName(stored.where(F.col("build_id") == base.build_id).select(spans.columns))
    spans = spans.groupBy("item_id").agg(F.min("first_time").alias("first_time"), F.max("last_time").alias("last_time"))
    return spans.withColumns({"definition": F.lit(definition), "last_day": F.lit(last.isoformat())})


class _Base(NamedTuple):
    last_day: date
    build_id: str


def _newest(stored: DataFrame, window: Window) -> _Base | None:
    """The build that has read furthest without entering this window, and did so after the late events had come."""
    bases = []
    for build_id, ds, last_day in stored.select("build_id", "ds", "last_day").distinct().collect():
        day = date.fromisoformat(last_day)
        if day < window.first and day + timedelta(window.late_days) <= date.fromisoformat(ds):
            bases.append(_Base(day, build_id))
    return max(bases, default=None)
