"""Each item's first and last event before the window, without which an item that has gone quiet would pass for new.

A partitioned source's old days are read once. Each later build adds only the days that have since left the window.
"""

from datetime import date, timedelta
from typing import NamedTuple

import pyarrow as pa

from covisit_spark.runtime.engine import Engine
from covisit_spark.runtime.forgotten import Forgotten
from covisit_spark.runtime.job import Job
from covisit_spark.runtime.window import SourceReader, Window
from covisit_spark.settings.inputs import Source
from covisit_spark.steps.events import definition_of

SCHEMA = "item_id string, first_time bigint, last_time bigint, definition string, last_day string"
#: Returns do not count. Bots' events do, since a bot is known only within the window.
_EVENT_TIME = "CASE WHEN COALESCE(quantity, 1) > 0 THEN last_time END"


class Lookback(NamedTuple):
    """What it takes to read the sources, as `events` does."""

    window: Window
    reader: SourceReader
    reload: bool
    forgotten: Forgotten


class _EarlierBuild(NamedTuple):
    #: The last day that it read.
    last_day: date
    build_id: str


def earlier_events(engine: Engine, job: Job, lookback: Lookback) -> pa.Table | None:
    """Rows for `earlier_item_history_by_build`, or None if no source can have any."""
    has_early_rows = "before_window" in job.figures.dropped  # which is not counted for a partitioned source
    sources = [source for source in job.sources if source.partition or has_early_rows]
    return pa.concat_tables(_of_source(engine, job, source, lookback) for source in sources) if sources else None


def _of_source(engine: Engine, job: Job, source: Source, lookback: Lookback) -> pa.Table:
    definition = definition_of(source, job)
    stored = f"{job.database}.earlier_item_history_by_build WHERE definition = '{definition}'"
    days = lookback.window.earlier
    parts = []
    if source.partition and not lookback.reload and (base := _furthest_build(engine, job, stored, lookback.window)):
        days = Window(base.last_day + timedelta(1), days.last)
        known = engine.sql(f"SELECT item_id, first_time, last_time FROM {stored} AND build_id = '{base.build_id}'")
        parts.append(known.collect())

    rows = lookback.reader.read(source, days, lookback.forgotten).frame.without_nulls("item_id")
    spans = rows.aggregate(["item_id"], first_time=f"MIN({_EVENT_TIME})", last_time=f"MAX({_EVENT_TIME})")
    parts.append(spans.collect().drop_null())

    both = pa.concat_tables(parts, promote_options="permissive")
    merged = both.group_by("item_id").aggregate([("first_time", "min"), ("last_time", "max")])
    return pa.table(
        {
            "item_id": merged["item_id"],
            "first_time": merged["first_time_min"],
            "last_time": merged["last_time_max"],
            "definition": pa.repeat(definition, len(merged)),
            "last_day": pa.repeat(days.last.isoformat(), len(merged)),
        }
    )


def _furthest_build(engine: Engine, job: Job, stored: str, window: Window) -> _EarlierBuild | None:
    """The build that has read furthest without entering this window, and did so after the late events had come."""
    builds = []
    for row in engine.sql(f"SELECT DISTINCT build_id, ds, last_day FROM {stored}").collect().to_pylist():
        last_day = date.fromisoformat(row["last_day"])
        if last_day < window.first and last_day + timedelta(job.late_days) <= date.fromisoformat(row["ds"]):
            builds.append(_EarlierBuild(last_day, row["build_id"]))
    return max(builds, default=None)
