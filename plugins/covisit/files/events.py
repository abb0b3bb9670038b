"""A source's events and days, for what runs without Spark."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from functools import reduce
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from covisit.files import input_warnings
from covisit.files.formats import conform, reading
from covisit.files.listing import folder_values, list_files
from covisit.files.names import DETAIL_ROLES, EVENT_ROLES, VISITS, Role, find_column
from covisit.files.part import Part, counted, with_column, without
from covisit.files.reader import TYPES, Reader
from covisit.files.spellings import IdCounts
from covisit.files.times import FORMAT_OPTION, INSTANT, LOCAL, UnreadableTimes, localised
from covisit_spark.errors import CovisitError
from covisit_spark.settings.inputs import Partition, Source
from covisit_spark.settings.reading import horizon, shown

log = logging.getLogger(__name__)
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
        runs_sql: bool = False,
    ) -> None:
        """`days` limit which folders of a partitioned source are read.

        With `runs_sql`, the source's SQL is evaluated here. Otherwise it is left in `expressions`, for Spark.
        """
        self.source = source
        self.wanted_days = days
        self.may_be_empty = days is not None
        self.timezone = timezone
        self.time_format = source.time_format
        self._computed: dict[str, str] = {}
        super().__init__(source, roles or roles_of(source), frame)
        #: The settings that name no column, by their names.
        self.expressions = {name: r.given for name, r in self.roles.items() if r.given and name not in self.chosen}
        if source.where:
            self.expressions["where"] = source.where
        if runs_sql and self.expressions:
            self._compute_expressions()

        #: Names the columns that look like times, if none is used.
        self.hint = ""
        if "time" not in {*self.chosen, *self.expressions}:
            source.refuse_idle("time_format")
            if "time" in self.roles and not source.partition:
                with reading(self.model.file, source):
                    self.hint = input_warnings.unused_times(self.model, self.chosen)
        # At once, so that every command gives it: a build goes on with `time: none`, which silences it.
        if self.hint:
            log.warning("%s None are used: name the column, or none, with %s.", self.hint, self.roles["time"].option)

    def _compute_expressions(self) -> None:
        self._computed = self.expressions
        self.expressions = {}
        self.chosen |= {role: sql for role, sql in self._computed.items() if role in self.roles}
        self.model = self._with_computed(self.model)
        self.parts = [self._with_computed(part) for part in self.parts]

    def _opened(self, files: Iterable[Path]) -> Iterator[Part]:
        return map(self._with_computed, super()._opened(files))

    def _with_computed(self, part: Part) -> Part:
        if not self._computed:
            return part
        from covisit.files.computed import ComputedPart  # and with it sqlglot, which takes a while to load

        return ComputedPart(part, self._computed, self.timezone)

    def day_of(self, file: Path | str) -> date | None:
        """The day of the partition folder that a file is in, if it is in one."""
        return _folder_day(self.source, Path(file))

    def is_wanted(self, file: Path) -> bool:
        """Folders of the future are read, so that their rows are reported."""
        day = None if self.wanted_days is None else _folder_day(self.source, file)
        return day is None or day in (self.wanted_days or ()) or day > _last_possible_day(self.timezone)

    def batches(self, schema: pa.Schema | None = None) -> Iterator[pa.Table]:
        """The rows that are not dated in the future. Whatever looks wrong with them is logged at the end."""
        samples = {role: Counter[str | None]() for role in input_warnings.FIXES if role in self.chosen}
        empty = Counter[str]()
        times = list[pa.ChunkedArray]()
        lasts = list[datetime | None]()
        items = IdCounts()
        for table in super().batches(schema):
            if "item" in self.chosen:
                items.add(table["item"])
            empty.update({role: pc.sum(self._lacks(table, role)).as_py() or 0 for role in self.chosen})
            for role, counts in samples.items():
                counts.update(input_warnings.sampled(table[role]))
            if "time" in self.chosen:
                table = self._until(table, table["time"], horizon())
                times.append(input_warnings.some(table["time"]))
                lasts.append(pc.max(table["time"]).as_py())
            if self.source.partition:
                table = self._until(table, self.days(table), _last_possible_day(self.timezone))
            yield table
        odd = input_warnings.odd_time_warnings(times, max(filter(None, lasts))) if any(lasts) else ()
        for doubt in (*self._doubts(samples, empty), *odd, *items.lookalikes("item")) if self.rows else ():
            log.warning("%s: %s", self.root, doubt)

    def _doubts(self, samples: dict[str, Counter[str | None]], empty: Counter[str]) -> Iterator[str]:
        if count := self.dropped["future"]:
            advice = f" If they are misread, give their spelling with {FORMAT_OPTION}." * (count > self.rows / 2)
            yield f"{count:,} of {self.rows:,} rows are dated in the future, and are left out.{advice}"
        for role, column in self.chosen.items():
            if self.roles[role].required or (role == "time" and not self.source.partition):
                yield from input_warnings.mostly_empty(self.model, self.roles[role], column, empty[role] / self.rows)
        for role, counts in samples.items():
            yield from input_warnings.placeholder_warnings(role, counts, self.rows, self.source.ignore_users)

    def events(self) -> Iterator[pa.Table]:
        """The rows that pass the rules of a run, as Spark applies them. The others are counted in `dropped`."""
        if self.expressions:
            raise CovisitError(f"{self.root}: the SQL in `{'` and `'.join(self.expressions)}` needs Spark.")
        source = self.source
        kept = 0
        for table in self.batches():
            table = self._with(self._with(table, "user"), "item")
            if source.ignore_users:
                table = without(
                    table, pc.is_in(table["user"], pa.array(source.ignore_users)), "ignored_user", self.dropped
                )
            if source.partition:
                starts = localised(self.days(table), self.timezone)
                table = with_column(
                    table, "time", pc.coalesce(table["time"], starts) if "time" in self.chosen else starts
                )
            elif "time" in self.chosen:
                table = self._with(table, "time")
            for role in self.chosen.keys() & {"user", *VISITS} if source.namespace else ():
                ids = pc.binary_join_element_wise(source.namespace, table[role].cast(pa.string()), ":")
                table = with_column(table, role, ids)
            if "event" in self.chosen and table["event"].null_count:
                table = with_column(table, "event", table["event"].cast(pa.string()).fill_null(source.name))
            kept += len(table)
            yield table
        if not (kept or self.may_be_empty):
            raise (UnreadableTimes if self.dropped["no_time"] or self.dropped["future"] else CovisitError)(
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

    def _until(self, table: pa.Table, times: pa.ChunkedArray, last: date) -> pa.Table:
        return without(table, pc.greater(times, last).fill_null(False), "future", self.dropped)

    def _with(self, table: pa.Table, role: str) -> pa.Table:
        return without(table, self._lacks(table, role), f"no_{role}", self.dropped) if table[role].null_count else table

    def _lacks(self, table: pa.Table, role: str) -> pa.ChunkedArray:
        """A guest's row needs no user, if it has a session or an order."""
        enough = [role, *(name for name in VISITS if role == "user" and name in self.chosen)]
        return reduce(pc.and_, (table[name].is_null() for name in enough))


