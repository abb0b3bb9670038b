"""Scores from the singular vectors. The cosine, a history's projection and the blend are one form with three scalings:

score(basket, b) = target[b] · Σ_a weight[a] · origin[a] · Σ_k gains[k]·v[a,k]·v[b,k]

Here a runs over the basket's items in b's connected component, and v is the item vectors.
"""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.arrange import span_of
from covisit_spark.kernels.core.items import NULL, Items
from covisit_spark.kernels.core.jit import Array, helper, reordering
from covisit_spark.kernels.core.rules import Baskets
from covisit_spark.kernels.vectors.fill_index import FillIndex
from covisit_spark.settings.method import Blend

NOISE_FLOOR = 1e-6  # a score up to this is noise


class Scaling(NamedTuple):
    """The factors of the formula above."""

    gains: Array  # per dimension
    origin: Array  # per item, when it is in the basket
    target: Array  # per item, when it is scored
    max_scores: Array  # per member of the index: its score for a unit query that points straight at it


def _scaling(index: FillIndex, gains: Array, origin: Array, target: Array) -> Scaling:
    return Scaling(gains, origin, target, (index.lengths * target)[index.members])


def boosted(scaling: Scaling, index: FillIndex, boost: Array) -> Scaling:
    """The same scaling, with each item's score multiplied by its boost."""
    return _scaling(index, scaling.gains, scaling.origin, scaling.target * boost[: len(scaling.target)])


def cosine_scaling(index: FillIndex) -> Scaling:
    """Scores the cosine of two items' vectors."""
    inverse = np.divide(1, index.lengths, out=np.zeros(len(index.lengths)), where=index.lengths > 0)
    return _scaling(index, np.ones(len(index.values)), inverse, inverse)


def plain_scaling(index: FillIndex) -> Scaling:
    """Scores the product of the vectors as they are."""
    ones = np.ones(len(index.lengths))
    return _scaling(index, np.ones(len(index.values)), ones, ones)


def blend_scaling(index: FillIndex, items: Items, blend: Blend) -> Scaling:
    """Scores what the blend adds to the neighbours' votes."""
    users = items.users[: len(index.lengths)].astype(np.float64)
    gains = blend.weight * (index.values / index.values.max(initial=0)) ** blend.taper
    return _scaling(index, gains, users**-blend.origin, users**blend.popularity * items.trend[: len(users)])


@reordering
def dot(matrix: Array, row: int, vector: Array) -> float:
    """The product of one row of the matrix with the vector."""
    total = vector.dtype.type(0)
    for k in range(len(vector)):
        total += matrix[np.uint64(row), k] * vector[k]
    return total  # type: ignore[no-any-return]


@helper
def rounding_error(rank: int) -> float:
    """A bound on the error of a 32-bit product of two unit vectors."""
    return 1.2e-7 * (rank + 8)


@helper
def component_of(index: FillIndex, a: int) -> int:
    """The connected component of a, or NULL if it has no events."""
    return index.pieces[a] if a < len(index.pieces) else NULL


@helper
def build_query(index: FillIndex, scaling: Scaling, baskets: Baskets, row: int, component: int, query: Array) -> float:
    """Sum the vectors of the basket's items in one component into `query`. Returns its length."""
    for k in range(len(query)):
        query[k] = 0.0
    for cell in range(baskets.starts[row], baskets.starts[row + 1]):
        a = baskets.items[cell]
        if component_of(index, a) == component:
            weight = baskets.weights[cell] * scaling.origin[a]
            for k in range(len(query)):
                query[k] += weight * index.vectors[a, k]
    square = 0.0
    for k in range(len(query)):
        query[k] *= scaling.gains[k]
        square += query[k] * query[k]
    return float(np.sqrt(square))


@helper
def clusters_of(index: FillIndex, group: int, component: int) -> tuple[int, int]:
    """The range of the clusters of a region; empty if there is no such region."""
    return span_of(index.regions, index.region_starts, group * len(index.pieces) + component)
