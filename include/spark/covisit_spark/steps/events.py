"""Each day's events, from all sources, with dropped rows counted by reason.

A load is written once and never changed, so overlapping builds can share it. Each build lists, in
`event_days_by_build`, the load that holds each day of its window.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime, timedelta
from functools import reduce
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from covisit_spark.errors import CovisitError
from covisit_spark.figures import Loaded
from covisit_spark.runtime.forgotten import Forgotten
from covisit_spark.runtime.job import EVENT_COLUMNS, Job
from covisit_spark.runtime.match import require_types
from covisit_spark.runtime.sources import around_days, is_future, judge, refuse_damage
from covisit_spark.runtime.versions import from_arrow, run_sql
from covisit_spark.settings.inputs import Source
from covisit_spark.settings.prediction import told_apart


class Day(NamedTuple):
    """A row of `event_days_by_build`."""

    source: str
    definition: str
    event_day: str
    dropped: str | None
    row_count: int
    load_id: str
    loaded_for: str


class Opened(NamedTuple):
    frame: DataFrame
    #: The source, with its columns as the frame has them.
    source: Source
    #: Rows that never reached the frame, by reason.
    dropped: dict[str, int]


@dataclass(frozen=True)
class Window:
    first: date
    last: date
    late_days: int

    @classmethod
    def ending(cls, last: date, days: int | None, late_days: int) -> "Window":
        return cls(last - timedelta(days - 1) if days else date.min, last, late_days)

    def is_settled(self, day: Day) -> bool:
        """Whether the day was loaded after its late events had come, and is not recent itself."""
        settles = date.fromisoformat(day.event_day) + timedelta(self.late_days)
        return settles < self.last and settles <= date.fromisoformat(day.loaded_for)


#: Opens a source, given a test of which days are wanted.
Opener = Callable[[SparkSession, Source, Callable[[date], bool]], Opened]


def run(spark: SparkSession, args: Job, window: Window, opener: Opener, reload: bool, forgotten: Forgotten) -> Loaded:
    sources = args.sources
    load_id = f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{args.build_id}"
    definitions = {source.name: definition_of(source, args) for source in sources}

    known = _known_days(spark, args, window, {definitions[s.name] for s in sources if s.partition})
    reused = [day for day in known if window.is_settled(day) and not reload]
    frames, dropped = [], Counter[str]()
    for source in sources:
        skipped = {date.fromisoformat(day.event_day) for day in reused if day.source == source.name}
        opened = opener(spark, source, lambda day: window.first <= day <= window.last and day not in skipped)  # noqa: B023
        frames.append(judged(opened.frame, opened.source, window, skipped, _merges(source, args), forgotten))
        dropped.update(opened.dropped)

    counts = _load(spark, args, reduce(lambda a, b: a.unionByName(b), frames), load_id)
    for (name, _, reason), count in counts.items():
        refuse_damage(name, {reason or "": count})
    # A day that has lost all its rows is recorded too, or a later build would go back to its older load.
    counts = {(day.source, day.event_day, None): 0 for day in set(known) - set(reused)} | counts
    days = reused + [Day(s, definitions[s], day, why, n, load_id, args.ds) for (s, day, why), n in counts.items()]
    for day in days:
        dropped.update({day.dropped: day.row_count} if day.dropped else {})
    kept = [day for day in days if day.dropped is None and day.row_count]
    if not kept:
        span = f"up to {window.last}" if window.first == date.min else f"from {window.first} to {window.last}"
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items()) or "none"
        raise CovisitError(f"No events {span}. Rows dropped: {reasons}. Check the day and the sources.")

    schema = pa.schema([(name, pa.int64() if name == "row_count" else pa.string()) for name in Day._fields])
    table = pa.Table.from_pylist([day._asdict() for day in days], schema)
    args.write(from_arrow(spark, table).coalesce(1), "event_days")
    loads = tuple(sorted({day.load_id for day in kept}))
    types: dict[str, int] = {}
    if args.event_types or not args.prediction.is_plain:
        by_type = args.events(spark, loads).groupBy(F.coalesce("event_type", "source")).count()
        types = {row[0]: row[1] for row in by_type.collect()}
        require_types(args.event_types, types)
    return Loaded(
        loads=loads,
        events=sum(day.row_count for day in kept),
        days=len({day.event_day for day in kept}),
        days_read=len({(day.source, day.event_day) for day in kept if day.load_id == load_id}),
        dropped=dict(dropped),
        types=() if args.prediction.is_plain else told_apart(types, args.event_types),
        is_one_load=loads == (load_id,),
    )


def _merges(source: Source, args: Job) -> bool:
    """Merging repeats takes a shuffle. `basic` does it anyway, so it pays only for days that are read again."""
    return bool(source.partition) and not source.details and not args.needs_log


def definition_of(source: Source, args: Job) -> str:
    """A hash of everything that decides a source's rows."""
    deciding = {name: value for name, value in asdict(source).items() if value and name not in ("wait", "weight")}
    parts = [deciding, args.timezone, *([] if _merges(source, args) else ["unmerged"])]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def _known_days(spark: SparkSession, args: Job, window: Window, definitions: set[str]) -> list[Day]:
    """The newest load of each of the window's days, among all builds."""
    if not definitions:
        return []
    rows = (
        spark.table(f"{args.database}.event_days_by_build")
        .where(F.col("definition").isin(*definitions))
        .where(F.col("event_day").between(window.first.isoformat(), window.last.isoformat()))
        .select(*Day._fields)
    )
    days = sorted({Day(*row) for row in rows.collect()}, key=lambda day: day.load_id)
    newest = {(day.source, day.event_day): day.load_id for day in days}
    return [day for day in days if day.load_id == newest[day.source, day.event_day]]


