"""co(a,b) without a join: add the histories of a's users into one dense row, and keep what could rank."""

from typing import Any, NamedTuple

import numpy as np

from covisit_spark.kernels.bar import admit, admit_walk, lower, new_bar
from covisit_spark.kernels.bits import above_64, lowest_bit
from covisit_spark.kernels.items import Items
from covisit_spark.kernels.jit import Array, allocator, helper, jit
from covisit_spark.kernels.rows import Rows
from covisit_spark.kernels.rules import Rules, may_follow, rules_of
from covisit_spark.kernels.top import clear, new_top, offer
from covisit_spark.method import Method

LINE = 64  # cells that are compared at once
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
    """Counts for any items whose users' whole histories are all given. Threads may share one.

    With `owned` it counts for those items alone, and its memory grows with their pairs and not with all that are given.
    """

    def __init__(self, histories: Rows, items: Items, method: Method, owned: Array | None = None) -> None:
        self._rules = rules_of(items, method)
        self._active = items.active
        self._kept = min(method.kept or 0, self._active)
        self._walks = method.measure == "walk"
        order, weights = np.arange(histories.count), np.empty(0)
        if self._walks:
            # Users of one length weigh the same, so in this order the sum does not depend on the order of the rows.
            order = np.argsort(histories.lengths)
            weights = np.maximum(histories.lengths, 1.0) ** -method.walk.damping
        is_owned = np.zeros(len(items.users), np.bool_)
        is_owned[slice(None) if owned is None else owned] = True
        user_starts, users = _transpose(histories.starts, histories.items, order, is_owned)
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
def _transpose(starts: Array, items: Array, order: Array, is_owned: Array) -> tuple[Array, Array]:
    ends = np.zeros(len(is_owned) + 2, np.int64)
    for b in items:
        ends[b + 2] += is_owned[b]
    for b in range(len(is_owned)):
        ends[b + 2] += ends[b + 1]
    users = np.empty(ends[-1], np.int32)
    for u in order:
        for b in items[starts[u] : starts[u + 1]]:
            if is_owned[b]:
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


@allocator
def _aligned(cells: Array, size: int) -> Array:
    """Skip to the start of a cache line, so that no vector straddles two."""
    skip = -np.int64(cells.ctypes.data) % 64 // cells.itemsize
    return cells[skip : skip + size]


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
    tally = Tally(
        _aligned(np.zeros(size + 16, np.int32), size),
        np.zeros(size * walks, np.float64),
        np.zeros(size // LINE, np.int8),
    )
    walk_keys = tally.walk.view(np.int64)  # positive floats order as their bits do
    capped = rules.at_most > 0  # a cap needs the best ones themselves; otherwise their level is enough
    by_co, by_walk, co_bar, walk_bar = new_top(kept, rules), new_top(kept, rules), new_bar(), new_bar()
    starts = np.zeros(len(wanted) + 1, np.int64)
    items, co, walk = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room * walks, np.float64)
    row = end = 0
    while row < len(wanted) and end + active <= room:
        a = wanted[row]
        _add_users(graph, a, tally)
        clear(by_co, kept * capped)
        clear(by_walk, kept * capped * walks)
        lower(co_bar)
        lower(walk_bar)
        co_floor = walk_floor = 0
        for page in range(0, size, PAGE):
            lines = above_64(tally.touched, page // LINE, 0)
            _wipe(tally.touched, page // LINE, PAGE // LINE)
            while lines:
                first = page + lowest_bit(lines) * LINE
                lines &= lines - 1
                cells = above_64(tally.co, first, co_floor)
                if walks:
                    cells |= above_64(walk_keys, first, walk_floor)
                while cells:
                    b: Any = np.uint32(first + lowest_bit(cells))
                    cells &= cells - 1
                    shared = tally.co[b]
                    if b == a or (kept and (shared < rules.min_co_count or not may_follow(rules, a, b))):
                        continue
                    keep = shared > co_floor or (walks and walk_keys[b] > walk_floor)
                    if kept and capped:
                        keep = offer(by_co, shared, rules.cap[b]) | (
                            walks and offer(by_walk, walk_keys[b], rules.cap[b])
                        )
                        co_floor, walk_floor = max(by_co.keys[1], 0), max(by_walk.keys[1], 0)
                    elif kept:
                        co_floor = admit(co_bar, shared, kept)
                        if walks:
                            walk_floor = admit_walk(walk_bar, walk_keys[b], kept)
                    items[np.uint64(end)], co[np.uint64(end)] = b, shared
                    if walks:
                        walk[np.uint64(end)] = tally.walk[b]
                    end += keep
                _wipe(tally.co, first, LINE)
                if walks:
                    _wipe(tally.walk, first, LINE)
        row += 1
        starts[row] = end
    return starts[: row + 1], items[:end], co[:end], walk[: end * walks]
