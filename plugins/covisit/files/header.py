"""Which row of a text file or sheet is its header, if any is."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from covisit.files.names import Role, listed
from covisit.files.times import DATE, EPOCH
from covisit_spark.errors import CovisitError
from covisit_spark.settings.reading import MAX_COLUMNS

Sample = Sequence[Sequence[str]]
SEARCHED_ROWS = 30


def usual_width(rows: Sample) -> int:
    """How many cells most rows have. Of two counts, the larger: titles and notes are narrow."""
    widths = Counter(len(row) for row in rows if _filled(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def named_row(rows: Sample, roles: Sequence[Role]) -> int | None:
    """The first row that names every role, preferring one as wide as the table to a title or a row of groups."""
    found = [
        n for n, row in enumerate(rows[:SEARCHED_ROWS]) if all(any(map(r.recognises, row[:MAX_COLUMNS])) for r in roles)
    ]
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
        if has_names or not by_position:
            return first
    elif not _is_like_data(row, rest) and _is_header(row, rest, roles):
        return first
    if len(roles) == 2 and _holds_baskets(rows, is_unlikely=tabs or bool(given)):
        raise CovisitError(
            f"{file} has rows of different lengths, as if each line were one basket or history. Write one row for "
            "each of a line's items, under the header order_id,item_id or user_id,item_id; or write JSON Lines with "
            "an array of items. If it is a table after all, give it such a header."
        )
    if not given and not _is_like_data(row, rest) and _stands_out(row, rest, tabs):
        _refuse_doubt(row, roles, file, f"row {first + 1}")
    return None


def _is_like_data(row: Sequence[str], rest: Sample) -> bool:
    """Whether a row holds a number, or a value that comes again in its column."""
    cells = {(position, cell) for position, cell in enumerate(row) if cell.strip()}
    return any(_shape(cell) == "number" for cell in row) or any(cells & set(enumerate(other)) for other in rest)


def _is_header(row: Sequence[str], rest: Sample, roles: Sequence[Role]) -> bool:
    """Whether a row has a name that is no one's id, or is a wide row of words above other things."""
    words = sum(_shape(cell) == "word" for cell in row if cell.strip())
    is_wide = words > max(3, _filled(row) / 2) and any(_differences(row, rest))
    return is_wide or any(role.is_sure_of(cell) for role in roles for cell in row)


def _stands_out(row: Sequence[str], rest: Sample, tabs: bool) -> bool:
    """Whether a row of unknown words may be a header. Only tab-separated files are expected to have none."""
    if all(_shape(cell) == "word" for cell in row):
        return any(_differences(row, rest)) or not tabs
    return all(_differences(row, rest))


def _differences(row: Sequence[str], rest: Sample) -> list[bool]:
    """Whether each cell is of another shape than all below it."""
    below = [{_shape(other[n]) for other in rest if n < len(other) and other[n].strip()} for n in range(len(row))]
    return [bool(shapes) and _shape(cell) not in shapes for cell, shapes in zip(row, below, strict=True)]


def _holds_baskets(rows: Sample, is_unlikely: bool) -> bool:
    """Whether rows end at different places, without gaps. Where that `is_unlikely`, ids must also change columns."""
    rows = [row[: _filled(row)] for row in rows if _filled(row) > 1]
    lengths, further = Counter(map(len, rows)), {cell for row in rows for cell in row[2:]}
    if max(lengths.values(), default=0) > 0.8 * len(rows) or any(_filled(row) < len(row) for row in rows):
        return False
    if all(re.search(f"{DATE}|{EPOCH}", cell) for cell in further):
        return False
    moved = further & {cell for row in rows for cell in row[:2]}
    return not is_unlikely or any(len(lengths) > 2 or _shape(cell) != "number" for cell in moved)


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
