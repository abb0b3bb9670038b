"""Which column has which role."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from covisit.files.names import Role, listed
from covisit.files.part import Grid, Part
from covisit.files.times import as_text
from covisit_spark.errors import CovisitError

DATE = r"^\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T].*)?$"
EPOCH = r"^([89]\d{8}|1\d{9})(\d{3}|\.\d+)?$"


def choose_columns(part: Part, roles: Sequence[Role]) -> dict[str, str]:
    """The column of each role that has one. A folder's name has a role only if a setting gives it one."""
    required = [role for role in roles if role.required and role.tiers]
    is_pair = part.by_position and len(required) == 2
    unnamed = [role for role in required if is_pair and not role.given and not role.candidates(part.columns)]
    chosen = {
        role.name: column
        for role in roles
        if role not in unnamed
        and (column := role.choose([*part.columns, *(part.folders if role.given else ())], part.file))
    }
    if unnamed:
        free = [column for column in part.columns if column not in chosen.values()]
        finds_time = any(role.kind == "time" and not role.given and role.name not in chosen for role in roles)
        chosen |= _by_position(part, free, unnamed, finds_time)
    return {role.name: chosen[role.name] for role in roles if role.name in chosen}


def _by_position(part: Part, free: list[str], roles: Sequence[Role], finds_time: bool) -> dict[str, str]:
    """Columns without a known name are the user, then the item, and at most one column of times."""
    sample, times = part.sample(), []
    if len(free) > len(roles):
        free = [name for n, name in enumerate(free) if n < len(roles) or sample[name].null_count < len(sample)]
        times = [name for n, name in enumerate(free) if len(free) > len(roles) and _holds_times(sample[name], n)]
    ids = [name for name in free if name not in times]
    if len(ids) != len(roles) or len(times) > 1:
        options = " ".join(f"--{role.name} {column}" for role, column in zip(roles, part.columns, strict=False))
        advice = (
            f"by position, as in {options}"
            if isinstance(part, Grid)
            else f"with {' and '.join(r.option for r in roles)}"
        )
        raise CovisitError(
            f"{part.file} has no column names that are known, and its rows are not just a user and an item: "
            f"{listed([str(cell or '') for row in sample[:1].to_pylist() for cell in row.values()])}. "
            f"Its columns are {listed(part.columns)}. Name them {advice}."
        )
    return dict(zip([role.name for role in roles] + ["time"] * finds_time, ids + times, strict=False))


def _holds_times(values: pa.ChunkedArray, position: int) -> bool:
    # In the first two columns, a number of ten digits is more likely an id.
    pattern = DATE if position < 2 else f"{DATE}|{EPOCH}"
    return (pc.mean(pc.match_substring_regex(as_text(values), pattern)).as_py() or 0) > 0.9
