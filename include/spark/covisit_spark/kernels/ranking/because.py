"""Which item of a history did most for each item of its list."""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.items import NULL, Items
from covisit_spark.kernels.core.jit import Array, jit
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import Baskets
from covisit_spark.kernels.core.top import VACANT, key_of
from covisit_spark.kernels.ranking.votes import prefetch_neighbours
from covisit_spark.kernels.ranking.writer import Lists, lists_of
from covisit_spark.kernels.vectors.fill_index import FillIndex
from covisit_spark.kernels.vectors.projection import Scaling, component_of, dot


class Reasons(NamedTuple):
    """One cell per listed item."""

    because: Array  # the history item that added most
    shared: Array  # whether it is a neighbour of that item by shared users
    reached: Array  # whether it is a neighbour of any item of the history


def find_reasons(
    baskets: Baskets, lists: Rows, neighbours: Rows | None, index: FillIndex, scaling: Scaling | None, items: Items
) -> Reasons:
    """Find the basket item that adds most to the score of each listed item.

    It adds the pair's score among `neighbours`, plus its term of the projection by `scaling`. Either may be None.
    """
    stored = neighbours or Rows.empty(0, "items", "co", "score")
    co = stored.columns["co"]
    scores = stored.columns["score"]
    nothing = np.empty(0)
    scaling = scaling or Scaling(gains=nothing, origin=nothing, target=nothing, max_scores=nothing)
    return Reasons(*_find_reasons(baskets, lists_of(lists), lists_of(stored), co, scores, index, scaling, items.trend))


@jit
def _find_reasons(
    baskets: Baskets,
    lists: Lists,
    neighbours: Lists,
    co: Array,
    scores: Array,
    index: FillIndex,
    scaling: Scaling,
    trend: Array,
) -> tuple[Array, Array, Array]:
    cell_count = len(lists.items)
    item_count = len(trend)
    rank = len(scaling.gains)
    because = np.empty(cell_count, np.int32)
    shared = np.zeros(cell_count, np.bool_)
    reached = np.zeros(cell_count, np.bool_)
    best_keys = np.full(cell_count, VACANT)
    pair_of = np.empty(cell_count, np.int64)  # per cell: the last pair of `neighbours` that led to it
    is_listed = np.zeros(item_count, np.bool_)
    cell_of = np.empty(item_count, np.int64)  # per listed item
    matches = np.empty(item_count + 1, np.int64)
    query = np.empty(rank, np.float64)
    for row in range(len(baskets.group)):
        start = lists.starts[row]
        end = lists.starts[row + 1]
        for cell in range(start, end):
            b = lists.items[cell]
            is_listed[b] = True
            cell_of[b] = cell
            pair_of[cell] = NULL
        for basket_cell in range(baskets.starts[row], baskets.starts[row + 1]):
            prefetch_neighbours(baskets, basket_cell, neighbours, scores)
            a = baskets.items[basket_cell]

            # Find a's neighbours that are listed: first as pairs, and then as cells of the list.
            first = stop = count = 0
            if a < len(neighbours.starts) - 1:
                first = neighbours.starts[a]
                stop = neighbours.starts[a + 1]
            for pair in range(np.uint64(first), np.uint64(stop)):
                matches[np.uint64(count)] = pair  # it stays only if it is listed, without a branch to mispredict
                count += is_listed[np.uint32(neighbours.items[pair])]
            for place in range(count):
                cell = cell_of[neighbours.items[matches[place]]]
                pair_of[cell] = matches[place]
                matches[place] = cell

            # With a vector, a adds to every listed item. Without one, it adds only to those neighbours.
            has_vector = rank > 0 and component_of(index, a) != NULL
            if has_vector:
                for k in range(rank):
                    query[k] = scaling.origin[a] * scaling.gains[k] * index.vectors[a, k]
            for place in range(end - start if has_vector else count):
                cell = start + place if has_vector else matches[place]
                b = lists.items[cell]
                pair = pair_of[cell]
                is_neighbour = first <= pair < stop
                is_projected = has_vector and component_of(index, a) == component_of(index, b)
                if is_neighbour or is_projected:
                    added = scores[pair] * trend[b] if is_neighbour else 0.0
                    added += scaling.target[b] * dot(index.vectors, b, query) if is_projected else 0.0
                    reached[cell] |= is_neighbour
                    key = key_of(baskets.weights[basket_cell] * added, a)
                    if key > best_keys[cell]:
                        best_keys[cell] = key
                        because[cell] = baskets.own[basket_cell]
                        shared[cell] = is_neighbour and co[pair] > 0
        for b in lists.items[start:end]:
            is_listed[b] = False
    return because, shared, reached
