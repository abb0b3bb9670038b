"""co(a,b) without a join: add the histories of a's users into one dense row, and keep what could rank."""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.bits import prefetch, prefetch_run
from covisit_spark.kernels.core.items import Items
from covisit_spark.kernels.core.jit import Array, helper, jit
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import Rules, rules_of
from covisit_spark.kernels.counting.groups import FIRST_FROM, has_role
from covisit_spark.kernels.counting.prune import LINE, CountRow, aligned, new_count_row, new_pairs, new_pruner, prune
from covisit_spark.settings.method import Method

MAX_16_BIT_ITEMS = 1 << 16  # items whose numbers fit 16 bits
PREFETCH_DISTANCE = 4  # users whose histories are on their way from memory


class Graph(NamedTuple):
    """Which user has which item, from both sides."""

    # Each user's items.
    starts: Array
    items: Array
    # Each item's users.
    user_starts: Array
    users: Array
    weights: Array  # what each user adds to the walk; empty for other measures


class Counter:
    """Counts the pairs of items. It needs the whole history of every user of those items. Threads may share one.

    With `owned` it counts for those items alone. Its memory then grows with their pairs only.
    """

    def __init__(self, histories: Rows, items: Items, method: Method, owned: Array | None = None) -> None:
        self._rules = rules_of(items, method)
        self._active = items.active
        self._kept = min(method.kept or 0, self._active)
        self._method = method
        order, weights, histories = self._arranged(histories)
        is_owned = np.zeros(len(items.users), np.bool_)
        if owned is None:
            is_owned[:] = True
        else:
            is_owned[owned] = True
        roles = histories.columns.get("roles", np.empty(0, np.int8))
        user_starts, users = _transpose(histories.starts, histories.items, roles, order, is_owned)
        self._graph = Graph(histories.starts, histories.items, user_starts, users, weights)

    def count(self, wanted: Array) -> Rows:
        """A row per wanted item: `items` ascending, `co` and any sum that the measure needs."""
        wanted = np.asarray(wanted, np.int32)
        parts: list[Rows] = []
        while len(wanted) or not parts:
            batch = self._count_batch(wanted)
            parts.append(batch)
            wanted = wanted[batch.count :]
        return Rows.concat(parts)

    def holders(self, wanted: Array) -> Rows:
        """The `rows` of the histories that count for each wanted item."""
        return Rows(self._graph.user_starts, {"rows": self._graph.users}).take(wanted)

    def _arranged(self, histories: Rows) -> tuple[Array, Array, Rows]:
        """The order in which histories are added, their weights, and the form that the kernel takes."""
        order = np.arange(histories.count)
        weights = np.empty(0)
        if "walk" in self._method.evidence:
            # Users of one length weigh the same, so in this order the sum does not depend on the order of the rows.
            order = np.argsort(histories.lengths)
            weights = walk_weights(histories.lengths, self._method)
        return order, weights, compact(histories.select("items"), self._active)

    def _count_batch(self, wanted: Array) -> Rows:
        """Count for as many of the wanted items as fit the buffer, from the first on."""
        starts, items, co, walk = _count(self._graph, wanted, self._rules, self._active, self._kept)
        pairs = Rows(starts, {"items": items, "co": co})
        return pairs.with_columns(walk=walk) if "walk" in self._method.evidence else pairs


def walk_weights(lengths: Array, method: Method) -> Array:
    """What each user adds to the walk."""
    return np.asarray(np.maximum(lengths, 1.0) ** -method.walk.damping)


def compact(histories: Rows, active: int) -> Rows:
    """Item numbers in 16 bits where they fit, since counting mostly waits for histories to come from memory."""
    return histories.with_columns(
        items=histories.items.astype(np.uint16 if active <= MAX_16_BIT_ITEMS else np.int32, copy=False)
    )


def count(histories: Rows, wanted: Array, items: Items, method: Method) -> Rows:
    """Count the pairs of the wanted items once, as `Counter.count` does."""
    return Counter(histories, items, method).count(wanted)


@jit
def _transpose(starts: Array, items: Array, roles: Array, order: Array, is_owned: Array) -> tuple[Array, Array]:
    """From each user's items to each owned item's users, who come in the given `order`. Returns starts and users."""
    ends = np.zeros(len(is_owned) + 2, np.int64)  # a counting sort, as in `arrange._bucket`
    for cell, b in enumerate(items):
        ends[b + 2] += is_owned[b] and has_role(roles, cell, FIRST_FROM)
    for b in range(len(is_owned)):
        ends[b + 2] += ends[b + 1]
    users = np.empty(ends[-1], np.int32)
    for u in order:
        for cell in range(starts[u], starts[u + 1]):
            b = items[np.uint64(cell)]
            if is_owned[b] and has_role(roles, cell, FIRST_FROM):
                users[ends[b + 1]] = u
                ends[b + 1] += 1
    return ends[:-1], users


@helper
def _add_users(graph: Graph, a: int, counts: CountRow) -> None:
    """Add the history of each of a's users to the row of counts."""
    co, sums, _, touched = counts
    added = 0
    last = graph.user_starts[a + 1] - 1
    for place in range(graph.user_starts[a], last + 1):
        prefetch(graph.starts, graph.users[np.uint64(min(place + 2 * PREFETCH_DISTANCE, last))])
        coming = np.uint32(graph.users[np.uint64(min(place + PREFETCH_DISTANCE, last))])
        prefetch_run(graph.items, graph.starts[coming], graph.starts[coming + 1])

        user = np.uint32(graph.users[np.uint64(place)])
        history = graph.items[graph.starts[user] : graph.starts[user + 1]]
        added += len(history)
        if added < len(touched):  # beyond that, it is cheaper to flag every line at the end
            for i in range(len(history)):
                touched[np.uint32(history[i]) // np.uint32(LINE)] = 1
        if len(sums):
            weight = graph.weights[user]
            for i in range(len(history)):
                co[np.uint32(history[i])] += 1
                sums[np.uint32(history[i])] += weight
        else:
            for i in range(len(history)):
                co[np.uint32(history[i])] += 1
    if added >= len(touched):
        for line in range(len(touched)):
            touched[line] = 1


@jit
def _count(graph: Graph, wanted: Array, rules: Rules, active: int, kept: int) -> tuple[Array, Array, Array, Array]:
    """Count for as many of `wanted` as fit the buffer. With `kept` 0, every pair stays."""
    has_sums = len(graph.weights) > 0
    wide = new_count_row(active, has_sums)
    pruner = new_pruner(kept, rules)
    out = new_pairs(len(wanted), active, has_sums)
    # Most items have so few users that each count fits a byte, and then the row takes a quarter of the cache.
    co_bytes = aligned(np.zeros(len(wide.co) + 64, np.uint8), len(wide.co))
    narrow = CountRow(co_bytes, wide.sums, wide.sum_bits, wide.touched)
    starts = np.zeros(len(wanted) + 1, np.int64)
    row = end = 0
    while row < len(wanted) and end + active <= len(out.items):
        a = wanted[row]
        if graph.user_starts[a + 1] - graph.user_starts[a] < 256:
            _add_users(graph, a, narrow)
            end = prune(narrow, a, rules, kept, pruner, out, end)
        else:
            _add_users(graph, a, wide)
            end = prune(wide, a, rules, kept, pruner, out, end)
        row += 1
        starts[row] = end
    return starts[: row + 1], out.items[:end], out.co[:end], out.sums[:end]
