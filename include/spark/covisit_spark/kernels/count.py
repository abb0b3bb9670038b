"""co(a,b) without a join: add the histories of a's users into one dense row, and keep what could rank."""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.bits import above_16, above_64, lowest_bit
from covisit_spark.kernels.items import Items
from covisit_spark.kernels.jit import Array, helper, jit
from covisit_spark.kernels.rows import Rows
from covisit_spark.kernels.rules import Rules, may_follow, rules_of
from covisit_spark.kernels.top import clear, new_top, offer
from covisit_spark.method import Method

LINE = 16  # cells that are compared at once: one cache line of counts
PAGE = 64 * LINE  # cells whose lines are tested at once
BUFFER = 1 << 22  # pairs per call of the kernel


class Graph(NamedTuple):
    """The pairs, from both sides."""

    starts: Array
    items: Array
    user_starts: Array
    users: Array
    weights: Array  # what each user adds to the walk; empty for other measures


class Tally(NamedTuple):
    """One item's row of counts."""

    co: Array
    walk: Array
    touched: Array  # one flag per line, so that a sparse row does not cost a scan of the catalogue


class Counter:
    """Counts for any items whose users' whole histories are all given. Threads may share one."""

    def __init__(self, histories: Rows, items: Items, method: Method) -> None:
        self._rules = rules_of(items, method)
        self._active = items.active
        self._kept = min(method.kept or 0, self._active)
        self._walks = method.measure == "walk"
        order, weights = np.arange(histories.count), np.empty(0)
        if self._walks:
            # Users of one length weigh the same, so in this order the sum does not depend on the order of the rows.
            order = np.argsort(histories.lengths)
            weights = np.maximum(histories.lengths, 1.0) ** -method.walk.damping
        user_starts, users = _transpose(histories.starts, histories.items, order, len(items.users))
        self._graph = Graph(histories.starts, histories.items, user_starts, users, weights)

    def count(self, wanted: Array) -> Rows:
        """A row per wanted item: `items` ascending, `co` and, for the walk, `walk`."""
        wanted = np.asarray(wanted, np.int32)
        parts: list[Rows] = []
        while len(wanted) or not parts:
            starts, items, co, walk = _count(self._graph, wanted, self._rules, self._active, self._kept)
            parts.append(Rows(starts, {"items": items, "co": co} | ({"walk": walk} if self._walks else {})))
            wanted = wanted[parts[-1].count :]
        return Rows.concat(parts)


def count(histories: Rows, wanted: Array, items: Items, method: Method) -> Rows:
    return Counter(histories, items, method).count(wanted)


@jit
def _transpose(starts: Array, items: Array, order: Array, size: int) -> tuple[Array, Array]:
    ends = np.zeros(size + 2, np.int64)
    for b in items:
        ends[b + 2] += 1
    for b in range(size):
        ends[b + 2] += ends[b + 1]
    users = np.empty(len(items), np.int32)
    for u in order:
        for b in items[starts[u] : starts[u + 1]]:
            users[ends[b + 1]] = u
            ends[b + 1] += 1
    return ends[:-1], users


@helper
def _add_users(graph: Graph, a: int, tally: Tally) -> None:
    co, walk, touched = tally
    users = graph.users[graph.user_starts[a] : graph.user_starts[a + 1]]
    work = 0
    for u in users:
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


@helper
def _wipe(cells: Array, first: int, size: int) -> None:
    for i in range(size):
        cells[np.uint64(first + i)] = 0


@jit
def _count(graph: Graph, wanted: Array, rules: Rules, active: int, kept: int) -> tuple[Array, Array, Array, Array]:
    """Count for as many of `wanted` as fit the buffer. With `kept` 0, every pair stays.

    Every measure rises with co (or the walk's sum) and falls with L(b), and items come in ascending L. So b can be
    among the best `kept` only if it is among the best `kept` by that count of the candidates up to it.
    """
    walks = len(graph.weights) > 0
    size, room = (active // PAGE + 1) * PAGE, min(BUFFER, len(wanted) * active) + active
    tally = Tally(np.zeros(size, np.int32), np.zeros(size * walks, np.float64), np.zeros(size // LINE, np.int8))
    walk_keys = tally.walk.view(np.int64)  # positive floats order as their bits do
    by_co, by_walk = new_top(kept, rules), new_top(kept, rules)
    starts = np.zeros(len(wanted) + 1, np.int64)
    items, co, walk = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room * walks, np.float64)
    row = end = 0
    while row < len(wanted) and end + active <= room:
        a = wanted[row]
        _add_users(graph, a, tally)
        clear(by_co, kept)
        clear(by_walk, kept * walks)
        co_floor = walk_floor = 0
        for page in range(0, size, PAGE):
            lines = above_64(tally.touched, page // LINE, 0)
            _wipe(tally.touched, page // LINE, PAGE // LINE)
            while lines:
                first = page + lowest_bit(lines) * LINE
                lines &= lines - 1
                cells = above_16(tally.co, first, co_floor)
                if walks:
                    cells |= above_16(walk_keys, first, walk_floor)
                while cells:
                    b = first + lowest_bit(cells)
                    cells &= cells - 1
                    keep = b != a
                    if keep and kept:
                        if tally.co[b] < rules.min_co_count or not may_follow(rules, a, b):
                            continue
                        keep = offer(by_co, tally.co[b], rules.cap[b])
                        co_floor = max(by_co.keys[1], 0)
                        if walks:
                            keep |= offer(by_walk, walk_keys[b], rules.cap[b])
                            walk_floor = max(by_walk.keys[1], 0)
                    if keep:
                        items[end], co[end] = b, tally.co[b]
                        if walks:
                            walk[end] = tally.walk[b]
                        end += 1
                _wipe(tally.co, first, LINE)
                if walks:
                    _wipe(tally.walk, first, LINE)
        row += 1
        starts[row] = end
    return starts[: row + 1], items[:end], co[:end], walk[: end * walks]
