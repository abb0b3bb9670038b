"""co(a,b) without a join: add the histories of a's users into one dense row, and keep what could rank."""

from typing import Any, NamedTuple

import numpy as np

from covisit_spark.kernels.core.bits import above_64, lowest_bit, prefetch
from covisit_spark.kernels.core.items import Items
from covisit_spark.kernels.core.jit import Array, allocator, helper, jit
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import Rules, may_follow, rules_of
from covisit_spark.kernels.core.top import Top, clear, new_top, offer
from covisit_spark.kernels.counting.threshold import Threshold, admit, admit_walk, lower, new_threshold
from covisit_spark.settings.method import Method

LINE = 64  # cells that are compared at once
PAGE = 64 * LINE  # cells whose lines are tested at once
BUFFER = 1 << 22  # pairs per call of the kernel
FEW = 1 << 16  # items whose numbers fit 16 bits
AHEAD = 4  # users whose histories are on their way from memory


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
    walk_keys: Array  # the same cells as integers: positive floats order as their bits do
    touched: Array  # one flag per line, so that a sparse row does not cost a scan of the catalogue


class Pruner(NamedTuple):
    """Which of a row's pairs could rank. A cap needs the best ones themselves; otherwise their level is enough."""

    by_co: Top
    by_walk: Top
    co_threshold: Threshold
    walk_threshold: Threshold


class Pairs(NamedTuple):
    items: Array
    co: Array
    walk: Array


class Counter:
    """Counts for any items whose users' whole histories are all given. Threads may share one.

    With `owned` it counts for those items alone, and its memory grows with their pairs and not with all that are given.
    """

    def __init__(self, histories: Rows, items: Items, method: Method, owned: Array | None = None) -> None:
        self._rules = rules_of(items, method)
        self._active = items.active
        self._kept = min(method.kept or 0, self._active)
        self._walks = "walk" in method.evidence
        order, weights = np.arange(histories.count), np.empty(0)
        if self._walks:
            # Users of one length weigh the same, so in this order the sum does not depend on the order of the rows.
            order = np.argsort(histories.lengths)
            weights = np.maximum(histories.lengths, 1.0) ** -method.walk.damping
        is_owned = np.zeros(len(items.users), np.bool_)
        is_owned[slice(None) if owned is None else owned] = True
        histories = compact(histories, items.active)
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


def compact(histories: Rows, active: int) -> Rows:
    """Item numbers in 16 bits where they fit, since counting mostly waits for histories to come from memory."""
    return histories.with_columns(items=histories.items.astype(np.uint16 if active <= FEW else np.int32, copy=False))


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
    co, walk, _, touched = tally
    work, last = 0, graph.user_starts[a + 1] - 1
    for place in range(graph.user_starts[a], last + 1):
        prefetch(graph.starts, graph.users[np.uint64(min(place + 2 * AHEAD, last))])
        coming = np.uint32(graph.users[np.uint64(min(place + AHEAD, last))])
        for cell in range(graph.starts[coming], graph.starts[coming + 1], 64 // graph.items.itemsize):
            prefetch(graph.items, cell)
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


@allocator
def _aligned(cells: Array, size: int) -> Array:
    """Skip to the start of a cache line, so that no vector straddles two."""
    skip = -np.int64(cells.ctypes.data) % 64 // cells.itemsize
    return cells[skip : skip + size]


@helper
def _wipe(cells: Array, first: int, size: int) -> None:
    for i in range(size):
        cells[np.uint64(first + i)] = 0


@helper
def _harvest(tally: Tally, a: int, rules: Rules, kept: int, pruner: Pruner, out: Pairs, end: int) -> int:
    """Move the pairs that could rank from the tally to out[end:], and zero it. Returns where they end.

    Every measure rises with co (or the walk's sum) and falls with L(b), and items come in ascending L. So b can be
    among the best `kept` only if it is among the best `kept` by that count of the candidates up to it.
    """
    walks, capped = len(tally.walk) > 0, rules.at_most > 0
    clear(pruner.by_co, kept * capped)
    clear(pruner.by_walk, kept * capped * walks)
    lower(pruner.co_threshold)
    lower(pruner.walk_threshold)
    co_floor = walk_floor = 0
    for page in range(0, len(tally.co), PAGE):
        lines = above_64(tally.touched, page // LINE, 0)
        _wipe(tally.touched, page // LINE, PAGE // LINE)
        while lines:
            first = page + lowest_bit(lines) * LINE
            lines &= lines - 1
            cells = above_64(tally.co, first, co_floor)
            if walks:
                cells |= above_64(tally.walk_keys, first, walk_floor)
            while cells:
                b: Any = np.uint32(first + lowest_bit(cells))
                cells &= cells - 1
                shared: Any = np.int64(tally.co[b])
                if b == a or (kept and (shared < rules.min_co_count or not may_follow(rules, a, b))):
                    continue
                keep = shared > co_floor or (walks and tally.walk_keys[b] > walk_floor)
                if kept and capped:
                    keep = offer(pruner.by_co, shared, rules.cap[b])
                    keep |= walks and offer(pruner.by_walk, tally.walk_keys[b], rules.cap[b])
                    co_floor, walk_floor = max(pruner.by_co.keys[1], 0), max(pruner.by_walk.keys[1], 0)
                elif kept:
                    co_floor = admit(pruner.co_threshold, shared, kept)
                    if walks:
                        walk_floor = admit_walk(pruner.walk_threshold, tally.walk_keys[b], kept)
                out.items[np.uint64(end)], out.co[np.uint64(end)] = b, shared
                if walks:
                    out.walk[np.uint64(end)] = tally.walk[b]
                end += keep
            _wipe(tally.co, first, LINE)
            if walks:
                _wipe(tally.walk, first, LINE)
    return end


@jit
def _count(graph: Graph, wanted: Array, rules: Rules, active: int, kept: int) -> tuple[Array, Array, Array, Array]:
    """Count for as many of `wanted` as fit the buffer. With `kept` 0, every pair stays."""
    walks = len(graph.weights) > 0
    size, room = (active // PAGE + 1) * PAGE, min(BUFFER, len(wanted) * active) + active
    walk, touched = np.zeros(size * walks, np.float64), np.zeros(size // LINE, np.int8)
    wide = Tally(_aligned(np.zeros(size + 16, np.int32), size), walk, walk.view(np.int64), touched)
    # Most items have so few users that each count fits a byte, and then the row takes a quarter of the cache.
    narrow = Tally(_aligned(np.zeros(size + 64, np.uint8), size), walk, walk.view(np.int64), touched)
    pruner = Pruner(new_top(kept, rules), new_top(kept, rules), new_threshold(), new_threshold())
    out = Pairs(np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room * walks, np.float64))
    starts = np.zeros(len(wanted) + 1, np.int64)
    row = end = 0
    while row < len(wanted) and end + active <= room:
        a = wanted[row]
        if graph.user_starts[a + 1] - graph.user_starts[a] < 256:
            _add_users(graph, a, narrow)
            end = _harvest(narrow, a, rules, kept, pruner, out, end)
        else:
            _add_users(graph, a, wide)
            end = _harvest(wide, a, rules, kept, pruner, out, end)
        row += 1
        starts[row] = end
    return starts[: row + 1], out.items[:end], out.co[:end], out.walk[: end * walks]
