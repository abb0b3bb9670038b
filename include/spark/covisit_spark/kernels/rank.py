"""From counted pairs to each item's best neighbours."""

import numpy as np

from covisit_spark.kernels.items import Items
from covisit_spark.kernels.jit import Array, jit
from covisit_spark.kernels.measures import MEASURES, Evidence
from covisit_spark.kernels.rows import Rows
from covisit_spark.kernels.rules import Rules, may_follow, rules_of
from covisit_spark.kernels.top import clear, drain, key_of, new_top, offer
from covisit_spark.method import Method


def score(wanted: Array, pairs: Rows, items: Items, method: Method, users: int) -> Array:
    """Each pair's score: its `score` column if it has one, else by the measure."""
    if "score" in pairs.columns:
        return np.asarray(pairs.columns["score"], np.float64)
    popularity, unused = items.users.astype(np.float64), np.empty(0)
    evidence = Evidence(
        co=pairs.columns["co"].astype(np.float64),
        a=pairs.spread(popularity[wanted]),
        b=popularity.take(pairs.items),
        users=float(users),
        expected=pairs.columns["expected"] if method.needs_expected else unused,
        walk=pairs.columns["walk"] if method.measure == "walk" else unused,
    )
    return MEASURES[method.measure](evidence, method)


def rank(wanted: Array, pairs: Rows, items: Items, method: Method, users: int, rules: bool = True) -> Rows:
    """Rows of `items`, `co` and `score`, best first. With `rules` off, every pair stays."""
    scores = score(wanted, pairs, items, method, users)
    limits, kept = rules_of(items, method), method.kept
    if not rules:
        everyone = np.zeros_like(items.group)
        limits, kept = Rules(everyone, everyone, items.band, items.cap, -1.0, 0, 0), None
    lengths = np.minimum(pairs.lengths, kept or len(items.users))
    wanted, co = np.asarray(wanted, np.int32), pairs.columns["co"]
    starts, cells = _rank(wanted, pairs.starts, pairs.items, co, scores, limits, lengths, int(lengths.sum()))
    return pairs.select("items", "co").with_columns(score=scores).gather(starts, cells)


@jit
def _rank(
    wanted: Array, starts: Array, items: Array, co: Array, scores: Array, rules: Rules, lengths: Array, room: int
) -> tuple[Array, Array]:
    top = new_top(len(rules.group), rules)
    cell_of, best = np.empty(len(rules.group), np.int64), np.empty(len(rules.group), np.int32)
    ends, cells = np.zeros(len(starts), np.int64), np.empty(room, np.int64)
    for row, a in enumerate(wanted):
        clear(top, lengths[row])
        # Backwards, because after pruning the later pairs tend to be the better ones.
        for cell in range(starts[row + 1] - 1, starts[row] - 1, -1):
            b = items[cell]
            # A pair with co 0 is one that merge mode scored by the SVD.
            if b != a and not 0 < co[cell] < rules.min_co_count and may_follow(rules, a, b):
                cell_of[b] = cell
                offer(top, key_of(scores[cell], b), rules.cap[b])
        size = drain(top, best, ends[0])
        for i in range(size):
            cells[ends[row] + i] = cell_of[best[i]]
        ends[row + 1] = ends[row] + size
    return ends, cells[: ends[-1]]
