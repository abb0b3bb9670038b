"""The lists that a kernel writes, one basket after another."""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.jit import Array, allocator, helper
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import Baskets, Rules
from covisit_spark.kernels.core.top import PINNED, Top, clear, drain, key_of, new_top, offer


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
    return Writer(np.zeros(rows + 1, np.int64), items, scores, new_top(length, rules), barred, offers)


@helper
def begin(writer: Writer, baskets: Baskets, row: int) -> None:
    """Start a list, which may hold nothing from its basket."""
    clear(writer.top, len(writer.top.keys) - 2)
    for a in baskets.items[baskets.starts[row] : baskets.starts[row + 1]]:
        writer.barred[a] = row + 1


@helper
def resume(writer: Writer, baskets: Baskets, row: int, listed: Lists, rules: Rules) -> None:
    """Start the rest of a list."""
    begin(writer, baskets, row)
    for b in listed.items[listed.starts[row] : listed.starts[row + 1]]:
        writer.barred[b] = row + 1
        offer(writer.top, PINNED, rules.cap[b])


@helper
def is_open(writer: Writer, row: int, b: int) -> bool:
    return bool(writer.barred[b] != row + 1)


@helper
def propose(writer: Writer, rules: Rules, b: int, score: float, tie: int) -> None:
    if offer(writer.top, key_of(score, tie), rules.cap[b]):
        writer.offers[tie] = score


@helper
def finish(writer: Writer, row: int) -> None:
    """Write the `tie` of the best proposals, which is the item itself unless ties go another way."""
    writer.starts[row + 1] = drain(writer.top, writer.items, writer.starts[row])
    for cell in range(writer.starts[row], writer.starts[row + 1]):
        writer.scores[cell] = writer.offers[writer.items[cell]]
