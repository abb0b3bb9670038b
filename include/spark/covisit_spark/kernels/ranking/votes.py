"""Each item of a history votes for its neighbours. An item's score is the sum of its votes, times its trend."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.bits import prefetch, prefetch_run
from covisit_spark.kernels.core.items import Items
from covisit_spark.kernels.core.jit import Array, allocator, helper, jit
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import Baskets, Rules, baskets_of, rules_of
from covisit_spark.kernels.core.top import lowest_score
from covisit_spark.kernels.ranking.writer import (
    Lists,
    begin_list,
    finish_list,
    lists_of,
    may_list,
    new_writer,
    propose,
    rows_of,
)
from covisit_spark.settings.method import Method

PREFETCH_DISTANCE = 2  # items whose neighbours are on their way from memory


class Votes(NamedTuple):
    """The votes of one basket at a time."""

    totals: Array  # per item; whoever reads them sets them to 0 again
    last_row: Array  # per item: 1 + the last row that voted for it
    reached: Array  # the items that the current row voted for


def most_voted(baskets: Baskets, neighbours: Rows, rules: Rules, length: int) -> Rows:
    """For each basket, the `items` and `score` of the `length` items with the most votes, apart from its own."""
    return rows_of(_most_voted(baskets, baskets, lists_of(neighbours), neighbours.columns["score"], rules, length))


def best_of(voters: Rows, votes: Rows, items: Items, method: Method) -> Rows:
    """Make lists where the voters are not items, but orders or charts. Returns rows of `items` and `score` (32 bits).

    `voters` has a row per list. Its `items` are row numbers of `votes`, which holds each voter's `items` and `score`.
    """
    votes = votes.where(items.eligible[votes.items])
    without_variants = replace(method, variant_of=None)
    baskets = baskets_of(voters, items, without_variants)
    nothing_barred = baskets_of(Rows.empty(voters.count, "items"), items, without_variants)
    rules = rules_of(items._replace(trend=items.trend * items.boost), method)
    lists = rows_of(_most_voted(baskets, nothing_barred, lists_of(votes), votes.columns["score"], rules, method.top_n))
    return lists.with_columns(score=lists.columns["score"].astype(np.float32))


@allocator
def new_votes(rules: Rules) -> Votes:
    size = len(rules.group)
    return Votes(np.zeros(size, np.float64), np.zeros(size, np.int32), np.empty(size + 1, np.int32))


@helper
def prefetch_neighbours(baskets: Baskets, cell: int, neighbours: Lists, scores: Array) -> None:
    """Start to load the neighbours of the basket item a little after this cell."""
    last_cell = len(baskets.items) - 1
    row_count = len(neighbours.starts) - 1
    prefetch(neighbours.starts, baskets.items[min(cell + 2 * PREFETCH_DISTANCE, last_cell)])
    a = min(baskets.items[min(cell + PREFETCH_DISTANCE, last_cell)], row_count)
    first = neighbours.starts[a]
    stop = neighbours.starts[min(a + 1, row_count)]
    prefetch_run(neighbours.items, first, stop)
    prefetch_run(scores, first, stop)


@helper
def add_votes(votes: Votes, baskets: Baskets, row: int, neighbours: Lists, scores: Array, rules: Rules) -> int:
    """Add up one basket's votes. Returns how many items got any."""
    count = np.uint64(0)
    for cell in range(baskets.starts[row], baskets.starts[row + 1]):
        a = baskets.items[cell]
        weight = baskets.weights[cell]
        prefetch_neighbours(baskets, cell, neighbours, scores)
        if a < len(neighbours.starts) - 1:
            for pair in range(np.uint64(neighbours.starts[a]), np.uint64(neighbours.starts[a + 1])):
                b = np.uint32(neighbours.items[pair])
                votes.totals[b] += weight * scores[pair]
                votes.reached[count] = b  # it stays only if b is new: a branch here would often be mispredicted
                count += np.uint64(votes.last_row[b] != row + 1)
                votes.last_row[b] = row + 1
    for place in range(count):
        b = np.uint32(votes.reached[place])
        votes.totals[b] *= rules.trend[b]
    return np.int64(count)  # type: ignore[return-value]


@jit
def _most_voted(
    baskets: Baskets, barred: Baskets, neighbours: Lists, scores: Array, rules: Rules, length: int
) -> tuple[Array, Array, Array]:
    """`baskets` vote, and no list holds an item from its row of `barred`."""
    writer = new_writer(baskets, length, rules)
    votes = new_votes(rules)
    for row in range(len(baskets.group)):
        begin_list(writer, barred, row)
        floor = -np.inf
        voted = add_votes(votes, baskets, row, neighbours, scores, rules)
        for b in votes.reached[:voted]:
            if votes.totals[b] >= floor and may_list(writer, row, b):
                propose(writer, rules, b, votes.totals[b], b)
                floor = lowest_score(writer.top)
            votes.totals[b] = 0.0
        finish_list(writer, row)
    return writer.starts, writer.items, writer.scores
