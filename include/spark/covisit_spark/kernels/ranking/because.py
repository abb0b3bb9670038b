"""Which item of a history did most for each item of its list."""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.items import NULL, Items
from covisit_spark.kernels.core.jit import Array, jit
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import Baskets
from covisit_spark.kernels.core.top import VACANT, key_of
from covisit_spark.kernels.ranking.votes import look_ahead
from covisit_spark.kernels.ranking.writer import Lists, lists_of
from covisit_spark.kernels.vectors.fill_index import FillIndex
from covisit_spark.kernels.vectors.projection import Scaling, dot, piece_of


class Credit(NamedTuple):
    """One cell per listed item."""

    because: Array
    shared: Array  # whether it is a neighbour of that item by shared users
    reached: Array  # whether it is a neighbour of any item of the history


def credit(
    baskets: Baskets, lists: Rows, neighbours: Rows | None, index: FillIndex, scaling: Scaling | None, items: Items
) -> Credit:
    """An item's contribution is its stored neighbour's score plus its term of the projection, where each is given."""
    stored = neighbours or Rows.empty(0, "items", "co", "score")
    co, scores = stored.columns["co"], stored.columns["score"]
    scaling = scaling or Scaling(*[np.empty(0)] * 4)
    return Credit(*_credit(baskets, lists_of(lists), lists_of(stored), co, scores, index, scaling, items.trend))


@jit
def _credit(
    baskets: Baskets,
    lists: Lists,
    neighbours: Lists,
    co: Array,
    scores: Array,
    index: FillIndex,
    scaling: Scaling,
    trend: Array,
) -> tuple[Array, Array, Array]:
    cells, rank, size = len(lists.items), len(scaling.gains), len(trend)
    because, shared, reached = np.empty(cells, np.int32), np.zeros(cells, np.bool_), np.zeros(cells, np.bool_)
    is_listed, cell_of, pair_of = np.zeros(size, np.bool_), np.empty(size, np.int64), np.empty(cells, np.int64)
    best, query, met = np.full(cells, VACANT), np.empty(rank, np.float64), np.empty(size + 1, np.int64)
    for row in range(len(baskets.group)):
        start, end = lists.starts[row], lists.starts[row + 1]
        for cell in range(start, end):
            is_listed[lists.items[cell]], cell_of[lists.items[cell]], pair_of[cell] = True, cell, NULL
        for held in range(baskets.starts[row], baskets.starts[row + 1]):
            look_ahead(baskets, held, neighbours, scores)
            a, first, stop, count = baskets.items[held], 0, 0, 0
            if a < len(neighbours.starts) - 1:
                first, stop = neighbours.starts[a], neighbours.starts[a + 1]
            for pair in range(np.uint64(first), np.uint64(stop)):
                met[np.uint64(count)] = pair  # it stays only if it is listed, without a branch to mispredict
                count += is_listed[np.uint32(neighbours.items[pair])]
            for place in range(count):
                cell = cell_of[neighbours.items[met[place]]]
                pair_of[cell], met[place] = met[place], cell
            projects = rank > 0 and piece_of(index, a) != NULL
            for k in range(rank * projects):
                query[k] = scaling.origin[a] * scaling.gains[k] * index.vectors[a, k]
            for place in range(end - start if projects else count):
                cell = start + place if projects else met[place]
                b, pair = lists.items[cell], pair_of[cell]
                paired, projected = first <= pair < stop, projects and piece_of(index, a) == piece_of(index, b)
                if paired or projected:
                    part = scores[pair] * trend[b] if paired else 0.0
                    part += scaling.target[b] * dot(index.vectors, b, query) if projected else 0.0
                    reached[cell] |= paired
                    key = key_of(baskets.weights[held] * part, a)
                    if key > best[cell]:
                        best[cell], because[cell], shared[cell] = key, baskets.own[held], paired and co[pair] > 0
        for b in lists.items[start:end]:
            is_listed[b] = False
    return because, shared, reached
