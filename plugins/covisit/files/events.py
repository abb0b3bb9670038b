"""A source's events and days, for what runs without Spark."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from covisit.files.formats import conform
from covisit.files.listing import folder_values, list_files
from covisit.files.names import DETAIL_ROLES, EVENT_ROLES, Role, find_column
from covisit.files.part import Part, counted, without
from covisit.files.reader import Reader
from covisit.files.times import INSTANT, LOCAL, UnreadableTimes, localised
from covisit_spark.errors import CovisitError
from covisit_spark.settings.inputs import Partition, Source

EVENTS = pa.schema([("user", pa.string()), ("item", pa.string()), ("time", INSTANT)])


def roles_of(source: Source) -> list[Role]:
    """The roles that the source has not turned off with `none`, each with what it names."""
    roles = [replace(role, given=getattr(source, role.name)) for role in EVENT_ROLES]
    details = (replace(role, given=getattr(source, role.name), required=False) for role in DETAIL_ROLES)
    roles += [role for role in details if role.given]
    if source.partition:
        roles.append(Role("partition", named_with="partition.column", given=f"`{source.partition.column}`"))
    return [role for role in roles if role.required or (role.given or "").lower() != "none"]


class EventReader(Reader):
    holds = "events"

    def __init__(
        self,
        source: Source,
        timezone: str,
        days: Collection[date] | None = None,
        frame: Part | None = None,
        roles: Sequence[Role] = (),
    ) -> None:
        """`days` limit which folders of a partitioned source are read."""
        self.source, self.wanted_days, self.may_be_empty = source, days, days is not None
        self.timezone, self.time_format = timezone, source.time_format
        super().__init__(source, roles or roles_of(source), frame)
        #: The settings that only Spark can evaluate.
        self.expressions = {name: r.given for name, r in self.roles.items() if r.given and name not in self.chosen}
        self.expressions |= {"where": source.where} if source.where else {}

    def is_wanted(self, file: Path) -> bool:
        return self.wanted_days is None or _folder_day(self.source, file) in (None, *self.wanted_days)

    def events(self) -> Iterator[pa.Table]:
        """The rows that pass the rules of a run, as Spark applies them. The others are counted in `dropped`."""
        if self.expressions:
            raise CovisitError(
                f"{self.root}: the SQL in `{'` and `'.join(self.expressions)}` needs Spark, which only `covisit run` "
                "starts. Use plain columns here, or run it and use the file from `covisit export basic`."
            )
        source, kept = self.source, 0
        for table in self.batches():
            visits = [table[name].is_valid() for name in ("session", "order") if name in self.chosen]
            if visits:
                table = without(
                    table, pc.invert(reduce(pc.or_, visits, table["user"].is_valid())), "no_user", self.dropped
                )
            table = self._with(table if visits else self._with(table, "user"), "item")
            if source.ignore_users:
                table = without(
                    table, pc.is_in(table["user"], pa.array(source.ignore_users)), "ignored_user", self.dropped
                )
            if source.partition:
                starts = localised(self.days(table), self.timezone)
                table = _set(table, "time", pc.coalesce(table["time"], starts) if "time" in self.chosen else starts)
            elif "time" in self.chosen:
                table = self._with(table, "time")
            if source.namespace:
                users = pc.binary_join_element_wise(source.namespace, table["user"].cast(pa.string()), ":")
                table = _set(table, "user", users)
            if "event" in self.chosen and table["event"].null_count:
                table = _set(table, "event", table["event"].cast(pa.string()).fill_null(source.name))
            kept += len(table)
            yield table
        if not kept:
            raise (UnreadableTimes if self.dropped["no_time"] else CovisitError)(
                f"{self.root} has no usable event ({counted(self.dropped)}), so there are no events to count. Check "
                "that the columns are the right ones: " + ", ".join(f"{r} {name!r}" for r, name in self.chosen.items())
            )

    def days(self, table: pa.Table) -> pa.ChunkedArray:
        """Each row's day: its partition's, else its time's, else null."""
        if partition := self.source.partition:
            spelled = table["partition"].cast(pa.string())
            values = spelled.drop_null().unique()
            days = pa.array([_parse_day(value, partition, self.root) for value in values.to_pylist()], pa.date32())
            return days.take(pc.index_in(spelled, values))
        if "time" not in self.chosen:
            return pa.chunked_array([pa.nulls(len(table), pa.date32())])
        return (
            table["time"].cast(LOCAL if self.timezone == "UTC" else pa.timestamp("us", self.timezone)).cast(pa.date32())
        )

    def _with(self, table: pa.Table, role: str) -> pa.Table:
        return without(table, pc.is_null(table[role]), f"no_{role}", self.dropped) if table[role].null_count else table


def read_events(source: Source, timezone: str) -> pa.Table:
    """The events that a run would use. Without times, an event has the start of its partition's day, or null."""
    return pa.concat_tables(conform(table, EVENTS) for table in EventReader(source, timezone).events())


def last_day(source: Source, timezone: str) -> date | None:
    """The last event's day; None without times, or where only Spark can tell. Raises what a run would raise."""
    day = max(partition_days(source), default=None)
    log = EventReader(source, timezone, [day] if day else None)
    tables = filter(len, log.batches() if log.expressions or day else log.events())
    if day or "time" not in log.chosen:
        next(tables, None)
        return day
    return max(filter(None, (pc.max(log.days(table)).as_py() for table in tables)), default=None)


def partition_days(source: Source) -> set[date]:
    """The days that have data. For partitions that are folders, no file is opened."""
    root = Path(source.path or "")
    if source.partition is None or not root.exists():  # a log's folder may not be there before its first day is
        return set()
    days = {_folder_day(source, file) for file in list_files(root)}
    if None in days:
        log = EventReader(source, "UTC")
        days = {day for table in log.batches() for day in log.days(table).unique().to_pylist()}
    return set(filter(None, days))


def _set(table: pa.Table, name: str, values: pa.ChunkedArray) -> pa.Table:
    return table.select([other for other in table.column_names if other != name]).append_column(name, values)


def _folder_day(source: Source, file: Path) -> date | None:
    """The day of the partition folder that a file is in, if it is in one."""
    values, partition = folder_values(Path(source.path or ""), file), source.partition
    column = partition and find_column(partition.column, list(values))
    return _parse_day(values[column], partition, file.parent) if partition and column else None


def _parse_day(value: str, partition: Partition, where: object) -> date:
    with suppress(ValueError):
        day = datetime.strptime(value, partition.strftime).date()
        if day.strftime(partition.strftime) == value:
            return day
    raise CovisitError(f"{where}: {value!r} is not a day spelled {partition.format}. Correct partition.format.")
