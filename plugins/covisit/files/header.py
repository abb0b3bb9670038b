"""Which row of a text file or sheet is its header, if any is."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from covisit.files.names import Role, listed
from covisit_spark.errors import CovisitError

Sample = Sequence[Sequence[str]]
SEARCHED_ROWS = 30


def usual_width(rows: Sample) -> int:
    """How many cells most rows have. Of two counts, the larger: titles and notes are narrow."""
    widths = Counter(len(row) for row in rows if _filled(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def named_row(rows: Sample, roles: Sequence[Role]) -> int | None:
    """The first row that names every role, preferring one as wide as the table to a title or a row of groups."""
    found = [n for n, row in enumerate(rows[:SEARCHED_ROWS]) if all(any(map(r.recognises, row)) for r in roles)]
    width = max(map(_filled, rows[:SEARCHED_ROWS]), default=0)
    return next((n for n in found if _filled(rows[n]) > width / 2), found[0] if found else None)


def find_header(rows: Sample, roles: Sequence[Role], file: Path, tabs: bool = False) -> int | None:
    """The header's position. Where it could as well be data, the user is asked."""
    named = named_row(rows, roles)
    if named is not None:
        if named and all(_filled(row) >= max(2, _filled(rows[named])) for row in rows[:named]):
            _refuse_doubt(rows[named], roles, file, f"row {named + 1}, below rows that look like data,")
        return named
    width = max(map(_filled, rows[:SEARCHED_ROWS]), default=0)
    first = next((n for n, row in enumerate(rows) if _filled(row) > width / 2), None)
    if first is None:
        return None
    row, rest = rows[first], rows[first + 1 :]
    if given := [role.given for role in roles if role.given]:
        by_position = all(re.search(r"\bcolumn\d+\b", name) for name in given)
        has_names = named_row([row], [replace(role, given=None) for role in roles]) is not None
        return None if by_position and not has_names else first
    if _is_like_data(row, rest):
        return None
    if any(role.is_sure_of(cell) for role in roles for cell in row):
        return first
    if _stands_out(row, rest, tabs):
        _refuse_doubt(row, roles, file, f"row {first + 1}")
    return None


def _is_like_data(row: Sequence[str], rest: Sample) -> bool:
    """Whether a row holds a number, or a value that comes again in its column."""
    cells = {(position, cell) for position, cell in enumerate(row) if cell.strip()}
    return any(_shape(cell) == "number" for cell in row) or any(cells & set(enumerate(other)) for other in rest)


def _stands_out(row: Sequence[str], rest: Sample, tabs: bool) -> bool:
    """Whether a row of unknown words may be a header. Only tab-separated files are expected to have none."""
    below = [{_shape(other[n]) for other in rest if n < len(other) and other[n].strip()} for n in range(len(row))]
    differs = [bool(shapes) and _shape(cell) not in shapes for cell, shapes in zip(row, below, strict=True)]
    if all(_shape(cell) == "word" for cell in row):
        return any(differs) or not tabs
    return all(differs)


def _refuse_doubt(row: Sequence[str], roles: Sequence[Role], file: Path, where: str) -> None:
    if not any(role.given for role in roles):
        options = " and ".join(role.option for role in roles)
        raise CovisitError(
            f"{file}: {where} could be a header or data: {listed(row)}. If it is a header, name the right "
            f"columns with {options}. If the file has none, give positions there instead: column1, column2."
        )


def _shape(cell: str) -> str:
    if re.fullmatch(r"[-+]?\d[\d\s.,:/TZ+-]*", cell.strip()):
        return "number"
    return "code" if re.search(r"\d", cell) else "word"


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)
