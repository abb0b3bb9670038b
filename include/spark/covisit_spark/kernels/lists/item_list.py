"""An item list: similar items, with groups in the place of users."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from covisit_spark.figures import Totals
from covisit_spark.kernels.core.items import Items, describe
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows, to_arrow, to_numpy
from covisit_spark.kernels.counting.count import Counter
from covisit_spark.kernels.counting.expected import activity, expected
from covisit_spark.kernels.counting.grouped import GroupCounter, counter_of
from covisit_spark.kernels.counting.groups import FIRST_FROM, FIRST_TO, Groups
from covisit_spark.kernels.counting.log import Log
from covisit_spark.kernels.lists.item_table import under
from covisit_spark.kernels.ranking.rank import score
from covisit_spark.kernels.ranking.similar import neighbours, similar_lists
from covisit_spark.kernels.vectors.fill_index import FillIndex
from covisit_spark.settings.lists import Grouping
from covisit_spark.settings.method import Method


class Numbering(NamedTuple):
    """A list numbers the items by its own (L(b), id), so that index order is its tie order."""

    numbers: Array  # per item number of the log: its number in the list
    ids: pa.Array  # in the list's order
    items: Items
    listed: Array  # those that get a list, in order of id
    groups: int  # U


def totals_of(log: Log, groups: Groups, size: int) -> Array:
    """One array that holds the events of each of `size` items, then each L(a), each L(b), and lastly U.

    The totals of parts of a log add up.
    """
    parts = log.events, groups.with_role(FIRST_FROM), groups.with_role(FIRST_TO)
    per_item = [np.bincount(part.items, minlength=size) for part in parts]
    return np.concatenate([*per_item, [groups.cells.count]])


def number_items(item_table: pa.Table, totals: Array, method: Method) -> Numbering:
    """Number the items for one list, from the item table and the `totals_of` the whole log."""
    events, origins, users = totals[:-1].reshape(3, -1)
    order = np.lexsort((users, users == 0))  # by ascending L(b), with the items that have none last
    numbers = np.argsort(order).astype(np.int32)
    is_listed = (events > 0) | (to_numpy(item_table["in_catalogue"].combine_chunks(), np.int8) > 0)
    table = under(item_table, method).append_column("users", to_arrow(users)).take(to_arrow(order))
    items = describe(table, method)._replace(origins=origins[order])
    return Numbering(numbers, table["item_id"].combine_chunks(), items, numbers[is_listed], int(totals[-1]))


class ItemListMaker:
    """Makes item lists, in the list's own numbers. It needs all groups of the wanted items. Threads may share one."""

    def __init__(
        self, groups: Groups, numbering: Numbering, method: Method, grouping: Grouping, owned: Array | None = None
    ) -> None:
        # More neighbours than are listed would be counted only to be cut.
        self._method = method if method.svd.mode == "merge" else method.for_item_lists()
        self._sizes = groups.sizes
        self._numbering = numbering
        self._counter = counter_of(groups, numbering.items, self._method, grouping, owned)

    def lists(self, wanted: Array, index: FillIndex) -> Rows:
        """The finished list of each wanted item, as rows of `items`, `co`, `score` and `source`."""
        method = self._method
        numbering = self._numbering
        heads = numbering.items.head[wanted]
        pairs = _pairs(self._counter, heads, self._sizes, numbering, method)
        best = neighbours(heads, pairs, numbering.items, index, method, numbering.groups)
        return similar_lists(wanted, best, numbering.items, index, method)


def all_pairs(groups: Groups, wanted: Array, numbering: Numbering, method: Method, grouping: Grouping) -> Rows:
    """Every pair of some items, whatever the rules and the evidence: `items`, `co`, `users` and `score`."""
    method = replace(method, neighbours="all")
    counter = GroupCounter(groups, numbering.items, method, replace(grouping, min_users=1), wanted)
    pairs = _pairs(counter, wanted, groups.sizes, numbering, method)
    scores = score(wanted, pairs, numbering.items, method, numbering.groups)
    return pairs.select("items", "co", "users").with_columns(score=scores)


def _pairs(counter: Counter, wanted: Array, sizes: Array, numbering: Numbering, method: Method) -> Rows:
    """The pairs, with all that their measure needs."""
    pairs = counter.count(wanted)
    items = numbering.items
    groups = numbering.groups
    if not method.needs_expected:
        return pairs
    holders = counter.holders(wanted)
    lengths = sizes[holders.columns["rows"]]
    has_items = lengths > 0
    histograms = activity(holders.row_numbers[has_items], lengths[has_items], len(wanted), items.active)
    pi = Totals(groups, items.active, int(items.users.sum())).derived_pi if method.pi is None else method.pi
    popularity = items.users[pairs.items]
    with_fi = pairs.with_columns(fi=(groups - popularity) / popularity)
    return pairs.with_columns(expected=expected(with_fi, histograms, pi))
