"""Excel workbooks."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import date
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import pyarrow as pa

from covisit.files.header import find_header, named_row
from covisit.files.names import Role, listed
from covisit.files.part import BATCH_ROWS, Dropped, Grid
from covisit.files.workbook_repair import is_strict, write_plain
from covisit_spark.errors import CovisitError
from covisit_spark.settings.reading import shown

SAMPLE_ROWS = 200
EXACT_BELOW = 10**15  # Excel keeps 15 digits of a number
#: What openpyxl raises for a part that it does not expect.
MALFORMED = (TypeError, ValueError, LookupError, AttributeError)


class Workbook(Grid):
    file: Path

    def __init__(self, file: Path, sheet: str | None, roles: Sequence[Role]) -> None:
        self.file = file
        with _opened(file) as book:
            samples = {page.title: list(islice(_rows(page), SAMPLE_ROWS)) for page in book.worksheets}
        self.sheet = _choose_sheet(file, samples, sheet, roles)
        width = max(map(len, samples[self.sheet]), default=0)
        sample = [row + [""] * (width - len(row)) for row in samples[self.sheet]]
        header = find_header(sample, roles, file)
        self.set_header(sample, header)
        where = "no header" if header is None else f"header on row {header + 1}"
        self.form = f"xlsx, sheet {self.sheet!r}, {where}"

    def cells(self, dropped: Dropped) -> Iterator[pa.Table]:
        with _opened(self.file) as book:
            first_data_row = self.rows_above + (1 if self.header else 0)
            rows = islice(_rows(book[self.sheet]), first_data_row, None)
            while batch := list(islice(rows, BATCH_ROWS)):
                # Cells cannot shift in a sheet, so those right of the table are only notes.
                yield self.table_of((row[: len(self.columns)] for row in batch), dropped)


def _choose_sheet(file: Path, samples: dict[str, list[list[str]]], named: str | None, roles: Sequence[Role]) -> str:
    """The `named` sheet, else the only one with a header for the roles, else the only one that is not empty."""
    with_cells = [title for title, rows in samples.items() if any(map(any, rows))]
    with_header = [title for title in with_cells if named_row(samples[title], roles) is not None]
    choices = [named] if named else with_header or with_cells or list(samples)[:1]
    if len(choices) != 1 or choices[0] not in samples:
        raise CovisitError(
            f"{file} has the sheets {listed(list(samples))}. Name one in the setting `sheet`, or save it alone."
        )
    return choices[0]


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    """Open the workbook, or a repaired copy of it if openpyxl cannot read the original."""
    with ExitStack() as stack:
        stream = stack.enter_context(file.open("rb"))
        try:
            book = None if is_strict(stream) else _load(stream)
        except MALFORMED:
            book = None
        if book is None:
            copy = stack.enter_context(TemporaryFile())
            try:
                write_plain(stream, copy)
                book = _load(copy)
            except MALFORMED as error:
                reason = shown(error.__cause__ or error)
                raise CovisitError(f"Cannot read {file} as a workbook: {reason}. Save it again, or as CSV.") from None
        yield stack.enter_context(closing(book))


def _load(stream: IO[bytes]) -> Any:
    import openpyxl  # a fifth of a second, which other formats need not pay

    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
        return openpyxl.load_workbook(stream, read_only=True, data_only=True)


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some writers state a size that would cut the sheet short
    return ([_text(cell) for cell in row] for row in sheet.iter_rows())


def _text(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":  # an error, such as #N/A
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, int | float) and abs(value) >= EXACT_BELOW:
        return f"{value:.15E}"  # which is still a number, but refused as an id
    if isinstance(value, int | float) and value == int(value):
        # The format 000 is how a sheet shows the id 007.
        width = len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0
        return str(int(value)).zfill(width)
    return str(value)
