"""CSV, TSV and their kin."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from covisit.files.header import find_header, named_row
from covisit.files.listing import count_lines, read_blocks, split_lines
from covisit.files.names import Role
from covisit.files.part import Dropped, Grid, require_width
from covisit_spark.errors import CovisitError
from covisit_spark.settings.reading import MAX_LINE_CHARACTERS, shown

COLONS = "\x1f"  # stands in for MovieLens's ::, since the parsers take one character
SEPARATORS = {
    "\t": "tabs",
    "\x01": "Hive's ^A",
    ",": "commas",
    COLONS: "::",
    ";": "semicolons",
    "|": "bars",
    " ": "spaces",
}
UNQUOTED = "\t\x01" + COLONS  # the separators of Hive and shell tools, which write neither quotes nor headers
SAMPLE_LINES, SAMPLE_CHARACTERS = 1000, 2**19
CHUNK_CHARACTERS = 2**21


class Delimited(Grid):
    file: Path

    def __init__(self, file: Path, encoding: str, roles: Sequence[Role]) -> None:
        self.file, self.encoding = file, encoding
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
        lines = split_lines(next(read_blocks(file, encoding, SAMPLE_CHARACTERS), (1, ""))[1])[:SAMPLE_LINES]
        hint = re.fullmatch(r'"?sep=(.)"?[\r\n]+', lines[0]) if lines else None  # a first line that Excel obeys
        self.skipped_lines = int(bool(hint))
        lines = lines[self.skipped_lines :]
        self.separator = hint[1] if hint else max(SEPARATORS, key=lambda mark: _fitness(lines, mark, roles))
        lines = [_marked(line, self.separator) for line in lines]
        self.is_quoted = _uses_quotes(lines, self.separator)
        self.is_padded = _is_padded(lines, self.separator)

        reader = csv.reader(lines, **self._dialect)
        numbered = [(row, reader.line_num) for row in reader]
        sample = [row for row, _ in numbered]
        for row, line in numbered:
            require_width(f"{file}, line {self.skipped_lines + line},", len(row))
        header = find_header(sample, roles, file, tabs=self.separator in UNQUOTED)
        self.set_header(sample, header)
        if header is not None:
            self.skipped_lines += numbered[header][1]
            # What writes a header also writes quotes.
            self.is_quoted |= self.separator != COLONS and not any('"' in line for line in lines)
        where = "no header" if header is None else f"header on line {self.skipped_lines}"
        self.form = f"{encoding} text separated by {SEPARATORS.get(self.separator, repr(self.separator))}, {where}"

    def cells(self, dropped: Dropped) -> Iterator[pa.Table]:
        blocks = read_blocks(self.file, self.encoding, CHUNK_CHARACTERS, self.skipped_lines)
        chunks = ((line, _marked(text, self.separator)) for line, text in blocks)
        for line, chunk in chunks:
            table = self._regular(chunk)
            yield self.table_of(self._irregular(line, chunk, chunks), dropped) if table is None else table

    @property
    def _dialect(self) -> dict[str, Any]:
        return _dialect(self.separator, self.is_quoted, self.is_padded)

    def _regular(self, chunk: str) -> pa.Table | None:
        """Parse at Arrow's speed a chunk in which every line is one whole row."""
        if self.is_padded and '"' in chunk:
            return None
        chunk += "\n" * (not chunk.endswith(("\n", "\r")))
        data = chunk.encode()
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
        is_whole = len(table) == count_lines(chunk) and not (table.columns[-1][-1].as_py() or "").endswith(("\n", "\r"))
        return table if is_whole else None

    def _irregular(self, line: int, chunk: str, rest: Iterator[tuple[int, str]]) -> Iterator[list[str]]:
        """Parse a chunk that has ragged rows or line breaks in cells, and further ones while a row goes on."""
        lines = deque(split_lines(chunk))
        record: list[str] = []

        def feed() -> Iterator[str]:
            while lines:
                record.append(lines.popleft())
                yield record[-1]
                if record and not lines:
                    if sum(map(len, record)) > MAX_LINE_CHARACTERS:
                        raise csv.Error
                    lines.extend(split_lines(next(rest, (0, ""))[1]))

        try:
            for row in csv.reader(feed(), **self._dialect):
                if len(record) > 1 or (row and row[-1].endswith(("\n", "\r"))):
                    # A stray quote would silently swallow the rows up to the next one.
                    next(csv.reader(record, strict=True, **self._dialect))
                line += len(record)
                record.clear()
                yield row
        except csv.Error:
            raise CovisitError(
                f"{self.file}, line {line}: a quote opens and is not closed: {shown(record[0])}. "
                'Close it, or quote the whole value and double the quotes within it ("").'
            ) from None


def _marked(text: str, separator: str) -> str:
    return text.replace("::", COLONS) if separator == COLONS else text


def _dialect(separator: str, is_quoted: bool, is_padded: bool) -> dict[str, Any]:
    quoting = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
    return {"delimiter": separator, "quoting": quoting, "skipinitialspace": is_padded}


def _fitness(lines: Sequence[str], separator: str, roles: Sequence[Role]) -> tuple[bool, bool, float]:
    """How well a separator explains the lines: it splits them, it shows a header, and the rows are of one width."""
    lines = [_marked(line, separator) for line in lines]
    try:
        rows = [row for row in csv.reader(lines, **_dialect(separator, _uses_quotes(lines, separator), True)) if row]
    except csv.Error:
        return False, False, 0
    header = named_row(rows, roles)
    # Under a header of one name, a separator within a few ids splits nothing.
    widths = Counter(len(row) for row in rows if len(row) > 1 or header is not None)
    width, count = max(widths.items(), key=lambda pair: pair[::-1], default=(1, 0))
    evenness = count / len(rows) if width > 1 else 0
    if separator == " ":  # ordinary text has spaces too, so they separate only where nothing else does
        return False, False, 0.001 * evenness
    # One bad line must not hand a tab-separated file to the commas inside its ids.
    return header is not None, header is not None and len(rows[header]) > 1, min(evenness, 0.6)


def _uses_quotes(lines: Sequence[str], separator: str) -> bool:
    """Whether quotes were put there by a CSV writer. If not, they are part of the ids."""
    if separator not in UNQUOTED or separator == COLONS:
        return separator != COLONS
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
    seconds = [rest for line in lines if (rest := line.partition(separator)[2]).strip(separator + "\r\n")]
    return bool(seconds) and all(rest.startswith(" ") for rest in seconds)
