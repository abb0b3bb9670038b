"""The one reader: files or a frame as a stream of tables, with a converted column for each role."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial, reduce
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from covisit.files.column_choice import choose_columns
from covisit.files.formats import common_schema, conform, open_parts, reading
from covisit.files.ids import IdReader, flattened
from covisit.files.listing import list_files
from covisit.files.names import Kind, Role, find_column, listed
from covisit.files.part import Dropped, Part, with_column, without
from covisit.files.spellings import refuse_stray_spaces
from covisit.files.times import FORMAT_OPTION, INSTANT, TimeReader, UnreadableTimes, as_text, finite, select
from covisit.files.workbook import Workbook
from covisit_spark.errors import CovisitError
from covisit_spark.settings.inputs import Location
from covisit_spark.settings.reading import PLACEHOLDERS, shown

log = logging.getLogger(__name__)
TYPES = {"id": pa.string(), "time": INSTANT, "number": pa.float64()}
OWN = "own."  # before the names of the input's own columns, which leaves the roles' names free
MAX_BAD_SHARE = 0.01  # more unreadable rows than this are a misread file, not a few broken lines


class Reader:
    holds = "rows"
    may_be_empty = False
    timezone = "UTC"
    time_format: str | None = None

    def __init__(self, location: Location, roles: Sequence[Role], frame: Part | None = None) -> None:
        """A `frame` takes the place of the location's files."""
        self.location = location
        self.roles = {role.name: role for role in roles}
        self.root = frame.file if frame else Path(location.path or "")
        self.rows = 0
        self.dropped = Dropped()
        self.dropped_by_file: dict[Path | str, Dropped] = {}
        self._bad_time: str | None = None
        self._spaced: dict[str, list[pa.Array]] = {}  # by role
        files = [] if frame else list_files(Path(self.root))
        self._unread = [file for file in reversed(files) if not self.is_wanted(file)]
        self.parts = [frame] if frame else list(self._opened(filter(self.is_wanted, files)))
        # With no file for these days, another day's still shows the columns.
        model = next(chain(self.parts, self._opened(self._unread)), None)
        if model is None:
            raise self.emptiness()
        if not any(isinstance(part, Workbook) for part in (model, *self.parts)):
            location.refuse_idle("sheet")
        with reading(model.file, location):
            self.model = model
            self.chosen = choose_columns(model, roles)

    def is_wanted(self, file: Path) -> bool:
        return True

    def emptiness(self) -> CovisitError:
        return CovisitError(f"{self.root} is empty: it holds no {self.holds}. Check the path, or export it again.")

    def schema(self, whole: bool = False) -> pa.Schema:
        """A column for each role; with `whole`, the input's own columns too, in types that hold every file's."""
        schemas = []
        for part in (self.parts or [self.model]) if whole else ():
            with reading(part.file, self.location):
                schemas += [part.schema(), pa.schema((key, pa.string()) for key in part.folders)]
        own = [(OWN + field.name, field.type) for field in common_schema(schemas, self.root)]
        return pa.schema([(name, TYPES[self.roles[name].kind]) for name in self.chosen] + own)

    def batches(self, schema: pa.Schema | None = None) -> Iterator[pa.Table]:
        """The rows, counted in `rows` and `dropped` as they pass. Without a `schema`, ids may come as dictionaries."""
        for part in self.parts:
            dropped_before = self.dropped.copy()
            with reading(part.file, self.location):
                for table in self._converted(part, whole=len(schema or ()) > len(self.chosen)):
                    self.rows += len(table)
                    if self.rows < self.dropped["bad_time"] > 1000:  # no need to read the rest
                        self._judge_losses()
                    yield conform(table, schema) if schema else table
            self.dropped_by_file[part.file] = self.dropped - dropped_before
        self._judge_losses()
        self._refuse_stray_spaces()
        if "time" in self.chosen and len(units := self._times.units) > 1:
            mixed = " and ".join(sorted(units))
            log.warning("%s: %r mixes %s. Each time is read by its size.", self.root, self.chosen["time"], mixed)
        if not (self.rows or self.may_be_empty or self.dropped["filtered"]):
            raise self.emptiness()

    def _opened(self, files: Iterable[Path]) -> Iterator[Part]:
        return open_parts(self.location, files, [role for role in self.roles.values() if role.required and role.tiers])

    def _converted(self, part: Part, whole: bool) -> Iterator[pa.Table]:
        names = {role: _locate(column, part) for role, column in self.chosen.items()}
        readers = {role: self._reader(self.roles[role], part, column) for role, column in names.items()}
        kinds: dict[str, Kind] = dict.fromkeys(part.schema().names if whole else (), "own")
        kinds |= {column: self.roles[role].kind for role, column in names.items() if column in part.columns}
        for table in filter(len, part.read(kinds, self.dropped)):
            for key, value in part.folders.items():
                table = with_column(table, key, pa.repeat(value, len(table)))
            raw = {role: table[column] for role, column in names.items()}
            if "item" in raw and hasattr(raw["item"].type, "value_field"):  # a list is one row an item
                rows, items = flattened(raw["item"])
                table = table.take(rows) if whole else table
                raw = {role: items if role == "item" else values.take(rows) for role, values in raw.items()}
            raw |= {"time": finite(raw["time"])} if "time" in raw else {}
            own = {OWN + name: table[name] for name in table.column_names if whole}
            table = pa.table({role: read(raw[role]) for role, read in readers.items()} | own)
            yield self._without_bad_times(table, raw["time"]) if "time" in raw else table
        for role, reader in readers.items():
            if part.is_text and isinstance(reader, IdReader) and reader.spaced:
                self._spaced.setdefault(role, []).extend(reader.spaced)

    def _refuse_stray_spaces(self) -> None:
        """People type into text files and sheets. Only a column in which they have left spaces is read again."""
        for role, spaced in self._spaced.items():
            column = self.chosen[role]
            cells = self._column(column, "id", (part for part in self.parts if part.is_text))
            refuse_stray_spaces(f"{self.root}, column {column!r},", pa.concat_arrays(spaced), cells)

    def _column(self, column: str, kind: Kind, parts: Iterable[Part]) -> Iterator[pa.ChunkedArray]:
        """One column as it is written, a batch at a time."""
        for part in parts:
            if name := find_column(column, part.columns):
                with reading(part.file, self.location):
                    yield from (table[name] for table in part.read({name: kind}, Dropped()))

    def _reader(self, role: Role, part: Part, column: str) -> Callable[[pa.ChunkedArray], pa.ChunkedArray]:
        if role.kind == "id":
            return IdReader(part, column, role, self.location.trim)
        return self._times if role.kind == "time" else partial(_numbers, f"{part.file}, column {column!r}", role)

    @cached_property
    def _times(self) -> TimeReader:
        column = self.chosen["time"]
        # Every day's files have a say, or a run of the 1st to the 12th could never tell days from months.
        batches = self._column(column, "time", chain(self.parts, self._opened(self._unread)))
        return TimeReader(self.timezone, self.time_format, batches, f"{self.root}, column {column!r}")

    def _without_bad_times(self, table: pa.Table, raw: pa.ChunkedArray) -> pa.Table:
        """Leave out the events whose time is there but cannot be read."""
        if table["time"].null_count == raw.null_count:
            return table
        # A row without ids, such as one of totals, is dropped for that reason.
        present = [as_text(raw), *(table[name] for name in self.chosen if self.roles[name].required)]
        bad = reduce(pc.and_, map(pc.is_valid, present), pc.is_null(table["time"]))
        self._bad_time = self._bad_time or next(iter(as_text(raw.filter(bad)[:1]).to_pylist()), None)
        return without(table, bad, "bad_time", self.dropped)

    def _judge_losses(self) -> None:
        """Warn of a few unreadable rows, and stop at many."""
        faults = {
            "bad_time": f"have a {self.chosen.get('time')!r} that is no time, such as {shown(self._bad_time)}. To read "
            f"them as times, give their spelling with {FORMAT_OPTION}; or name another column, or none, with --time.",
            "too_many_fields": "have more fields than the file has columns. Quote the values that hold the separator.",
        }
        total = self.rows + sum(self.dropped[reason] for reason in (*faults, "filtered"))
        for reason, advice in faults.items():
            if count := self.dropped[reason]:
                message = f"{self.root}: {count:,} of {total:,} rows {advice}"
                if count > max(1, MAX_BAD_SHARE * total) or not self.rows:
                    raise (UnreadableTimes if reason == "bad_time" else CovisitError)(message)
                log.warning("%s They are left out.", message)


def _numbers(where: str, role: Role, values: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        numbers = values.cast(pa.float64(), safe=False)
    else:
        values = select(values, "if(lower(trim(v::VARCHAR)) IN ?, NULL, v::VARCHAR)", ["", *PLACEHOLDERS])[0]
        numbers = select(values, "try_cast(v AS DOUBLE)")[0]
    if len(bad := values.filter(pc.and_(values.is_valid(), pc.is_inf(numbers).fill_null(True)))):
        raise CovisitError(
            f"{where}: {shown(bad[0].as_py())} is not a number. Write plain ones, such as 1200.5, or name another "
            f"column with {role.option}."
        )
    return finite(numbers)


def _locate(column: str, part: Part) -> str:
    """A chosen column in one of the files, which may spell and order its columns in its own way."""
    if found := find_column(column, columns := [*part.columns, *part.folders]):
        return found
    raise CovisitError(
        f"{part.file} has no column {column!r}; its columns are {listed(columns)}. "
        "Every file of a source needs the same columns: move it out, or make it a source of its own."
    )
