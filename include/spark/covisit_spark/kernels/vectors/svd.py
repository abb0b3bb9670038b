"""The top singular vectors of the user × item matrix B, by subspace iteration over shards of users."""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from operator import iadd

import numpy as np

from covisit_spark.kernels.core.bits import LANES, add_lanes, prefetch
from covisit_spark.kernels.core.jit import Array, jit
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.vectors.components import pieces
from covisit_spark.settings.method import Method

SEED = 0
SPARE_COLUMNS = 10
MOST_THREADS = 8  # each holds a whole product
PRODUCT_CELLS = 1 << 25  # a larger basis is multiplied some strips at a time
BLOCK_ROWS = 1 << 16
PREFETCH_DISTANCE = 16  # items whose rows are on their way from memory
NEAR = 1e-6  # singular values this close, as a share of the largest, are not told apart


def _scaling(item_users: Array, method: Method) -> tuple[Array, float]:
    """What each column of B is multiplied by, and the power of two that stands for 1 in fixed point."""
    users = item_users[item_users > 0].astype(np.float64)
    if method.svd.normalise:
        column_scales = users**-0.5
        largest_term = 1.0
    else:
        column_scales = np.ones(len(users))
        largest_term = np.sqrt(max(len(users), 1))
    largest_sum = users.max(initial=1) * largest_term  # an item sums one term for each of its users
    return column_scales, 2.0 ** (62 - int(np.ceil(np.log2(largest_sum))))


def in_strips(matrix: Array, scales: Array) -> Array:
    """Scale each row, and cut the matrix into strips of LANES columns. Returns strips × rows × LANES.

    A strip is narrow enough for many items' rows to stay in the processor's cache.
    """
    parts = _split_columns(matrix, LANES)
    strips = _aligned((len(parts), len(matrix), LANES), np.float64)
    for part, strip in zip(parts, strips, strict=True):
        np.multiply(part, scales[:, None], out=strip[:, : part.shape[1]])
    return strips


def _split_columns(matrix: Array, step: int) -> list[Array]:
    return np.split(matrix, range(step, matrix.shape[1], step), axis=1)


def _aligned(shape: tuple[int, ...], kind: type) -> Array:
    """Zeros of 64 bits that begin a cache line."""
    cells: Array = np.zeros(math.prod(shape) + 8, kind)
    skip = -cells.ctypes.data % 64 // 8
    return cells[skip : skip + math.prod(shape)].reshape(shape)


class Multiplier:
    """One shard's part of BᵀBQ, for Q with unit columns. It is in integers, so parts add up alike in any order."""

    def __init__(self, histories: Rows, item_users: Array, method: Method) -> None:
        self._histories = histories
        _, one = _scaling(item_users, method)
        if method.svd.normalise:
            self._user_weights = one / np.maximum(histories.lengths, 1)
        else:
            self._user_weights = np.full(histories.count, one)

    def __call__(self, strips: Array) -> Array:
        """Q and the product are `in_strips`, and Q's rows are scaled as B's columns are."""
        products = _aligned(strips.shape, np.int64)
        histories = self._histories
        for strip, product in zip(strips, products, strict=True):
            _multiply(histories.starts, histories.items, self._user_weights, strip.ravel(), (product.ravel(),))
        return products


def factors(
    histories: Rows, item_users: Array, method: Method, threads: int, each: Callable[..., Iterable[Array]]
) -> tuple[Array, Array, Array]:
    """Compute the singular values, the item vectors and the connected components, in one process.

    `each` is a `map` that runs on `threads` threads.
    """
    spans = histories.spans(min(threads, MOST_THREADS))
    shards = [Multiplier(histories.slice(*span), item_users, method) for span in spans]

    def multiply(strips: Array) -> Array:
        return reduce(iadd, each(lambda shard: shard(strips), shards))

    values, vectors = decompose(multiply, item_users, method)
    return values, vectors, pieces(histories, int(np.count_nonzero(item_users)))


def decompose(multiply: Callable[[Array], Array], item_users: Array, method: Method) -> tuple[Array, Array]:
    """Compute the singular values and the A × r item vectors. `multiply` sums what all shards' `Multiplier`s return."""
    column_scales, one = _scaling(item_users, method)
    if not len(column_scales):
        return np.empty(0), np.empty((0, 0))
    width = min(method.svd.rank + SPARE_COLUMNS, len(column_scales))
    squares, basis = _left_singular(np.random.default_rng(SEED).standard_normal((len(column_scales), width)))
    batch_width = max(1, PRODUCT_CELLS // len(column_scales) // LANES) * LANES
    from_fixed_point = (column_scales / one)[:, None]
    for _ in range(method.svd.passes):
        for batch in _split_columns(basis, batch_width):  # in place, since it may take gigabytes
            products = multiply(in_strips(batch, column_scales))
            for part, product in zip(_split_columns(batch, LANES), products, strict=True):
                np.multiply(product[:, : part.shape[1]], from_fixed_point, out=part)
        squares, basis = _left_singular(basis)
    values = np.sqrt(squares)
    rank = cut(values, method.svd.rank, method.svd.rcond)
    return values[:rank], np.ascontiguousarray(basis[:, :rank])


def cut(values: Array, rank: int, rcond: float) -> int:
    """How many of the descending values to keep. A cut between equal ones would keep an arbitrary direction."""
    rank = min(rank, int(np.count_nonzero((values >= rcond * values[0]) & (values > 0))))
    while 0 < rank < len(values) and values[rank - 1] - values[rank] <= NEAR * values[0]:
        rank -= 1
    return rank


def _left_singular(matrix: Array) -> tuple[Array, Array]:
    """A tall matrix's singular values and left vectors: through its small Gram matrix where that is accurate.

    It overwrites the matrix.
    """
    squares, rotation = np.linalg.eigh(matrix.T @ matrix)
    if squares[0] > 1e-5 * squares[-1]:
        values = np.sqrt(squares[::-1])
        rotation = rotation[:, ::-1] / values
        for block in np.split(matrix, range(BLOCK_ROWS, len(matrix), BLOCK_ROWS)):
            block[:] = block @ rotation
        return values, matrix
    vectors, values, _ = np.linalg.svd(matrix, full_matrices=False)
    return values, vectors


@jit
def _multiply(starts: Array, items: Array, weights: Array, strip: Array, out: tuple[Array]) -> None:
    """Add one strip of BᵀBQ to `out`: each user sums its items' rows of Q, and adds that sum to each of its items."""
    (product,) = out
    total = np.zeros(LANES, np.float64)
    term = np.zeros(LANES, np.int64)
    last = np.uint64(len(items) - 1)
    for u in range(len(weights)):
        for cell in range(np.uint64(starts[u]), np.uint64(starts[u + 1])):
            coming = items[min(cell + np.uint64(PREFETCH_DISTANCE), last)] * LANES
            for line in range(0, LANES, 8):
                prefetch(strip, coming + line)
                prefetch(product, coming + line)
            add_lanes(total, 0, strip, items[cell] * LANES)
        for k in range(LANES):
            term[k] = np.rint(total[k] * weights[u])
            total[k] = 0.0
        for cell in range(np.uint64(starts[u]), np.uint64(starts[u + 1])):
            add_lanes(product, items[cell] * LANES, term, 0)
