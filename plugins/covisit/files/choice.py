"""Which of a file's columns are the user, the item and the time."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from covisit.files.names import ITEM, TIME, USER, Role, listed
from covisit.files.part import Dropped, Part
from covisit.files.times import as_text
from covisit_spark.errors import CovisitError
from covisit_spark.settings.inputs import Source

DATE = r"^\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T].*)?$"
EPOCH = r"^([89]\d{8}|1\d{9})(\d{3}|\.\d+)?$"


def id_roles(source: Source) -> tuple[Role, Role]:
    return replace(USER, given=source.user), replace(ITEM, given=source.item)


def choose_columns(part: Part, columns: Sequence[str], source: Source) -> dict[str, str]:
    """The column of each role that is not an SQL expression. `columns` include those that folders give."""
    time = replace(TIME, given=source.time).choose(columns, part.file) if source.names_time else None
    if part.has_header or source.user or source.item:
        user, item = (role.choose(columns, part.file) for role in id_roles(source))
        usual = TIME.choose(part.columns, part.file) if not source.time and TIME.candidates(part.columns) else None
    else:
        user, item, usual = _by_position(part, time)
    chosen = {"user": user, "item": item, "time": time if source.time else usual}
    return {role: column for role, column in chosen.items() if column}


def _by_position(part: Part, time: str | None) -> tuple[str, str, str | None]:
    """Without a header: the user, then the item, and at most one column of times."""
    sample = next(filter(len, part.read(part.columns, Dropped())))
    columns = part.columns[:2] + [name for name in part.columns[2:] if sample[name].null_count < len(sample)]
    found = [name for n, name in enumerate(columns) if len(columns) > 2 and _holds_times(sample[name], n)]
    times = [time] if time else found
    ids = [name for name in columns if name not in times]
    if len(ids) != 2 or len(times) > 1:
        first = [cell or "" for cell in sample[:1].to_pylist()[0].values()]
        raise CovisitError(
            f"{part.file} has no header, and its rows are not just a user and an item: {listed(first)}. "
            "Name the columns by position, as in --user column1 --item column2 --time column4."
        )
    return ids[0], ids[1], next(iter(times), None)


def _holds_times(values: pa.ChunkedArray, position: int) -> bool:
    # In the first two columns, a number of ten digits is more likely an id.
    pattern = DATE if position < 2 else f"{DATE}|{EPOCH}"
    return (pc.mean(pc.match_substring_regex(as_text(values), pattern)).as_py() or 0) > 0.9
