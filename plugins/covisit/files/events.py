"""A source's events and days, for what runs without Spark."""

from collections.abc import Iterator
from datetime import date
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from covisit.files.listing import list_files
from covisit.files.partitions import folder_day, parse_day
from covisit.files.reader import STAGED, EventReader
from covisit.files.times import INSTANT
from covisit_spark.errors import CovisitError
from covisit_spark.settings.inputs import Source

EVENTS = pa.schema([("user_id", pa.string()), ("item_id", pa.string()), ("time", INSTANT)])


def read_events(source: Source, timezone: str) -> pa.Table:
    """The events that a run would use. Without times, an event has the start of its partition's day, or null."""
    log = EventReader(source, timezone)
    if log.expressions:
        settings = " and ".join(f"`{setting}`" for setting in log.expressions)
        raise CovisitError(
            f"{log.root}: the SQL in {settings} needs Spark, which only `covisit run` starts. "
            "Use plain columns here, or run it and use the file from `covisit export basic`."
        )
    return pa.concat_tables(table.select(EVENTS.names) for table in usable_events(log))


def usable_events(log: EventReader) -> Iterator[pa.Table]:
    """Apply the rules that Spark applies in a run, counting in `log.dropped`. Adds each event's `day`."""
    source, kept = log.source, 0
    rules = {
        "no_user": ("user", pc.is_null),
        "no_item": ("item", pc.is_null),
        "ignored_user": ("user", partial(pc.is_in, value_set=pa.array(source.ignore_users, pa.string()))),
    }
    if "time" in log.chosen and not source.partition:
        rules["no_time"] = ("time", pc.is_null)
    for table in log.batches():
        for reason, (role, is_broken) in rules.items():
            if count := pc.sum(broken := is_broken(table[STAGED[role]])).as_py():
                log.dropped[reason] += count
                table = table.filter(pc.invert(broken))
        users = table[STAGED["user"]]
        if source.namespace:
            users = pc.binary_join_element_wise(source.namespace, users, ":")
        times, days = _times_and_days(log, table)
        kept += len(table)
        yield pa.table({"user_id": users, "item_id": table[STAGED["item"]], "time": times, "day": days})
    if not kept:
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in (+log.dropped).items())
        raise CovisitError(
            f"{log.root} has no usable event ({reasons}). Check that the columns are the right ones: "
            + ", ".join(f"--{role} {column!r}" for role, column in log.chosen.items())
        )


def last_day(source: Source, timezone: str) -> date | None:
    """The last event's day; None without times, or where only Spark can tell. Raises what a run would raise."""
    log = EventReader(source, timezone)
    if source.partition:
        day = max(partition_days(source), default=None)
        next(EventReader(source, timezone, [day] if day else None).batches(), None)
        return day
    if "time" not in log.chosen:
        next(filter(len, log.batches() if log.expressions else usable_events(log)), None)
        return None
    column = STAGED["time"] if log.expressions else "time"
    latest = [pc.max(table[column]).as_py() for table in (log.batches() if log.expressions else usable_events(log))]
    return max((time.astimezone(ZoneInfo(timezone)).date() for time in latest if time), default=None)


def partition_days(source: Source) -> set[date]:
    """The days that have data. For partitions that are folders, no file is opened."""
    root, partition = Path(source.path or ""), source.partition
    if partition is None or not root.exists():  # a log's folder may not be there before its first day is
        return set()
    days = {folder_day(root, file, partition) for file in list_files(root)}
    if None not in days:
        return {day for day in days if day}
    batches = EventReader(source, "UTC").batches()
    values = {value for table in batches for value in table[partition.column].drop_null().unique().to_pylist()}
    return {parse_day(value, partition, root) for value in values}


def _times_and_days(log: EventReader, table: pa.Table) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    partition = log.source.partition
    times = table[STAGED["time"]] if "time" in log.chosen else pa.nulls(len(table), INSTANT)
    if partition is None:
        local = times if log.timezone == "UTC" else times.cast(pa.timestamp("us", log.timezone))
        return times, local.cast(pa.date32())
    values = table[partition.column].drop_null().unique()
    days = pa.array([parse_day(value, partition, log.root) for value in values.to_pylist()], pa.date32())
    starts = pc.assume_timezone(days.cast(pa.timestamp("us")), log.timezone, ambiguous="earliest", nonexistent="latest")
    positions = pc.index_in(table[partition.column], values)
    return pc.coalesce(times, starts.cast(INSTANT).take(positions)), days.take(positions)
