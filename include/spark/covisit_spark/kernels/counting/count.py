"""co(a,b) without a join: add the histories of a's users into one dense row, and keep what could rank."""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.bits import prefetch, prefetch_run
from covisit_spark.kernels.core.items import Items
from covisit_spark.kernels.core.jit import Array, helper, jit
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import Rules, rules_of
from covisit_spark.kernels.counting.groups import FIRST_FROM, plays
from covisit_spark.kernels.counting.harvest import LINE, Tally, aligned, harvest, new_pairs, new_pruner, new_tally
from covisit_spark.settings.method import Method

FEW = 1 << 16  # items whose numbers fit 16 bits
AHEAD = 4  # users whose histories are on their way from memory


class Graph(NamedTuple):
    """The pairs, from both sides."""

    starts: Array
    items: Array
    user_starts: Array
    users: Array
    weights: Array  # what each user adds to the walk; empty for other measures


class Counter:
    """Counts for any items whose users' whole histories are all given. Threads may share one.

    With `owned` it counts for those items alone, and its memory grows with their pairs and not with all that are given.
    """

    def __init__(self, histories: Rows, items: Items, method: Method, owned: Array | None = None) -> None:
        self._rules = rules_of(items, method)
        self._active = items.active
        self._kept = min(method.kept or 0, self._active)
        self._method = method
        order, weights, histories = self._arranged(histories)
        is_owned = np.zeros(len(items.users), np.bool_)
        is_owned[slice(None) if owned is None else owned] = True
        roles = histories.columns.get("roles", np.empty(0, np.int8))
        user_starts, users = _transpose(histories.starts, histories.items, roles, order, is_owned)
        self._graph = Graph(histories.starts, histories.items, user_starts, users, weights)

    def count(self, wanted: Array) -> Rows:
        """A row per wanted item: `items` ascending, `co` and any sum that the measure needs."""
        wanted = np.asarray(wanted, np.int32)
        parts: list[Rows] = []
        while len(wanted) or not parts:
            parts.append(self._some(wanted))
            wanted = wanted[parts[-1].count :]
        return Rows.concat(parts)

    def holders(self, wanted: Array) -> Rows:
        """The `rows` of the histories that count for each wanted item."""
        return Rows(self._graph.user_starts, {"rows": self._graph.users}).take(wanted)

    def _arranged(self, histories: Rows) -> tuple[Array, Array, Rows]:
        """The order in which histories are added, their weights, and the form that the kernel takes."""
        order, weights = np.arange(histories.count), np.empty(0)
        if "walk" in self._method.evidence:
            # Users of one length weigh the same, so in this order the sum does not depend on the order of the rows.
            order, weights = np.argsort(histories.lengths), damped(histories.lengths, self._method)
        return order, weights, compact(histories.select("items"), self._active)

    def _some(self, wanted: Array) -> Rows:
        starts, items, co, walk = _count(self._graph, wanted, self._rules, self._active, self._kept)
        return Rows(starts, {"items": items, "co": co} | ({"walk": walk} if "walk" in self._method.evidence else {}))


def damped(lengths: Array, method: Method) -> Array:
    """What each user adds to the walk."""
    return np.asarray(np.maximum(lengths, 1.0) ** -method.walk.damping)


def compact(histories: Rows, active: int) -> Rows:
    """Item numbers in 16 bits where they fit, since counting mostly waits for histories to come from memory."""
    return histories.with_columns(items=histories.items.astype(np.uint16 if active <= FEW else np.int32, copy=False))


def count(histories: Rows, wanted: Array, items: Items, method: Method) -> Rows:
    return Counter(histories, items, method).count(wanted)


@jit
def _transpose(starts: Array, items: Array, roles: Array, order: Array, is_owned: Array) -> tuple[Array, Array]:
    ends = np.zeros(len(is_owned) + 2, np.int64)
    for cell, b in enumerate(items):
        ends[b + 2] += is_owned[b] and plays(roles, cell, FIRST_FROM)
    for b in range(len(is_owned)):
        ends[b + 2] += ends[b + 1]
    users = np.empty(ends[-1], np.int32)
    for u in order:
        for cell in range(starts[u], starts[u + 1]):
            b = items[np.uint64(cell)]
            if is_owned[b] and plays(roles, cell, FIRST_FROM):
                users[ends[b + 1]] = u
                ends[b + 1] += 1
    return ends[:-1], users


@helper
def _add_users(graph: Graph, a: int, tally: Tally) -> None:
    co, walk, _, touched = tally
    work, last = 0, graph.user_starts[a + 1] - 1
    for place in range(graph.user_starts[a], last + 1):
        prefetch(graph.starts, graph.users[np.uint64(min(place + 2 * AHEAD, last))])
        coming = np.uint32(graph.users[np.uint64(min(place + AHEAD, last))])
        prefetch_run(graph.items, graph.starts[coming], graph.starts[coming + 1])
        u = np.uint32(graph.users[np.uint64(place)])
        history = graph.items[graph.starts[u] : graph.starts[u + 1]]
        work += len(history)
        if work < len(touched):
            for i in range(len(history)):
                touched[np.uint32(history[i]) // np.uint32(LINE)] = 1
        if len(walk):
            weight = graph.weights[u]
            for i in range(len(history)):
                co[np.uint32(history[i])] += 1
                walk[np.uint32(history[i])] += weight
        else:
            for i in range(len(history)):
                co[np.uint32(history[i])] += 1
    if work >= len(touched):
        for line in range(len(touched)):
            touched[line] = 1


@jit
def _count(graph: Graph, wanted: Array, rules: Rules, active: int, kept: int) -> tuple[Array, Array, Array, Array]:
    """Count for as many of `wanted` as fit the buffer. With `kept` 0, every pair stays."""
    walks = len(graph.weights) > 0
    wide, pruner, out = new_tally(active, walks), new_pruner(kept, rules), new_pairs(len(wanted), active, walks)
    # Most items have so few users that each count fits a byte, and then the row takes a quarter of the cache.
    narrow = Tally(
        aligned(np.zeros(len(wide.co) + 64, np.uint8), len(wide.co)), wide.walk, wide.walk_keys, wide.touched
    )
    starts = np.zeros(len(wanted) + 1, np.int64)
    row = end = 0
    while row < len(wanted) and end + active <= len(out.items):
        a = wanted[row]
        if graph.user_starts[a + 1] - graph.user_starts[a] < 256:
            _add_users(graph, a, narrow)
            end = harvest(narrow, a, rules, kept, pruner, out, end)
        else:
            _add_users(graph, a, wide)
            end = harvest(wide, a, rules, kept, pruner, out, end)
        row += 1
        starts[row] = end
    return starts[: row + 1], out.items[:end], out.co[:end], out.walk[: end * walks]
