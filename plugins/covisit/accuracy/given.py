"""`--lists`: lists from a file, made by the DAG or by any other recommender."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covisit.accuracy.cases import Cases
from covisit.accuracy.inputs import require_overlap
from covisit.files.names import ITEM, USER, Role
from covisit.files.reader import Reader
from covisit.memory.events import places
from covisit.memory.metrics import item_keys, pair_keys
from covisit_spark.errors import CovisitError
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows, starts_of
from covisit_spark.settings.inputs import Location
from covisit_spark.settings.lists import PER_ITEM, Shape

log = logging.getLogger(__name__)
_SIMILAR = Role("similar", (frozenset({"similarid"}), frozenset({"similar", "similaritem", "similaritemid"})))
_RANK = Role("rank", (frozenset({"rank"}), frozenset({"position", "ranking"})), "number", required=False)
_SCORE = Role("score", (frozenset({"score"}), frozenset({"prediction"})), "number", required=False)


class GivenLists(NamedTuple):
    name: str
    #: `key`, `item` and `order`, in which less is better.
    table: pa.Table


def read_given(location: Location, shape: Shape) -> GivenLists:
    """Read a file of lists: per item or per user, as `shape` says."""
    name = Path(location.path or "").name
    key, item = (ITEM, _SIMILAR) if shape == PER_ITEM else (USER, ITEM)
    needs = f"--lists needs the columns {shape.key}, {shape.listed} and rank or score"
    roles = [replace(role, named_with=f"its header, since {needs}") for role in (key, item, _RANK, _SCORE)]
    try:
        reader = Reader(location, roles)
        table = pa.concat_tables(reader.batches(reader.schema()))
    except CovisitError as error:
        if isinstance(error.__context__, UnicodeError):  # the reader's advice, --encoding, is for the events
            raise CovisitError(f"--lists {name} is not UTF-8 text. Save it as UTF-8, as covisit does.") from None
        raise
    ordered_by = next((role for role in ("rank", "score") if role in reader.chosen), None)
    if not ordered_by:
        raise CovisitError(f"{name} does not say in which order its lists are: {needs}.")
    with_ids = table.filter(pc.and_(table[key.name].is_valid(), table[item.name].is_valid()))
    if lost := len(table) - len(with_ids):
        log.warning("%s: %s rows lack an id, and are left out.", name, f"{lost:,}")
    order = _order(name, ordered_by, np.asarray(with_ids[ordered_by], np.float64))
    return GivenLists(name, pa.table({"key": with_ids[key.name], "item": with_ids[item.name], "order": order}))


def _order(file: str, role: str, values: Array) -> Array:
    """Turn a column of ranks or scores into numbers in which less is better."""
    if role == "score":
        is_usable = np.isfinite(values)
        expected = "a number"
    else:
        # Ranks that are shared come from pandas as halves. Any other fraction is a score, whose order is the reverse.
        is_usable = (values >= 0) & (np.modf(2 * values)[0] == 0) & (values < np.inf)
        expected = "a whole number, lowest first; call a column of scores score"
    if not is_usable.all():
        raise CovisitError(
            f"{file}: {np.count_nonzero(~is_usable):,} rows have no usable {role}. Give each {expected}."
        )
    return -values if role == "score" else values


def align_with_cases(given: GivenLists, cases: Cases, top_n: int) -> Rows:
    """Give a list per key of the cases. Repeats and excluded items give up their places, as in covisit's own lists."""
    name, table = given
    count = len(cases.keys)
    require_overlap(f"--lists {name}", "user or item in hand", table["key"], "the test", cases.key_ids, least=0)
    require_overlap(f"--lists {name}", "item", table["item"], "INPUT", cases.item_ids)
    table = table.append_column("row", pa.array(places(table["key"], cases.key_ids)))
    table = table.filter(pc.field("row") >= 0).sort_by([(column, "ascending") for column in ("row", "order", "item")])
    rows = np.asarray(table["row"])
    order = np.asarray(table["order"])
    listed_ids = table["item"].unique().cast(cases.item_ids.type)
    items = places(table["item"], pa.concat_arrays([cases.item_ids, listed_ids]))

    keys = pair_keys(rows, items)
    is_first = np.zeros(len(rows), bool)
    is_first[np.unique(keys, return_index=True)[1]] = True
    is_excluded = np.isin(keys, item_keys(cases.excluded))
    kept = is_first & ~is_excluded
    lengths = np.bincount(rows[kept], minlength=count)
    flaws = {
        "rows repeat an item of their list, and count once": ~is_first,
        "rows hold an item that was already seen or is in hand, and are left out": is_first & is_excluded,
        "rows tie with another of their list, and go by id": (np.diff(rows[kept]) == 0) & (np.diff(order[kept]) == 0),
        f"of the {count:,} lists that are scored are missing or empty, and score 0": lengths == 0,
        f"lists are shorter than {top_n}; --set top_n=N compares shorter ones": (lengths > 0) & (lengths < top_n),
    }
    for flaw, has_flaw in flaws.items():
        if has_flaw.any():
            log.warning("%s: %s %s.", name, f"{np.count_nonzero(has_flaw):,}", flaw)
    return Rows(starts_of(lengths), {"items": items[kept]})
