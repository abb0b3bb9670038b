"""Counting where a group does not simply add 1 for each of its items: event types, order, customers and Swing."""

import numpy as np
import pyarrow as pa

from covisit_spark.kernels.core.bits import prefetch
from covisit_spark.kernels.core.fingerprints import fingerprints
from covisit_spark.kernels.core.items import Items
from covisit_spark.kernels.core.jit import Array, jit
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import Rules
from covisit_spark.kernels.counting.count import PREFETCH_DISTANCE, Counter, Graph, walk_weights
from covisit_spark.kernels.counting.groups import Groups
from covisit_spark.kernels.counting.prune import LINE, new_count_row, new_pairs, new_pruner, prune
from covisit_spark.kernels.counting.reach import GroupArrays, find_counted, group_arrays, new_found
from covisit_spark.kernels.counting.swing import add_swing, new_holders
from covisit_spark.settings.lists import Grouping
from covisit_spark.settings.method import Method


class GroupCounter(Counter):
    """Counts over groups. Its pairs also have `users`, the number of customers behind each.

    With a decay they have `decayed` too, unless the measure has a sum of its own.
    """

    def __init__(
        self, groups: Groups, items: Items, method: Method, grouping: Grouping, owned: Array | None = None
    ) -> None:
        self._groups = group_arrays(groups, grouping)
        self._min_users = grouping.min_users
        self._sum_name = _sum_column(method, grouping)
        super().__init__(groups.cells, items, method, owned)

    def _arranged(self, histories: Rows) -> tuple[Array, Array, Rows]:
        keys = self._groups.keys
        sizes = self._groups.sizes
        if not self._sum_name:
            return np.arange(len(keys)), np.empty(0), histories
        if self._sum_name == "walk":
            weights = walk_weights(sizes, self._method)
        elif self._sum_name == "swing":
            weights = np.zeros(len(keys))  # `add_swing` makes the whole sum
        else:
            weights = np.ones(len(keys))
        # In this order neither a sum nor Swing's sample depends on the order of the rows.
        return np.argsort(keys, kind="stable"), weights, histories

    def _count_batch(self, wanted: Array) -> Rows:
        sample = self._method.swing.users if self._sum_name == "swing" else 0
        starts, items, co, users, sums = _count(
            self._graph, self._groups, wanted, self._rules, self._active, self._kept, self._min_users, sample
        )
        columns = {"items": items, "co": co, "users": users}
        if self._sum_name:
            columns[self._sum_name] = sums
        return Rows(starts, columns)


def _sum_column(method: Method, grouping: Grouping) -> str | None:
    """The name of the sum that is kept beside co, if there is one."""
    for name in ("walk", "swing"):
        if name in method.evidence:
            return name
    return "decayed" if grouping.decay < 1 else None


def whole_users(histories: Rows, user_ids: pa.Array, method: Method) -> Groups:
    """Users as groups, for similar items. Only Swing needs to know who they are."""
    keys = fingerprints(user_ids) if "swing" in method.evidence else np.empty(0, np.int64)
    return Groups(histories, keys, histories.lengths)


def counter_of(groups: Groups, items: Items, method: Method, grouping: Grouping, owned: Array | None = None) -> Counter:
    """A `Counter` where that is enough, since it is faster, and otherwise a `GroupCounter`."""
    if "roles" in groups.cells.columns or grouping.min_users > 1 or "swing" in method.evidence:
        return GroupCounter(groups, items, method, grouping, owned)
    return Counter(groups.cells, items, method, owned)


@jit
def _count(
    graph: Graph,
    groups: GroupArrays,
    wanted: Array,
    rules: Rules,
    active: int,
    kept: int,
    min_users: int,
    swing_sample: int,
) -> tuple[Array, Array, Array, Array, Array]:
    """Count for as many of `wanted` as fit the buffer. Swing uses an item's first `swing_sample` groups, if any."""
    has_sums = len(graph.weights) > 0
    counts = new_count_row(active, has_sums)
    pruner = new_pruner(kept, rules)
    out = new_pairs(len(wanted), active, has_sums)
    found = new_found(active)
    holders = new_holders(active if swing_sample else 0)
    reached = np.empty(active + 1, np.uint32)
    customers = np.zeros(active, np.int32)  # per item: how many customers it shares with a
    last_customer = np.zeros(active, np.int32)
    starts = np.zeros(len(wanted) + 1, np.int64)
    users = np.empty(len(out.items), np.int32)
    row = end = 0
    while row < len(wanted) and end + active <= len(out.items):
        a = wanted[row]
        groups_of_a = graph.users[graph.user_starts[a] : graph.user_starts[a + 1]]
        reached_count = customer = 0
        for place, group in enumerate(groups_of_a):
            far = groups_of_a[min(place + 2 * PREFETCH_DISTANCE, len(groups_of_a) - 1)]
            near = groups_of_a[min(place + PREFETCH_DISTANCE, len(groups_of_a) - 1)]
            prefetch(groups.starts, far)
            prefetch(groups.keys, far)
            prefetch(groups.items, groups.starts[near])
            # A customer's groups are adjacent, so this numbers the customers from 1.
            customer += place == 0 or groups.keys[group] != groups.keys[groups_of_a[place - 1]]
            found_count = find_counted(groups, group, a, found)
            for cell in range(found_count):
                b = np.uint32(found.items[np.uint64(cell)])
                reached[np.uint64(reached_count)] = b  # it stays only if b is new
                reached_count += counts.co[b] == 0
                counts.co[b] += 1
                customers[b] += last_customer[b] != customer
                last_customer[b] = customer
                if has_sums:
                    counts.sums[b] += graph.weights[group] * found.weights[np.uint64(cell)]
        if swing_sample:
            add_swing(groups, groups_of_a[:swing_sample], a, found, holders, counts.sums)
        for b in reached[:reached_count]:
            if customers[b] >= min_users:
                counts.touched[b // LINE] = 1
            else:
                counts.co[b] = 0
                if has_sums:
                    counts.sums[b] = 0.0
        end = prune(counts, a, rules, kept, pruner, out, end)
        for cell in range(starts[row], end):
            users[cell] = customers[out.items[cell]]
        for b in reached[:reached_count]:
            customers[b] = last_customer[b] = 0
        row += 1
        starts[row] = end
    return starts[: row + 1], out.items[:end], out.co[:end], users[:end], out.sums[:end]
