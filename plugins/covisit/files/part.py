"""What the readers of all formats have in common."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from covisit.files.header import Sample, usual_width
from covisit.files.names import Kind, distinct
from covisit_spark.errors import CovisitError
from covisit_spark.settings.reading import MAX_COLUMNS

BATCH_ROWS = 250_000
SAMPLE_ROWS = 1000
SAMPLE_COLUMNS = 100
Dropped = Counter[str]


class Part(ABC):
    """One file or frame, opened far enough to know its columns."""

    file: Path | str
    form: str  # how it is read, in words
    columns: list[str]
    folders: Mapping[str, str] = {}  # the columns that folders such as dt=20240101 give it
    by_position = False  # columns of unknown names can be told by their order
    is_text = False  # every cell is text, whatever it stands for
    spells_numbers = False  # a number comes as text, in its writer's spelling
    is_padded = False  # spaces around cells belong to the layout

    @abstractmethod
    def read(self, kinds: Mapping[str, Kind], dropped: Dropped) -> Iterator[pa.Table]:
        """These columns, a batch at a time, with each row that is left out counted by reason."""

    def schema(self) -> pa.Schema:
        """The columns' own types."""
        return pa.schema([(column, pa.string()) for column in self.columns])

    def sample(self, columns: Sequence[str]) -> pa.Table:
        """The first rows."""
        batches = filter(len, self.read(dict.fromkeys(columns, "text"), Dropped()))
        return next(batches, pa.table({name: [] for name in columns}))[:SAMPLE_ROWS]


class Grid(Part):
    """A file of rows of text cells, with or without a header."""

    is_text = spells_numbers = True

    def set_header(self, sample: Sample, header: int | None) -> None:
        self.by_position = header is None
        self.header = [] if header is None else [cell.strip() for cell in sample[header]]
        self.rows_above = header or 0
        width = usual_width(sample if header is None else sample[header + 1 :])
        if header is not None and any(cell.strip() for row in sample[header:] for cell in row[len(self.header) :]):
            # Cells beyond the header may be halves of values that hold the separator, and must not shift the rest.
            width = 0
        self.columns = distinct([*self.header, *[""] * (width - len(self.header))])

    @abstractmethod
    def cells(self, dropped: Dropped) -> Iterator[pa.Table]:
        """The rows below the header, with null for an empty cell."""

    def read(self, kinds: Mapping[str, Kind], dropped: Dropped) -> Iterator[pa.Table]:
        dropped["above_header"] += self.rows_above
        for table in self.cells(dropped):
            table = _unlike(table, [""] * table.num_columns, "empty_row", dropped)
            if self.header:
                table = _unlike(table, self.header, "repeated_header", dropped)
            yield table.select(list(kinds))

    def table_of(self, rows: Iterable[list[str]], dropped: Dropped) -> pa.Table:
        """Rows of any length as a table: short ones end in empty cells, and long ones cannot be trusted."""
        width = len(self.columns)
        kept = []
        for row in rows:
            if len(row) == width:
                kept.append(row)
            elif any(cell.strip() for cell in row[width:]):
                dropped["too_many_fields"] += 1
            else:
                kept.append((row + [""] * width)[:width])
        return pa.table([pa.array([row[n] or None for row in kept], pa.string()) for n in range(width)], self.columns)


def _unlike(table: pa.Table, cells: Sequence[str], reason: str, dropped: Dropped) -> pa.Table:
    """Leave out the rows that hold just these cells."""
    same = pa.scalar(True)
    for column, cell in zip(table.columns, cells, strict=False):
        same = pc.and_(same, pc.equal(pc.utf8_trim_whitespace(column).fill_null(""), cell))
        if not pc.any(same).as_py():
            return table
    return without(table, same, reason, dropped)


def without(table: pa.Table, marked: pa.ChunkedArray, reason: str, dropped: Dropped) -> pa.Table:
    """Leave out the marked rows, and count them."""
    dropped[reason] += (count := pc.sum(marked).as_py() or 0)
    return table.filter(pc.invert(marked)) if count else table


def with_column(table: pa.Table, name: str, values: pa.ChunkedArray) -> pa.Table:
    return table.select([other for other in table.column_names if other != name]).append_column(name, values)


def require_width(where: object, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise CovisitError(
            f"{where} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Write one event or item on each line, with only the columns that are needed."
        )


def counted(dropped: Dropped) -> str:
    return ", ".join(f"{reason} {count:,}" for reason, count in (+dropped).items())


def regrouped(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The same rows in tables that are neither huge nor tiny, as Parquet's row groups should be."""
    waiting = None
    is_first = True
    for table in tables:
        waiting = table if waiting is None else pa.concat_tables([waiting, table])
        while len(waiting) >= BATCH_ROWS:
            yield waiting[:BATCH_ROWS]
            waiting = waiting[BATCH_ROWS:]
            is_first = False
    if waiting is not None and (len(waiting) or is_first):
        yield waiting