def judged(
    frame: DataFrame, source: Source, window: Window, skipped: set[date], merge: bool, forgotten: Forgotten
) -> DataFrame:
    """A source's rows, each with its day and any reason to drop it."""
    if source.partition:
        frame = around_days(frame, source, window.first, window.last, skipped)
    rows, day, dropped = judge(frame, source), F.col("day"), F.col("dropped")
    early, late = day < F.lit(window.first.isoformat()).cast("date"), day > F.lit(window.last)
    if source.partition:
        # Partitions of the future are read too, so that their rows are reported.
        rows = rows.where((~early & ~late & (~day.isin(*skipped) if skipped else F.lit(True))) | is_future(day))
    else:
        dropped = F.coalesce(dropped, F.when(early, "before_window").when(late, "after_day"))
    if forgotten.digests:
        rows = forgotten.marked(rows, F.concat(F.lit(f"{source.namespace}:" if source.namespace else ""), "user"))
        dropped = F.coalesce(dropped, F.when(F.col("forgotten"), "forgotten"))

    def kept(role: str, kind: str = "string") -> Column:
        value = F.col(role) if role in rows.columns else F.lit(None).cast(kind)
        if source.namespace and role in ("user", "session", "order"):
            value = F.concat(F.lit(f"{source.namespace}:"), value)
        return F.when(dropped.isNull(), value)

    keys = [
        F.lit(source.name).alias("source"),
        F.when(~early & ~late, day.cast("string")).otherwise("").alias("event_day"),
        dropped.alias("dropped"),
        *(kept(role).alias(f"{role}_id") for role in ("user", "item")),
    ]
    details = {name: kept(role, kind) for role, (name, kind) in EVENT_COLUMNS.items()}
    if not merge:
        counted = [F.unix_millis("time").alias("last_time"), F.lit(1).cast("long").alias("row_count")]
        return rows.select(*keys, *counted, *(column.alias(name) for name, column in details.items()))
    merged = rows.groupBy(keys).agg(F.max(F.unix_millis("time")).alias("last_time"), F.count("*").alias("row_count"))
    return merged.withColumns({name: F.lit(None).cast(kind) for name, kind in EVENT_COLUMNS.values()})


def _load(spark: SparkSession, args: Job, rows: DataFrame, load_id: str) -> dict[tuple[str, str, str | None], int]:
    """Write the rows, and count them by source, day and reason."""
    keys = ("source", "event_day", "dropped")
    table = f"{args.database}.events"
    run_sql(
        f"INSERT OVERWRITE TABLE {table} PARTITION (build_id = '{args.build_id}', load_id) "
        f"SELECT *, '{load_id}' FROM {{frame}}",
        rows,
    )
    counts = spark.table(table).where(F.col("load_id") == load_id).groupBy(*keys).agg(F.sum("row_count"))
    return {(source, day, dropped): count for source, day, dropped, count in counts.collect()}
