"""A source's files as one stream of users, items and times."""

import logging
from collections.abc import Collection, Iterator, Sequence
from datetime import date
from functools import cached_property, reduce
from pathlib import Path
from typing import NoReturn

import pyarrow as pa
import pyarrow.compute as pc

from covisit.files.choice import choose_columns, id_roles
from covisit.files.formats import common_schema, conform, open_part, reading
from covisit.files.ids import IdReader
from covisit.files.listing import folder_values, list_files
from covisit.files.names import TIME, find_column, listed
from covisit.files.part import Dropped, Part
from covisit.files.partitions import folder_day
from covisit.files.times import FORMAT_OPTION, INSTANT, TimeReader, as_text
from covisit_spark.errors import CovisitError
from covisit_spark.settings.inputs import Source

log = logging.getLogger(__name__)
# The converted columns, under names that leave the file's own free for SQL expressions.
STAGED = {"user": "_covisit_user", "item": "_covisit_item", "time": "_covisit_time"}
MAX_BAD_SHARE = 0.01  # more unreadable rows than this are a misread file, not a few broken lines


class EventReader:
    def __init__(self, source: Source, timezone: str, days: Collection[date] | None = None) -> None:
        self.source, self.timezone = source, timezone
        self.root = Path(source.path or "")
        self.dropped = Dropped()
        self.rows = 0
        self._bad_time: str | None = None
        self.days = days if source.partition else None
        files = list_files(self.root)
        self.parts = self._opened([file for file in files if self._is_wanted(file)])
        # With no file for these days, another day's still shows the columns.
        others = (part for file in reversed(files) for part in self._opened([file]))
        self.model = self.parts[0] if self.parts else next(others, None) or self._refuse_empty()
        with reading(self.model.file, source):
            self.chosen = choose_columns(self.model, self._columns(self.model), source)

    @property
    def expressions(self) -> dict[str, str]:
        """The settings that only Spark can evaluate."""
        source = self.source
        time = source.time if source.names_time else None
        given = {"user": source.user, "item": source.item, "time": time, "where": source.where}
        return {role: text for role, text in given.items() if text and role not in self.chosen}

    def schema(self, whole: bool) -> pa.Schema:
        """The converted columns and the partition column; with `whole`, the files' other columns too."""
        fields = [(STAGED[role], INSTANT if role == "time" else pa.string()) for role in self.chosen]
        partition = [self.source.partition.column] if self.source.partition else []
        fields += [(column, pa.string()) for column in partition]
        if whole:
            taken = {name.casefold() for name, _ in fields}
            fields += [(field.name, field.type) for field in self._own_schema if field.name.casefold() not in taken]
        return pa.schema(fields)

    def batches(self, whole: bool = False) -> Iterator[pa.Table]:
        """The rows, in `schema(whole)`. They are counted in `rows` and `dropped` as they pass."""
        schema = self.schema(whole)
        for part in self.parts:
            with reading(part.file, self.source):
                for table in self._convert(part, whole):
                    table = self._within_days(conform(table, schema))
                    self.rows += len(table)
                    if self.rows < self.dropped["bad_time"] > 1000:  # no need to read the rest
                        self._judge_losses()
                    yield table
        self._judge_losses()
        if not self.rows and self.days is None:
            self._refuse_empty()

    def _opened(self, files: Sequence[Path]) -> list[Part]:
        parts = (open_part(file, self.source, id_roles(self.source)) for file in files)
        return [part for part in parts if part.columns]

    def _is_wanted(self, file: Path) -> bool:
        partition = self.source.partition
        day = folder_day(self.root, file, partition) if partition else None
        return self.days is None or day is None or day in self.days

    def _within_days(self, table: pa.Table) -> pa.Table:
        """Needed where the partition is a column of the files, not a folder."""
        if self.days is None or self.source.partition is None:
            return table
        spelled = [day.strftime(self.source.partition.strftime) for day in self.days]
        wanted = pc.is_in(table[self.source.partition.column], pa.array(spelled, pa.string()))
        return table if pc.all(wanted).as_py() else table.filter(wanted)

    def _columns(self, part: Part) -> list[str]:
        return [*part.columns, *folder_values(self.root, part.file)]

    @cached_property
    def _own_schema(self) -> pa.Schema:
        schemas = []
        for part in self.parts or [self.model]:
            with reading(part.file, self.source):
                folders = pa.schema((key, pa.string()) for key in folder_values(self.root, part.file))
                schemas += [part.schema(), folders]
        return common_schema(schemas, self.root)

    @cached_property
    def _times(self) -> TimeReader:
        column = self.chosen["time"]

        def batches() -> Iterator[pa.ChunkedArray]:
            # Every day's files have a say, or a run of the 1st to the 12th could never tell days from months.
            others = (
                part for file in list_files(self.root) if not self._is_wanted(file) for part in self._opened([file])
            )
            for parts in (self.parts, others):
                for part in parts:
                    if name := find_column(column, part.columns):
                        with reading(part.file, self.source):
                            yield from (table[name] for table in part.read([name], Dropped()))

        return TimeReader(self.timezone, self.source.time_format, batches(), f"{self.root}, column {column!r}")

    def _locate(self, column: str, part: Part) -> str:
        """A chosen column in one of the files, which may spell and order its columns in its own way."""
        if found := find_column(column, self._columns(part)):
            return found
        raise CovisitError(
            f"{part.file} has no column {column!r}; its columns are {listed(self._columns(part))}. "
            "Every file of a source needs the same columns: move it out, or make it a source of its own."
        )

    def _convert(self, part: Part, whole: bool) -> Iterator[pa.Table]:
        names = {role: self._locate(column, part) for role, column in self.chosen.items()}
        readers = {role: IdReader(part, names[role], self.source.trim) for role in names if role != "time"}
        partition = {p.column: self._locate(p.column, part) for p in [self.source.partition] if p}
        folders = folder_values(self.root, part.file)
        needed = [column for column in part.columns if column in (*names.values(), *partition.values())]
        for table in part.read_typed(needed, self.dropped) if whole else part.read(needed, self.dropped):
            if not len(table):
                continue
            columns = dict(zip(table.column_names, table.columns, strict=True))
            columns |= {key: pa.chunked_array([pa.repeat(value, len(table))]) for key, value in folders.items()}
            columns |= {column: columns[found] for column, found in partition.items()}
            columns |= {STAGED[role]: read(columns[names[role]]) for role, read in readers.items()}
            yield self._timed(pa.table(columns), names["time"]) if "time" in names else pa.table(columns)

    def _timed(self, table: pa.Table, column: str) -> pa.Table:
        """Add the times, and leave out the events whose time is there but cannot be read."""
        raw = table[column]
        times = self._times(raw)
        table = table.append_column(STAGED["time"], times)
        if times.null_count == raw.null_count:
            return table
        # A row without ids, such as one of totals, is dropped for that reason.
        present = [as_text(raw), *(table[STAGED[role]] for role in ("user", "item") if role in self.chosen)]
        bad = reduce(pc.and_, map(pc.is_valid, present), pc.is_null(times))
        if count := pc.sum(bad).as_py():
            self.dropped["bad_time"] += count
            self._bad_time = self._bad_time or as_text(raw.filter(bad))[0].as_py()
        return table.filter(pc.invert(bad))

    def _judge_losses(self) -> None:
        """Warn of a few unreadable rows, and stop at many."""
        faults = {
            "bad_time": f"have a {self.chosen.get('time')!r} that is no time, such as {self._bad_time!r}. "
            f"Give its spelling with {FORMAT_OPTION}, or another column with {TIME.option}.",
            "too_many_fields": "have more fields than the file has columns. Quote the values that hold the separator.",
        }
        total = self.rows + sum(self.dropped[reason] for reason in faults)
        for reason, advice in faults.items():
            if count := self.dropped[reason]:
                message = f"{self.root}: {count:,} of {total:,} rows {advice}"
                if count > max(1, MAX_BAD_SHARE * total) or not self.rows:
                    raise CovisitError(message)
                log.warning("%s They are left out.", message)

    def _refuse_empty(self) -> NoReturn:
        raise CovisitError(f"{self.root} is empty: it holds no events. Check the path, or export it again.")
