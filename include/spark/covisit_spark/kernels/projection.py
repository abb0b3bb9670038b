"""Scores from the singular vectors. The cosine, a history's projection and the blend are one form with three lenses:

score(basket, b) = target[b] · Σ over the basket's a in b's piece of weight · origin[a] · Σ_k gains[k]·v[a,k]·v[b,k]
"""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.items import NULL, Items
from covisit_spark.kernels.jit import Array, helper, reordering
from covisit_spark.kernels.rules import Baskets
from covisit_spark.kernels.space import Space
from covisit_spark.method import Blend

LEAST = 1e-6  # a score up to this is noise


class Lens(NamedTuple):
    gains: Array
    origin: Array
    target: Array
    reach: Array  # per member of the space: its score for a unit query that points straight at it


def _lens(space: Space, gains: Array, origin: Array, target: Array) -> Lens:
    return Lens(gains, origin, target, (space.lengths * target)[space.members])


def cosine_lens(space: Space) -> Lens:
    inverse = np.divide(1, space.lengths, out=np.zeros(len(space.lengths)), where=space.lengths > 0)
    return _lens(space, np.ones(len(space.values)), inverse, inverse)


def plain_lens(space: Space) -> Lens:
    ones = np.ones(len(space.lengths))
    return _lens(space, np.ones(len(space.values)), ones, ones)


def blend_lens(space: Space, items: Items, blend: Blend) -> Lens:
    users = items.users[: len(space.lengths)].astype(np.float64)
    gains = blend.weight * (space.values / space.values.max(initial=0)) ** blend.taper
    return _lens(space, gains, users**-blend.origin, users**blend.popularity * items.trend[: len(users)])


@reordering
def dot(matrix: Array, row: int, vector: Array) -> float:
    total = vector.dtype.type(0)
    for k in range(len(vector)):
        total += matrix[np.uint64(row), k] * vector[k]
    return total  # type: ignore[no-any-return]


@helper
def rounding_error(rank: int) -> float:
    """A bound on the error of a 32-bit product of two unit vectors."""
    return 1.2e-7 * (rank + 8)


@helper
def piece_of(space: Space, a: int) -> int:
    return space.pieces[a] if a < len(space.pieces) else NULL


@helper
def aim(space: Space, lens: Lens, baskets: Baskets, row: int, piece: int, query: Array) -> float:
    """Sum the basket's vectors in one piece into `query`. Returns its length."""
    for k in range(len(query)):
        query[k] = 0.0
    for cell in range(baskets.starts[row], baskets.starts[row + 1]):
        a = baskets.items[cell]
        if piece_of(space, a) == piece:
            weight = baskets.weights[cell] * lens.origin[a]
            for k in range(len(query)):
                query[k] += weight * space.vectors[a, k]
    square = 0.0
    for k in range(len(query)):
        query[k] *= lens.gains[k]
        square += query[k] * query[k]
    return float(np.sqrt(square))


@helper
def clusters_of(space: Space, group: int, piece: int) -> tuple[int, int]:
    """The range of the clusters of a region; empty if there is no such region."""
    key = group * len(space.pieces) + piece
    low, high = 0, len(space.regions)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if space.regions[middle] < key else (low, middle)
    found = low < len(space.regions) and space.regions[low] == key
    return space.region_starts[low], space.region_starts[low + found]
