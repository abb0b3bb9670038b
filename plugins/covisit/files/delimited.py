"""CSV, TSV and their kin."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from covisit.files.header import find_header, named_row, usual_width
from covisit.files.listing import open_text
from covisit.files.names import Role
from covisit.files.part import Dropped, Grid
from covisit_spark.errors import CovisitError

SEPARATORS = {"\t": "tabs", "\x01": "Hive's ^A", ",": "commas", ";": "semicolons", "|": "bars", " ": "spaces"}
UNQUOTED = "\t\x01"  # the separators of Hive and shell tools, which write neither quotes nor headers
SAMPLE_LINES = 1000
CHUNK_CHARACTERS = 2**21


class Delimited(Grid):
    file: Path

    def __init__(self, file: Path, encoding: str, roles: Sequence[Role]) -> None:
        self.file, self.encoding = file, encoding
        with open_text(file, encoding) as text:
            lines = list(islice(text, SAMPLE_LINES))
        hint = re.fullmatch(r'"?sep=(.)"?\n', lines[0]) if lines else None  # a first line that Excel obeys
        self.skipped_lines = int(bool(hint))
        lines = lines[self.skipped_lines :]
        self.separator = hint[1] if hint else max(SEPARATORS, key=lambda mark: _fitness(lines, mark, roles))
        self.is_quoted = _uses_quotes(lines, self.separator)
        self.is_padded = _is_padded(lines, self.separator)

        reader = csv.reader(lines, **self._dialect)
        numbered = [(row, reader.line_num) for row in reader]
        sample = [row for row, _ in numbered]
        header = find_header(sample, roles, file, tabs=self.separator in UNQUOTED)
        self.set_header(sample, header)
        if header is not None:
            self.skipped_lines += numbered[header][1]
            self.is_quoted |= not any('"' in line for line in lines)  # what writes a header also writes quotes
        where = "no header" if header is None else f"header on line {self.skipped_lines}"
        self.form = f"{encoding} text separated by {SEPARATORS.get(self.separator, repr(self.separator))}, {where}"

    def cells(self, dropped: Dropped) -> Iterator[pa.Table]:
        with open_text(self.file, self.encoding) as text:
            self._line = len(list(islice(text, self.skipped_lines)))
            while chunk := text.read(CHUNK_CHARACTERS) + text.readline():
                table = self._regular(chunk)
                if table is None:
                    table = self.table_of(self._irregular(chunk, text), dropped)
                else:
                    self._line += len(table)
                yield table

    @property
    def _dialect(self) -> dict[str, Any]:
        return _dialect(self.separator, self.is_quoted, self.is_padded)

    def _regular(self, chunk: str) -> pa.Table | None:
        """Parse at Arrow's speed a chunk in which every line is one whole row."""
        if self.is_padded and '"' in chunk:
            return None
        data = chunk.removesuffix("\n").encode() + b"\n"
        try:
            table = pa.csv.read_csv(
                pa.py_buffer(data),
                pa.csv.ReadOptions(column_names=self.columns, block_size=len(data) + 1, use_threads=False),
                pa.csv.ParseOptions(
                    delimiter=self.separator, quote_char='"' if self.is_quoted else False, ignore_empty_lines=False
                ),
                pa.csv.ConvertOptions(
                    column_types=self.schema(), null_values=[""], strings_can_be_null=True, check_utf8=False
                ),
            )
        except pa.ArrowInvalid:
            return None
        is_whole = len(table) == data.count(b"\n") and not (table.columns[-1][-1].as_py() or "").endswith("\n")
        return table if is_whole else None

    def _irregular(self, chunk: str, rest: Iterable[str]) -> Iterator[list[str]]:
        """Parse a chunk that has ragged rows or line breaks in cells, reading on to the end of its last row."""
        lines = io.StringIO(chunk).readlines()
        record: list[str] = []

        def feed() -> Iterator[str]:
            for line in chain(lines, rest):
                record.append(line)
                yield line

        reader = csv.reader(feed(), **self._dialect)
        try:
            for row in reader:
                if len(record) > 1 or (row and row[-1].endswith("\n")):
                    # A stray quote would silently swallow the rows up to the next one.
                    next(csv.reader(record, strict=True, **self._dialect))
                self._line += len(record)
                record.clear()
                yield row
                if reader.line_num >= len(lines):
                    return
        except csv.Error:
            raise CovisitError(
                f"{self.file}, line {self._line + 1}: a quote opens and is not closed: {record[0][:80]!r}. "
                'Close it, or quote the whole value and double the quotes within it ("").'
            ) from None


def _dialect(separator: str, is_quoted: bool, is_padded: bool) -> dict[str, Any]:
    quoting = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
    return {"delimiter": separator, "quoting": quoting, "skipinitialspace": is_padded}


def _fitness(lines: Sequence[str], separator: str, roles: Sequence[Role]) -> tuple[bool, bool, float]:
    """How well a separator explains the lines: it splits them, it shows a header, and the rows are of one width."""
    try:
        rows = [row for row in csv.reader(lines, **_dialect(separator, _uses_quotes(lines, separator), True)) if row]
    except csv.Error:
        return False, False, 0
    width, header = usual_width(rows), named_row(rows, roles)
    evenness = sum(len(row) == width for row in rows) / len(rows) if width > 1 else 0
    if separator == " ":  # ordinary text has spaces too, so they separate only where nothing else does
        return False, False, 0.01 * (evenness == 1)
    # One bad line must not hand a tab-separated file to the commas inside its ids.
    return header is not None, header is not None and len(rows[header]) > 1, min(evenness, 0.6)


def _uses_quotes(lines: Sequence[str], separator: str) -> bool:
    """Whether quotes were put there by a CSV writer. If not, they are part of the ids."""
    if separator not in UNQUOTED:
        return True
    quotes = sum(line.count('"') for line in lines)
    if not quotes:
        return False
    rewritten = io.StringIO()
    try:
        csv.writer(rewritten, delimiter=separator).writerows(csv.reader(lines, delimiter=separator))
    except csv.Error:
        return False
    quotes_all = all(line.count('"') >= 2 for line in lines if line.strip()) and lines[0].startswith('"')
    return quotes_all or rewritten.getvalue().count('"') == quotes


def _is_padded(lines: Sequence[str], separator: str) -> bool:
    """Whether a space follows the first separator of every line."""
    seconds = [rest for line in lines if (rest := line.partition(separator)[2]).strip(separator + "\n")]
    return bool(seconds) and all(rest.startswith(" ") for rest in seconds)
