"""The top singular vectors of the user × item matrix B, by subspace iteration over shards of users."""

from collections.abc import Callable, Iterable
from functools import reduce
from operator import iadd

import numpy as np

from covisit_spark.kernels.core.bits import prefetch_run
from covisit_spark.kernels.core.jit import Array, jit
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.vectors.pieces import pieces
from covisit_spark.settings.method import Method

SEED = 0
SPARE_COLUMNS = 10
MOST_THREADS = 8  # each holds a whole product
STRIP_CELLS = 1 << 25  # of one product. A larger basis is multiplied some columns at a time
BLOCK_ROWS = 1 << 16
AHEAD = 4  # items whose rows are on their way from memory
NEAR = 1e-6  # singular values this close, as a share of the largest, are not told apart


def _scaling(item_users: Array, method: Method) -> tuple[Array, float]:
    """What each column of B is multiplied by, and the power of two that stands for 1 in fixed point."""
    users = item_users[item_users > 0].astype(np.float64)
    # A user's term is at most 1 when normalised and √A when not, and an item sums L(b) of them.
    bound = users.max(initial=1) * (1 if method.svd.normalise else np.sqrt(max(len(users), 1)))
    return (users**-0.5 if method.svd.normalise else np.ones(len(users))), 2.0 ** (62 - int(np.ceil(np.log2(bound))))


class Multiplier:
    """One shard's part of BᵀBQ, for Q with unit columns. It is in integers, so parts add up alike in any order."""

    def __init__(self, histories: Rows, item_users: Array, method: Method) -> None:
        self._histories = histories
        _, one = _scaling(item_users, method)
        self._rows = one / np.maximum(histories.lengths, 1) if method.svd.normalise else np.full(histories.count, one)

    def __call__(self, basis: Array) -> Array:
        """`basis` has its rows scaled as B's columns are."""
        # In strips of columns, so that the rows of the popular items stay in cache.
        strips = np.split(basis, range(96, basis.shape[1], 96), axis=1)
        products = [_multiply(self._histories.starts, self._histories.items, self._rows, strip) for strip in strips]
        return np.hstack(products) if len(products) > 1 else products[0]


def factors(
    histories: Rows, item_users: Array, method: Method, threads: int, each: Callable[..., Iterable[Array]]
) -> tuple[Array, Array, Array]:
    """The singular values, the item vectors and the pieces, in one process. `each` is a `map` on that many threads."""
    spans = histories.spans(min(threads, MOST_THREADS))
    shards = [Multiplier(histories.slice(*span), item_users, method) for span in spans]

    def multiply(basis: Array) -> Array:
        return reduce(iadd, each(lambda shard: shard(basis), shards))

    return *decompose(multiply, item_users, method), pieces(histories, int(np.count_nonzero(item_users)))


def decompose(multiply: Callable[[Array], Array], item_users: Array, method: Method) -> tuple[Array, Array]:
    """The singular values and the A × r item vectors. `multiply` gives the sum of all shards' parts."""
    columns, one = _scaling(item_users, method)
    if not len(columns):
        return np.empty(0), np.empty((0, 0))
    width = min(method.svd.rank + SPARE_COLUMNS, len(columns))
    squares, basis = _left_singular(np.random.default_rng(SEED).standard_normal((len(columns), width)))
    step = max(8, STRIP_CELLS // len(columns) // 8 * 8)
    for _ in range(method.svd.passes):
        for strip in np.split(basis, range(step, width, step), axis=1):  # in place, since it may take gigabytes
            np.multiply(multiply(strip * columns[:, None]), (columns / one)[:, None], out=strip)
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
def _multiply(starts: Array, items: Array, weights: Array, basis: Array) -> Array:
    width = basis.shape[1]
    product = np.zeros(basis.shape, np.int64)
    total, term = np.zeros(width, np.float64), np.zeros(width, np.int64)
    read, written = basis.ravel(), product.ravel()
    for u in range(len(weights)):
        for cell in range(starts[u], starts[u + 1]):
            a, coming = np.uint32(items[cell]), items[min(cell + AHEAD, len(items) - 1)] * width
            prefetch_run(read, coming, coming + width)
            prefetch_run(written, coming, coming + width)
            for k in range(width):
                total[k] += basis[a, k]
        for k in range(width):
            term[k], total[k] = np.rint(total[k] * weights[u]), 0.0
        for b in items[starts[u] : starts[u + 1]]:
            for k in range(width):
                product[np.uint32(b), k] += term[k]
    return product
