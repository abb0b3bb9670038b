"""Which column has which role."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from covisit.files.names import MEASURES, VISITS, Role, listed, names_a_time, squash
from covisit.files.part import SAMPLE_COLUMNS, Part
from covisit.files.times import DATE, EPOCH, as_text
from covisit_spark.errors import CovisitError


def choose_columns(part: Part, roles: Sequence[Role]) -> dict[str, str]:
    """The column of each role that has one. A folder's name has a role only if a setting gives it one."""
    found = {
        role.name: role.choose([*part.columns, *(part.folders if role.given else ())], part.file) for role in roles
    }
    if "user" in found and not roles[0].given:
        found["user"] = next(filter(None, map(found.get, ("user", *VISITS))), None)
    missing = [role for role in roles if role.required and not role.given and not found[role.name]]
    if missing and part.by_position and sum(role.required and bool(role.tiers) for role in roles) == 2:
        free = [column for column in part.columns if column not in found.values()]
        ids, times = _by_position(part, free, missing)
        found |= {role.name: column for role, column in zip(missing, ids, strict=True)}
        found |= {r.name: times[0] for r in roles if r.kind == "time" and times and not (r.given or found[r.name])}
    elif missing:
        usual = " and ".join(f"a column {role.name}{'_id' * (role.kind == 'id')}" for role in missing)
        raise CovisitError(
            f"{part.file} needs {usual}, or another usual name. Its columns are {listed(part.columns)}. "
            f"Name the right one with {_options(missing)}."
        )
    for role in ("user", "event", *VISITS):
        if (column := found.get(role)) and column == found.get("item"):
            raise CovisitError(f"{part.file}: {column!r} is both the {role} and the item. Name two columns.")
    return {role: column for role, column in found.items() if column}


def holds_times(values: pa.ChunkedArray, numbers: bool = True) -> bool:
    if not (pa.types.is_primitive(values.type) or values.type in (pa.string(), pa.large_string())):
        return False
    return (
        pc.mean(pc.match_substring_regex(as_text(values), f"{DATE}|{EPOCH}" if numbers else DATE)).as_py() or 0
    ) > 0.9


def _by_position(part: Part, free: list[str], roles: Sequence[Role]) -> tuple[list[str], list[str]]:
    """Columns without a known name are the user, then the item, and at most one column of times."""
    sample, times = part.sample(part.columns[:SAMPLE_COLUMNS]), []
    free = [name for name in sample.column_names if name in free and squash(name) not in MEASURES]
    if len(free) > len(roles):
        free = [name for n, name in enumerate(free) if n < len(roles) or sample[name].null_count < len(sample)]
        # In the first two columns, a number of ten digits is more likely an id.
        times = [c for n, c in enumerate(free) if len(free) > len(roles) and holds_times(sample[c], n >= len(roles))]
    ids = [name for name in free if name not in times and not names_a_time(name) and _may_be_ids(sample[name])]
    if len(ids) != len(roles) or len(times) > 1:
        first = [str(cell) for row in sample[:1].to_pylist() for cell in row.values() if cell is not None]
        example = [f"--{role.name} {column}" for role, column in zip(roles, ids, strict=False)]
        example += [f"--time {column}" for column in times[:1]]
        raise CovisitError(
            f"{part.file} has no usual names for its columns, {listed(part.columns)}, and its rows are not just a "
            f"user and an item: {listed(first)}. Name the columns with {_options(roles)}"
            + (f", as in {' '.join(example)}." if part.is_text else ".")
        )
    return ids, times


def _may_be_ids(values: pa.ChunkedArray) -> bool:
    if pa.types.is_floating(values.type):
        return not pc.any(pc.greater(pc.abs(pc.subtract(values, pc.trunc(values))), 0)).as_py()
    return not (pa.types.is_temporal(values.type) or pa.types.is_boolean(values.type))


def _options(roles: Sequence[Role]) -> str:
    return " and ".join(dict.fromkeys(role.option for role in roles))
