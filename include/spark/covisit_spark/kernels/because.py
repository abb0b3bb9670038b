"""Which item of a history did most for each item of its list."""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.items import NULL, Items
from covisit_spark.kernels.jit import Array, jit
from covisit_spark.kernels.projection import Lens, dot, piece_of
from covisit_spark.kernels.rows import Rows
from covisit_spark.kernels.rules import Baskets
from covisit_spark.kernels.sheet import Lists, lists_of
from covisit_spark.kernels.space import Space
from covisit_spark.kernels.top import VACANT, key_of


class Credit(NamedTuple):
    """One cell per listed item."""

    because: Array
    shared: Array  # whether it is a neighbour of that item by shared users
    reached: Array  # whether it is a neighbour of any item of the history


def credit(
    baskets: Baskets, lists: Rows, neighbours: Rows | None, space: Space, lens: Lens | None, items: Items
) -> Credit:
    """An item's contribution is its stored neighbour's score plus its term of the projection, where each is given."""
    stored = neighbours or Rows.empty(0, "items", "co", "score")
    co, scores = stored.columns["co"], stored.columns["score"]
    lens = lens or Lens(*[np.empty(0)] * 4)
    return Credit(*_credit(baskets, lists_of(lists), lists_of(stored), co, scores, space, lens, items.trend))


@jit
def _credit(
    baskets: Baskets, lists: Lists, neighbours: Lists, co: Array, scores: Array, space: Space, lens: Lens, trend: Array
) -> tuple[Array, Array, Array]:
    cells, rank, size = len(lists.items), len(lens.gains), len(trend)
    because, shared, reached = np.empty(cells, np.int32), np.zeros(cells, np.bool_), np.zeros(cells, np.bool_)
    is_listed, pair_of = np.zeros(size, np.bool_), np.zeros(size, np.int64)
    best, query = np.empty(size, np.int64), np.empty(rank, np.float64)
    for row in range(len(baskets.group)):
        for b in lists.items[lists.starts[row] : lists.starts[row + 1]]:
            is_listed[b], best[b], pair_of[b] = True, VACANT, NULL
        for held in range(baskets.starts[row], baskets.starts[row + 1]):
            a, first, stop = baskets.items[held], 0, 0
            if a < len(neighbours.starts) - 1:
                first, stop = neighbours.starts[a], neighbours.starts[a + 1]
            for pair in range(np.uint64(first), np.uint64(stop)):
                if is_listed[np.uint32(neighbours.items[pair])]:
                    pair_of[neighbours.items[pair]] = pair
            projects = rank > 0 and piece_of(space, a) != NULL
            for k in range(rank * projects):
                query[k] = lens.origin[a] * lens.gains[k] * space.vectors[a, k]
            for cell in range(lists.starts[row], lists.starts[row + 1]):
                b = lists.items[cell]
                paired, projected = first <= pair_of[b] < stop, projects and piece_of(space, a) == piece_of(space, b)
                if paired or projected:
                    part = scores[pair_of[b]] * trend[b] if paired else 0.0
                    part += lens.target[b] * dot(space.vectors, b, query) if projected else 0.0
                    reached[cell] |= paired
                    key = key_of(baskets.weights[held] * part, a)
                    if key > best[b]:
                        best[b], because[cell], shared[cell] = key, a, paired and co[pair_of[b]] > 0
        for b in lists.items[lists.starts[row] : lists.starts[row + 1]]:
            is_listed[b] = False
    return because, shared, reached
