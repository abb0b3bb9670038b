"""The lists that a kernel writes, one basket after another."""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.jit import Array, allocator, helper
from covisit_spark.kernels.rows import Rows
from covisit_spark.kernels.rules import Baskets, Rules
from covisit_spark.kernels.top import PINNED, Top, clear, drain, key_of, new_top, offer


class Lists(NamedTuple):
    starts: Array
    items: Array


class Sheet(NamedTuple):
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
def new_sheet(baskets: Baskets, length: int, rules: Rules) -> Sheet:
    rows, size = len(baskets.group), len(rules.group)
    length = min(length, size)
    items, scores = np.empty(rows * length, np.int32), np.empty(rows * length, np.float64)
    barred, offers = np.zeros(size, np.int64), np.empty(size, np.float64)
    return Sheet(np.zeros(rows + 1, np.int64), items, scores, new_top(length, rules), barred, offers)


@helper
def begin(sheet: Sheet, baskets: Baskets, row: int) -> None:
    """Start a list, which may hold nothing from its basket."""
    clear(sheet.top, len(sheet.top.keys) - 2)
    for a in baskets.items[baskets.starts[row] : baskets.starts[row + 1]]:
        sheet.barred[a] = row + 1


@helper
def resume(sheet: Sheet, baskets: Baskets, row: int, listed: Lists, rules: Rules) -> None:
    """Start the rest of a list."""
    begin(sheet, baskets, row)
    for b in listed.items[listed.starts[row] : listed.starts[row + 1]]:
        sheet.barred[b] = row + 1
        offer(sheet.top, PINNED, rules.cap[b])


@helper
def is_open(sheet: Sheet, row: int, b: int) -> bool:
    return bool(sheet.barred[b] != row + 1)


@helper
def propose(sheet: Sheet, rules: Rules, b: int, score: float, tie: int) -> None:
    if offer(sheet.top, key_of(score, tie), rules.cap[b]):
        sheet.offers[tie] = score


@helper
def finish(sheet: Sheet, row: int) -> None:
    """Write the `tie` of the best proposals, which is the item itself unless ties go another way."""
    sheet.starts[row + 1] = drain(sheet.top, sheet.items, sheet.starts[row])
    for cell in range(sheet.starts[row], sheet.starts[row + 1]):
        sheet.scores[cell] = sheet.offers[sheet.items[cell]]
