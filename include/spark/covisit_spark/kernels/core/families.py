"""Families, which are the variants of one product, and each item's own users, age and idle days."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covisit_spark.kernels.core.attributes import NULL, attribute, codes_of, flags_of
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import to_numpy
from covisit_spark.settings.method import Method

#: An item's users before any pooling, and the days from its first and its last event to the end of the run's day.
#: An event without a time is both very old and of this moment.
SEEN = ("own_users", "age", "idle")


def with_seen(table: pa.Table, seen: pa.Table | None) -> pa.Table:
    """Add the SEEN columns of `seen` to a table of items. They are null for an item without events."""
    if seen is not None:
        rows = pc.index_in(table["item_id"], seen["item_id"].combine_chunks().cast(table["item_id"].type))
        for name in SEEN:
            table = table.append_column(name, seen[name].take(rows))
    return table


def with_earlier(seen: pa.Table, earlier: pa.Table) -> pa.Table:
    """Update `age` and `idle` in `seen` with the events before the window. Counting those twice changes nothing.

    `earlier` has `item_id`, `age` and `idle`, in any number of rows an item. Other columns are null in added rows.
    """
    ids = earlier["item_id"].cast(seen["item_id"].type)
    known = seen["item_id"].combine_chunks()
    added = pc.unique(ids.filter(pc.invert(pc.is_in(ids, known))))
    seen = pa.concat_tables([seen, pa.table({"item_id": added})], promote_options="permissive")
    rows = to_numpy(pc.index_in(ids, seen["item_id"].combine_chunks()).combine_chunks(), np.int64)
    age = _column(seen, "age", np.nan).copy()
    idle = _column(seen, "idle", np.nan).copy()
    np.fmax.at(age, rows, _column(earlier, "age", np.nan))
    np.fmin.at(idle, rows, _column(earlier, "idle", np.nan))
    own_users = _column(seen, "own_users", 0).astype(np.int64)
    for name, cells in zip(SEEN, (own_users, age, idle), strict=True):
        seen = seen.set_column(seen.column_names.index(name), name, pa.array(cells, mask=np.isnan(age)))
    return seen


def families_of(table: pa.Table, column: str) -> Array:
    """Each item's family, numbered. An item without a value is a family of its own."""
    values = attribute(table, column, "variant_of")
    codes = codes_of(values)
    has_no_value = (codes == NULL) | flags_of(pc.equal(values, ""))
    unused_codes = len(codes) + np.arange(len(codes))
    return np.where(has_no_value, unused_codes, codes)


def leaders(families: Array, order: Array) -> Array:
    """For each item, the member of its family that comes first in `order`."""
    known, firsts = np.unique(families[order], return_index=True)
    return np.asarray(order[firsts][np.searchsorted(known, families)], np.int32)


def heads_of(table: pa.Table, method: Method) -> Array:
    """For each item, the variant that stands for its family: an eligible one, with the most users, the smallest id."""
    if not method.variant_of:
        return np.arange(table.num_rows, dtype=np.int32)
    by_id = to_numpy(pc.sort_indices(table["item_id"]), np.int64)
    users = _column(table, "own_users", 0)
    eligible = flags_of(table["eligible"].combine_chunks())
    best_first = by_id[np.lexsort((-users[by_id], ~eligible[by_id]))]
    return leaders(families_of(table, method.variant_of), best_first)


def days_of(table: pa.Table, head: Array) -> tuple[Array, Array]:
    """The `age` and `idle` of each item's family; NaN if it has no events."""
    age, idle = np.full((2, table.num_rows), np.nan)
    np.fmax.at(age, head, _column(table, "age", np.nan))
    np.fmin.at(idle, head, _column(table, "idle", np.nan))
    return age[head], idle[head]


def _column(table: pa.Table, name: str, missing: float) -> Array:
    if name not in table.column_names:
        return np.full(table.num_rows, missing, np.float64)
    return to_numpy(table[name].cast(pa.float64()).fill_null(missing).combine_chunks(), np.float64)
