"""Pruning one item's dense row of counts down to the pairs that could be among its best."""

from typing import Any, NamedTuple

import numpy as np

from covisit_spark.kernels.core.bits import above_64, lowest_bit
from covisit_spark.kernels.core.jit import Array, allocator, helper
from covisit_spark.kernels.core.rules import Rules, may_follow
from covisit_spark.kernels.core.top import TopK, clear, new_top, offer
from covisit_spark.kernels.counting.threshold import Threshold, admit, admit_walk, new_threshold, reset_threshold

LINE = 64  # cells that are compared at once
PAGE = 64 * LINE  # cells whose lines are tested at once
BUFFER = 1 << 22  # pairs per call of a kernel


class CountRow(NamedTuple):
    """One item's counts, with a cell for every other item."""

    co: Array
    sums: Array  # the sum that a measure or a decay needs beside co; else empty
    sum_bits: Array  # the same cells as integers: positive floats order as their bits do
    touched: Array  # one flag per line, so that a sparse row does not cost a scan of the catalogue


class Pruner(NamedTuple):
    """Keeps track of a row's best counts so far: in heaps under caps, and otherwise in the cheaper histograms."""

    by_co: TopK
    by_sum: TopK
    co_threshold: Threshold
    sum_threshold: Threshold


class Pairs(NamedTuple):
    """The pairs that were kept, one row after another."""

    items: Array
    co: Array
    sums: Array


@allocator
def new_count_row(active: int, has_sums: bool) -> CountRow:
    """A row of zeros for `active` items, rounded up to whole pages."""
    size = (active // PAGE + 1) * PAGE
    co = aligned(np.zeros(size + 16, np.int32), size)
    sums = np.zeros(size if has_sums else 0, np.float64)
    return CountRow(co, sums, sums.view(np.int64), np.zeros(size // LINE, np.int8))


@allocator
def new_pruner(kept: int, rules: Rules) -> Pruner:
    return Pruner(new_top(kept, rules), new_top(kept, rules), new_threshold(), new_threshold())


@allocator
def new_pairs(rows: int, active: int, has_sums: bool) -> Pairs:
    """Space for BUFFER pairs, and then one more whole row."""
    capacity = min(BUFFER, rows * active) + active
    sums = np.empty(capacity if has_sums else 0, np.float64)
    return Pairs(np.empty(capacity, np.int32), np.empty(capacity, np.int32), sums)


@allocator
def aligned(cells: Array, size: int) -> Array:
    """Skip to the start of a cache line, so that no vector straddles two."""
    skip = -np.int64(cells.ctypes.data) % 64 // cells.itemsize
    return cells[skip : skip + size]


@helper
def _zero(cells: Array, first: int, size: int) -> None:
    for i in range(size):
        cells[np.uint64(first + i)] = 0


@helper
def prune(counts: CountRow, a: int, rules: Rules, kept: int, pruner: Pruner, out: Pairs, end: int) -> int:
    """Move the pairs that could rank from `counts` to out[end:], and zero `counts`. Returns where they end.

    Every measure rises with co (or the other sum) and falls with L(b), and items come in ascending L. So b can be
    among the best `kept` only if it is among the best `kept` by that count of the candidates up to it. With `kept` 0,
    every pair stays.
    """
    has_sums = len(counts.sums) > 0
    has_caps = len(rules.caps.at_most) > 0
    clear(pruner.by_co, kept if has_caps else 0)
    clear(pruner.by_sum, kept if has_caps and has_sums else 0)
    reset_threshold(pruner.co_threshold)
    reset_threshold(pruner.sum_threshold)
    co_floor = sum_floor = 0
    for page in range(0, len(counts.co), PAGE):
        lines = above_64(counts.touched, page // LINE, 0)  # a bit for each line that has a count
        _zero(counts.touched, page // LINE, PAGE // LINE)
        while lines:
            first = page + lowest_bit(lines) * LINE
            lines &= lines - 1  # clears the lowest bit
            cells = above_64(counts.co, first, co_floor)  # a bit for each cell that beats the floor
            if has_sums:
                cells |= above_64(counts.sum_bits, first, sum_floor)
            while cells:
                b: Any = np.uint32(first + lowest_bit(cells))
                cells &= cells - 1
                co: Any = np.int64(counts.co[b])
                if b == a or (kept and (co < rules.min_co_count or not may_follow(rules, a, b))):
                    continue
                keep = co > co_floor or (has_sums and counts.sum_bits[b] > sum_floor)
                if kept and has_caps:
                    keep = offer(pruner.by_co, co, b)
                    keep |= has_sums and offer(pruner.by_sum, counts.sum_bits[b], b)
                    co_floor = max(pruner.by_co.keys[1], 0)
                    sum_floor = max(pruner.by_sum.keys[1], 0)
                elif kept:
                    co_floor = admit(pruner.co_threshold, co, kept)
                    if has_sums:
                        sum_floor = admit_walk(pruner.sum_threshold, counts.sum_bits[b], kept)
                out.items[np.uint64(end)] = b
                out.co[np.uint64(end)] = co
                if has_sums:
                    out.sums[np.uint64(end)] = counts.sums[b]
                end += keep  # otherwise the next pair overwrites this one
            _zero(counts.co, first, LINE)
            if has_sums:
                _zero(counts.sums, first, LINE)
    return end
