"""The lists that a kernel writes, one basket after another."""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.caps import fits, is_spent, tally
from covisit_spark.kernels.core.items import NULL
from covisit_spark.kernels.core.jit import Array, allocator, helper
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import Baskets, Rules
from covisit_spark.kernels.core.top import (
    PINNED,
    Top,
    clear,
    drain,
    drop_least,
    heapify,
    key_of,
    new_top,
    offer,
    tie_of,
)


class Lists(NamedTuple):
    starts: Array
    items: Array


class Writer(NamedTuple):
    starts: Array
    items: Array
    scores: Array
    top: Top
    barred: Array  # per item: 1 + the last row that may not list it (again)
    offers: Array  # per item: the score it was last offered with
    length: int
    # Under several caps, all that may be among the best: how many in the first cell, and then their keys, negated.
    waiting: Array
    waiting_items: Array
    eligible: Array  # a list that is made now may narrow these after the neighbours and the index were built
    # Values × caps: the score under which the cap turns an item away, and the list that this is known for.
    cutoffs: Array
    cutoff_lists: Array
    current: Array  # one cell: how many lists have been begun


def lists_of(rows: Rows) -> Lists:
    return Lists(rows.starts, rows.items)


def rows_of(written: tuple[Array, Array, Array]) -> Rows:
    starts, items, scores = written
    return Rows(starts, {"items": items[: starts[-1]], "score": scores[: starts[-1]]})


@allocator
def new_writer(baskets: Baskets, length: int, rules: Rules) -> Writer:
    rows, size = len(baskets.group), len(rules.group)
    length = min(length, size)
    items, scores = np.empty(rows * length, np.int32), np.empty(rows * length, np.float64)
    barred, offers = np.zeros(size, np.int64), np.empty(size, np.float64)
    starts, room = np.zeros(rows + 1, np.int64), size * (len(rules.caps.at_most) > 1) + 2
    waiting, waiting_items = np.zeros(room, np.int64), np.empty(room, np.int32)
    top = new_top(length, rules)
    shape = rules.caps.values.shape
    cutoffs = np.empty(shape, np.float64), np.zeros(shape, np.int32), np.zeros(1, np.int32)
    return Writer(starts, items, scores, top, barred, offers, length, waiting, waiting_items, rules.eligible, *cutoffs)


@helper
def begin(writer: Writer, baskets: Baskets, row: int) -> None:
    """Start a list, which may hold nothing from its basket."""
    clear(writer.top, writer.length)
    writer.current[0] += 1
    for a in baskets.items[baskets.starts[row] : baskets.starts[row + 1]]:
        writer.barred[a] = row + 1


@helper
def resume(writer: Writer, baskets: Baskets, row: int, listed: Lists, rules: Rules) -> None:
    """Start the rest of a list."""
    begin(writer, baskets, row)
    for b in listed.items[listed.starts[row] : listed.starts[row + 1]]:
        writer.barred[rules.head[b]] = row + 1
        offer(writer.top, PINNED, b)
        for cap in range(len(rules.caps.at_most)):
            if is_spent(rules.caps, writer.top.used, b, cap):
                _cut_off(writer, b, cap, np.inf)


@helper
def _cut_off(writer: Writer, b: int, cap: int, score: float) -> None:
    value = writer.top.caps.values[b, cap]
    if value != NULL:
        writer.cutoffs[value, cap], writer.cutoff_lists[value, cap] = score, writer.current[0]


@helper
def is_cut_off(writer: Writer, b: int, most: float) -> bool:
    """Whether a cap is known to turn b away if it scores at most this. It spares working out the exact score."""
    for cap in range(len(writer.top.caps.at_most)):
        value = writer.top.caps.values[b, cap]
        if value != NULL and writer.cutoff_lists[value, cap] == writer.current[0] and most < writer.cutoffs[value, cap]:
            return True
    return False


@helper
def is_open(writer: Writer, row: int, b: int) -> bool:
    return bool(writer.barred[b] != row + 1 and writer.eligible[b])


@helper
def propose(writer: Writer, rules: Rules, b: int, score: float, tie: int) -> None:
    """Each item may be proposed once for a list."""
    key = key_of(score, tie)
    if offer(writer.top, key, b):
        writer.offers[tie] = score
        if len(rules.caps.at_most) > 1:
            writer.waiting[0] += 1
            writer.waiting[writer.waiting[0]], writer.waiting_items[writer.waiting[0]] = -key, b
    elif len(rules.caps.at_most) == 1 and not is_cut_off(writer, b, score):
        # What a lone cap has turned away, it turns away for good. The margin is for rounding to 32 bits.
        _cut_off(writer, b, 0, score - abs(score) * 2.4e-7 - 1e-44)


@helper
def _go_down(writer: Writer, at: int) -> int:
    """Write the `tie` of the waiting items that fit the caps, best first, from `at`. Returns where they end."""
    top, keys, items, count = writer.top, writer.waiting, writer.waiting_items, writer.waiting[0]
    taken = 0
    for place in range(1, top.k[0] + 1):  # only what was listed before goes on counting
        held, top.items[place] = top.items[place], NULL
        if top.keys[place] == PINNED:
            taken += 1
            top.items[taken] = held
        else:
            tally(top.caps, top.used, held, -1)
    keys[0] = 0
    heapify(keys, items, count)
    while count and taken < writer.length:
        if fits(top.caps, top.used, items[1]):
            tally(top.caps, top.used, items[1], 1)
            taken += 1
            top.items[taken], writer.items[at] = items[1], tie_of(-keys[1])
            at += 1
        count = drop_least(keys, items, count)
    return at


@helper
def finish(writer: Writer, row: int) -> None:
    """Write the `tie` of the best proposals, which is the item itself unless ties go another way."""
    if len(writer.top.caps.at_most) > 1:
        writer.starts[row + 1] = _go_down(writer, writer.starts[row])
    else:
        writer.starts[row + 1] = drain(writer.top, writer.items, writer.starts[row])
    for cell in range(writer.starts[row], writer.starts[row + 1]):
        writer.scores[cell] = writer.offers[writer.items[cell]]