def read_events(source: Source, timezone: str) -> pa.Table:
    """The events that a run would use. Without times, an event has the start of its partition's day, or null."""
    reader = EventReader(source, timezone)
    events = pa.concat_tables(conform(table, schema_of(source)) for table in reader.events())
    few = {
        why: n for why, n in reader.dropped.items() if why.startswith("no_") and n <= input_warnings.MANY * reader.rows
    }
    if lacking := counted(Counter(few)):  # of more, the reader has warned
        log.warning("%s: rows left out: %s.", reader.root, lacking)
    return events


def schema_of(source: Source) -> pa.Schema:
    details = ((role.name, TYPES[role.kind]) for role in DETAIL_ROLES if role.name in source.details)
    return pa.schema([*EVENTS, *details])


def last_day(source: Source, timezone: str) -> date | None:
    """The last event's day; None without times, or where only Spark can tell. Raises what a run would raise."""
    day = max(partition_days(source, timezone), default=None)
    reader = EventReader(source, timezone, [day] if day else None)
    tables = filter(len, reader.batches() if reader.expressions or day else reader.events())
    if day or "time" not in reader.chosen:
        next(tables, None)
        return day
    return max(filter(None, (pc.max(reader.days(table)).as_py() for table in tables)), default=None)


def partition_days(source: Source, timezone: str = "UTC") -> set[date]:
    """The days that have data, but for those of the future. For partitions that are folders, no file is opened."""
    root = Path(source.path or "")
    if source.partition is None or not root.exists():  # a log's folder may not be there before its first day is
        return set()
    days = {_folder_day(source, file) for file in list_files(root)}
    if None in days:
        reader = EventReader(source, timezone)
        days = {day for table in reader.batches() for day in reader.days(table).unique().to_pylist()}
    return {day for day in days if day and day <= _last_possible_day(timezone)}


def _last_possible_day(timezone: str) -> date:
    return horizon().astimezone(ZoneInfo(timezone)).date()


def _folder_day(source: Source, file: Path) -> date | None:
    """The day of the partition folder that a file is in, if it is in one."""
    values = folder_values(Path(source.path or ""), file)
    partition = source.partition
    column = partition and find_column(partition.column, list(values))
    return _parse_day(values[column], partition, file.parent) if partition and column else None


def _parse_day(value: str, partition: Partition, where: object) -> date:
    with suppress(ValueError):
        day = datetime.strptime(value, partition.strftime).date()
        if day.strftime(partition.strftime) == value:
            return day
    raise CovisitError(f"{where}: {shown(value)} is not a day spelled {partition.format}. Correct partition.format.")
