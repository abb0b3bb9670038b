"""The top singular vectors of the user × item matrix B, by subspace iteration over shards of users."""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from operator import iadd

import numpy as np

from covisit_spark.kernels.core.bits import LANES, add_lanes, prefetch
from covisit_spark.kernels.core.jit import Array, jit
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.vectors.pieces import pieces
from covisit_spark.settings.method import Method

SEED = 0
SPARE_COLUMNS = 10
MOST_THREADS = 8  # each holds a whole product
PRODUCT_CELLS = 1 << 25  # a larger basis is multiplied some strips at a time
BLOCK_ROWS = 1 << 16
AHEAD = 16  # items whose rows are on their way from memory
NEAR = 1e-6  # singular values this close, as a share of the largest, are not told apart


def _scaling(item_users: Array, method: Method) -> tuple[Array, float]:
    """What each column of B is multiplied by, and the power of two that stands for 1 in fixed point."""
    users = item_users[item_users > 0].astype(np.float64)
    # A user's term is at most 1 when normalised and √A when not, and an item sums L(b) of them.
    bound = users.max(initial=1) * (1 if method.svd.normalise else np.sqrt(max(len(users), 1)))
    return (users**-0.5 if method.svd.normalise else np.ones(len(users))), 2.0 ** (62 - int(np.ceil(np.log2(bound))))


def in_strips(matrix: Array, scales: Array) -> Array:
    """Strips × rows × LANES, with each row scaled. A strip is narrow enough for many items' rows to stay in cache."""
    parts = _columns(matrix, LANES)
    strips = _aligned((len(parts), len(matrix), LANES), np.float64)
    for part, strip in zip(parts, strips, strict=True):
        np.multiply(part, scales[:, None], out=strip[:, : part.shape[1]])
    return strips


def _columns(matrix: Array, step: int) -> list[Array]:
    return np.split(matrix, range(step, matrix.shape[1], step), axis=1)


def _aligned(shape: tuple[int, ...], kind: type) -> Array:
    """Zeros of 64 bits that begin a cache line."""
    cells: Array = np.zeros(math.prod(shape) + 8, kind)
    return cells[-cells.ctypes.data % 64 // 8 :][: math.prod(shape)].reshape(shape)


class Multiplier:
    """One shard's part of BᵀBQ, for Q with unit columns. It is in integers, so parts add up alike in any order."""

    def __init__(self, histories: Rows, item_users: Array, method: Method) -> None:
        self._histories = histories
        _, one = _scaling(item_users, method)
        self._rows = one / np.maximum(histories.lengths, 1) if method.svd.normalise else np.full(histories.count, one)

    def __call__(self, strips: Array) -> Array:
        """Q and the product are `in_strips`, and Q's rows are scaled as B's columns are."""
        products, histories = _aligned(strips.shape, np.int64), self._histories
        for strip, product in zip(strips, products, strict=True):
            _multiply(histories.starts, histories.items, self._rows, strip.ravel(), (product.ravel(),))
        return products


def factors(
    histories: Rows, item_users: Array, method: Method, threads: int, each: Callable[..., Iterable[Array]]
) -> tuple[Array, Array, Array]:
    """The singular values, the item vectors and the pieces, in one process. `each` is a `map` on that many threads."""
    spans = histories.spans(min(threads, MOST_THREADS))
    shards = [Multiplier(histories.slice(*span), item_users, method) for span in spans]

    def multiply(strips: Array) -> Array:
        return reduce(iadd, each(lambda shard: shard(strips), shards))

    return *decompose(multiply, item_users, method), pieces(histories, int(np.count_nonzero(item_users)))


def decompose(multiply: Callable[[Array], Array], item_users: Array, method: Method) -> tuple[Array, Array]:
    """The singular values and the A × r item vectors. `multiply` gives the sum of all shards' parts."""
    columns, one = _scaling(item_users, method)
    if not len(columns):
        return np.empty(0), np.empty((0, 0))
    width = min(method.svd.rank + SPARE_COLUMNS, len(columns))
    squares, basis = _left_singular(np.random.default_rng(SEED).standard_normal((len(columns), width)))
    step, unscaled = max(1, PRODUCT_CELLS // len(columns) // LANES) * LANES, (columns / one)[:, None]
    for _ in range(method.svd.passes):
        for some in _columns(basis, step):  # in place, since it may take gigabytes
            for part, product in zip(_columns(some, LANES), multiply(in_strips(some, columns)), strict=True):
                np.multiply(product[:, : part.shape[1]], unscaled, out=part)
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
    (product,), total, term = out, np.zeros(LANES, np.float64), np.zeros(LANES, np.int64)
    last = np.uint64(len(items) - 1)
    for u in range(len(weights)):
        for cell in range(np.uint64(starts[u]), np.uint64(starts[u + 1])):
            coming = items[min(cell + np.uint64(AHEAD), last)] * LANES
            for line in range(0, LANES, 8):
                prefetch(strip, coming + line)
                prefetch(product, coming + line)
            add_lanes(total, 0, strip, items[cell] * LANES)
        for k in range(LANES):
            term[k], total[k] = np.rint(total[k] * weights[u]), 0.0
        for cell in range(np.uint64(starts[u]), np.uint64(starts[u + 1])):
            add_lanes(product, items[cell] * LANES, term, 0)
