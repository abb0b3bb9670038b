"""score(u,b): the sum of b's scores among the neighbours of u's items, times b's trend."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.bits import prefetch, prefetch_run
from covisit_spark.kernels.core.items import Items
from covisit_spark.kernels.core.jit import Array, allocator, helper, jit
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import Baskets, Rules, baskets_of, rules_of
from covisit_spark.kernels.core.top import lowest_score
from covisit_spark.kernels.ranking.writer import Lists, begin, finish, is_open, lists_of, new_writer, propose, rows_of
from covisit_spark.settings.method import Method

AHEAD = 2  # items whose neighbours are on their way from memory


class Votes(NamedTuple):
    totals: Array  # per item; the reader zeroes them again
    rows: Array  # per item: 1 + the last row that reached it
    reached: Array  # the items that the current row reached


def most_voted(baskets: Baskets, neighbours: Rows, rules: Rules, length: int) -> Rows:
    return rows_of(_most_voted(baskets, baskets, lists_of(neighbours), neighbours.columns["score"], rules, length))


def best_of(voters: Rows, votes: Rows, items: Items, method: Method) -> Rows:
    """Lists of `items` and `score` (32 bits) where the voters are not items: each is a row of `votes`."""
    votes = votes.where(items.eligible[votes.items])
    plain = replace(method, variant_of=None)
    baskets, barred = (baskets_of(rows, items, plain) for rows in (voters, Rows.empty(voters.count, "items")))
    rules = rules_of(items._replace(trend=items.trend * items.boost), method)
    lists = rows_of(_most_voted(baskets, barred, lists_of(votes), votes.columns["score"], rules, method.top_n))
    return lists.with_columns(score=lists.columns["score"].astype(np.float32))


@allocator
def new_votes(rules: Rules) -> Votes:
    size = len(rules.group)
    return Votes(np.zeros(size, np.float64), np.zeros(size, np.int32), np.empty(size + 1, np.int32))


@helper
def look_ahead(baskets: Baskets, held: int, neighbours: Lists, scores: Array) -> None:
    """Start to load the neighbours of an item a little after `held`."""
    last, known = len(baskets.items) - 1, len(neighbours.starts) - 1
    prefetch(neighbours.starts, baskets.items[min(held + 2 * AHEAD, last)])
    a = min(baskets.items[min(held + AHEAD, last)], known)
    first, stop = neighbours.starts[a], neighbours.starts[min(a + 1, known)]
    prefetch_run(neighbours.items, first, stop)
    prefetch_run(scores, first, stop)


@helper
def cast(votes: Votes, baskets: Baskets, row: int, neighbours: Lists, scores: Array, rules: Rules) -> int:
    """Add up one basket's votes. Returns how many items got any."""
    count = np.uint64(0)
    for held in range(baskets.starts[row], baskets.starts[row + 1]):
        a, weight = baskets.items[held], baskets.weights[held]
        look_ahead(baskets, held, neighbours, scores)
        if a < len(neighbours.starts) - 1:
            for pair in range(np.uint64(neighbours.starts[a]), np.uint64(neighbours.starts[a + 1])):
                b = np.uint32(neighbours.items[pair])
                votes.totals[b] += weight * scores[pair]
                votes.reached[count] = b  # it stays only if b is new: a branch here would often be mispredicted
                count += np.uint64(votes.rows[b] != row + 1)
                votes.rows[b] = row + 1
    for place in range(count):
        b = np.uint32(votes.reached[place])
        votes.totals[b] *= rules.trend[b]
    return np.int64(count)  # type: ignore[return-value]


@jit
def _most_voted(
    baskets: Baskets, barred: Baskets, neighbours: Lists, scores: Array, rules: Rules, length: int
) -> tuple[Array, Array, Array]:
    writer, votes = new_writer(baskets, length, rules), new_votes(rules)
    for row in range(len(baskets.group)):
        begin(writer, barred, row)
        floor = -np.inf
        for b in votes.reached[: cast(votes, baskets, row, neighbours, scores, rules)]:
            if votes.totals[b] >= floor and is_open(writer, row, b):
                propose(writer, rules, b, votes.totals[b], b)
                floor = lowest_score(writer.top)
            votes.totals[b] = 0.0
        finish(writer, row)
    return writer.starts, writer.items, writer.scores
