"""E(a,b): how many of a's users would meet b by activity and popularity alone."""

import numpy as np

from covisit_spark.kernels.core.jit import Array, jit
from covisit_spark.kernels.core.rows import Rows, starts_of


def expected(pairs: Rows, histograms: Rows, pi: float) -> Array:
    """E for each cell of `pairs` (`fi`), from the same row of `histograms` (`fu`, descending, and `users`)."""
    fu, users = histograms.columns["fu"], histograms.columns["users"]
    return _expected(pairs.starts, pairs.columns["fi"], histograms.starts, fu, users, float(pi))


def activity(items: Array, lengths: Array, size: int, active: int) -> Rows:
    """The histograms of `size` items, from each pair's item and L(u)."""
    keys, users = np.unique(items * np.int64(active + 1) + lengths, return_counts=True)
    items, lengths = np.divmod(keys, active + 1)
    return Rows(starts_of(np.bincount(items, minlength=size)), {"fu": (active - lengths) / lengths, "users": users})


@jit
def _expected(starts: Array, fi: Array, bins: Array, fu: Array, users: Array, pi: float) -> Array:
    out = np.empty(len(fi), np.float64)
    distinct, sums = np.empty(len(fi), np.float64), np.empty(len(fi), np.float64)
    for row in range(len(starts) - 1):
        # E depends on b only through fi, and items of equal fi are adjacent.
        size = 0
        for cell in range(starts[row], starts[row + 1]):
            if size == 0 or fi[cell] != distinct[size - 1]:
                distinct[size], sums[size] = fi[cell], 0.0
                size += 1
        # With the histogram outermost, the divisions vectorise and each sum keeps its order.
        for bin_ in range(bins[row], bins[row + 1]):
            odds, weight = pi * fu[bin_], users[bin_]
            for i in range(size):
                sums[i] += weight / (1.0 + odds * distinct[i])
        at = 0
        for cell in range(starts[row], starts[row + 1]):
            at += fi[cell] != distinct[at]
            out[cell] = sums[at]
    return out
