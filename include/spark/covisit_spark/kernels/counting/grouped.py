"""Counting where a group does not simply add 1 for each of its items: event types, order, customers and Swing."""

import numpy as np
import pyarrow as pa

from covisit_spark.kernels.core.bits import prefetch
from covisit_spark.kernels.core.fingerprints import fingerprints
from covisit_spark.kernels.core.items import Items
from covisit_spark.kernels.core.jit import Array, jit
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import Rules
from covisit_spark.kernels.counting.count import AHEAD, Counter, Graph, damped
from covisit_spark.kernels.counting.groups import Groups
from covisit_spark.kernels.counting.harvest import LINE, harvest, new_pairs, new_pruner, new_tally
from covisit_spark.kernels.counting.reach import Sequences, find, new_found, sequences_of
from covisit_spark.kernels.counting.swing import add_swing, new_holders
from covisit_spark.settings.lists import Grouping
from covisit_spark.settings.method import Method


class GroupCounter(Counter):
    """Its pairs also have `users`, the customers behind each; and with a decay, `decayed` or the measure's own sum."""

    def __init__(
        self, groups: Groups, items: Items, method: Method, grouping: Grouping, owned: Array | None = None
    ) -> None:
        self._groups, self._min_users = sequences_of(groups, grouping), grouping.min_users
        own = [name for name in ("walk", "swing") if name in method.evidence]
        self._sum = own[0] if own else "decayed" if grouping.decay < 1 else None
        super().__init__(groups.cells, items, method, owned)

    def _arranged(self, histories: Rows) -> tuple[Array, Array, Rows]:
        keys, sizes = self._groups.keys, self._groups.sizes
        if not self._sum:
            return np.arange(len(keys)), np.empty(0), histories
        weights = (
            damped(sizes, self._method) if self._sum == "walk" else np.full(len(keys), float(self._sum != "swing"))
        )
        # In this order neither a sum nor Swing's sample depends on the order of the rows.
        return np.argsort(keys, kind="stable"), weights, histories

    def _some(self, wanted: Array) -> Rows:
        sample = self._method.swing.users if self._sum == "swing" else 0
        limits = self._active, self._kept, self._min_users, sample
        starts, items, co, users, sums = _count(self._graph, self._groups, wanted, self._rules, *limits)
        return Rows(starts, {"items": items, "co": co, "users": users} | ({self._sum: sums} if self._sum else {}))


def whole_users(histories: Rows, user_ids: pa.Array, method: Method) -> Groups:
    """Users as groups, for similar items. Only Swing needs to know who they are."""
    keys = fingerprints(user_ids) if "swing" in method.evidence else np.empty(0, np.int64)
    return Groups(histories, keys, histories.lengths)


def counter_of(groups: Groups, items: Items, method: Method, grouping: Grouping, owned: Array | None = None) -> Counter:
    """The faster counter that can do it."""
    if "roles" in groups.cells.columns or grouping.min_users > 1 or "swing" in method.evidence:
        return GroupCounter(groups, items, method, grouping, owned)
    return Counter(groups.cells, items, method, owned)


@jit
def _count(
    graph: Graph, groups: Sequences, wanted: Array, rules: Rules, active: int, kept: int, min_users: int, sample: int
) -> tuple[Array, Array, Array, Array, Array]:
    """Count for as many of `wanted` as fit the buffer."""
    sums = len(graph.weights) > 0
    tally, pruner, out = new_tally(active, sums), new_pruner(kept, rules), new_pairs(len(wanted), active, sums)
    found, holders, reached = new_found(active), new_holders(active if sample else 0), np.empty(active + 1, np.uint32)
    customers, last_customer = np.zeros(active, np.int32), np.zeros(active, np.int32)
    starts, users = np.zeros(len(wanted) + 1, np.int64), np.empty(len(out.items), np.int32)
    row = end = 0
    while row < len(wanted) and end + active <= len(out.items):
        a = wanted[row]
        own = graph.users[graph.user_starts[a] : graph.user_starts[a + 1]]
        count = customer = 0
        for place, group in enumerate(own):
            far, near = own[min(place + 2 * AHEAD, len(own) - 1)], own[min(place + AHEAD, len(own) - 1)]
            prefetch(groups.starts, far)
            prefetch(groups.keys, far)
            prefetch(groups.items, groups.starts[near])
            customer += place == 0 or groups.keys[group] != groups.keys[own[place - 1]]
            for cell in range(find(groups, group, a, found)):
                b = np.uint32(found.items[np.uint64(cell)])
                reached[np.uint64(count)] = b  # it stays only if b is new
                count += tally.co[b] == 0
                tally.co[b] += 1
                customers[b] += last_customer[b] != customer
                last_customer[b] = customer
                if sums:
                    tally.walk[b] += graph.weights[group] * found.weights[np.uint64(cell)]
        if sample:
            add_swing(groups, own[:sample], a, found, holders, tally.walk)
        for b in reached[:count]:
            if customers[b] >= min_users:
                tally.touched[b // LINE] = 1
            else:
                tally.co[b] = 0
                if sums:
                    tally.walk[b] = 0.0
        end = harvest(tally, a, rules, kept, pruner, out, end)
        for cell in range(starts[row], end):
            users[cell] = customers[out.items[cell]]
        for b in reached[:count]:
            customers[b] = last_customer[b] = 0
        row += 1
        starts[row] = end
    return starts[: row + 1], out.items[:end], out.co[:end], users[:end], out.walk[: end * sums]
