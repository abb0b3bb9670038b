"""E(a,b): how many of a's users would meet b by activity and popularity alone."""

import numpy as np

from covisit_spark.kernels.core.jit import Array, jit
from covisit_spark.kernels.core.rows import Rows, starts_of


def expected(pairs: Rows, histograms: Rows, pi: float) -> Array:
    """Compute E for each pair: the sum over a's users of 1 / (1 + π·fu·fi).

    `pairs` has each b's `fi`. The same row of `histograms` has the distinct `fu` of a's users, descending, and the
    number of `users` with each.
    """
    fu = histograms.columns["fu"]
    users = histograms.columns["users"]
    return _expected(pairs.starts, pairs.columns["fi"], histograms.starts, fu, users, float(pi))


def activity(items: Array, lengths: Array, size: int, active: int) -> Rows:
    """The `histograms` that `expected` takes, for `size` items. Each (user, item) gives its item and the user's L."""
    keys, users = np.unique(items * np.int64(active + 1) + lengths, return_counts=True)
    items, lengths = np.divmod(keys, active + 1)
    return Rows(starts_of(np.bincount(items, minlength=size)), {"fu": (active - lengths) / lengths, "users": users})


@jit
def _expected(starts: Array, fi: Array, bin_starts: Array, fu: Array, users: Array, pi: float) -> Array:
    out = np.empty(len(fi), np.float64)
    distinct = np.empty(len(fi), np.float64)
    sums = np.empty(len(fi), np.float64)
    for row in range(len(starts) - 1):
        # E depends on b only through fi, and items of equal fi are adjacent.
        distinct_count = 0
        for cell in range(starts[row], starts[row + 1]):
            if distinct_count == 0 or fi[cell] != distinct[distinct_count - 1]:
                distinct[distinct_count] = fi[cell]
                sums[distinct_count] = 0.0
                distinct_count += 1
        # With the histogram outermost, the divisions vectorise and each sum keeps its order.
        for bin_ in range(bin_starts[row], bin_starts[row + 1]):
            odds = pi * fu[bin_]
            weight = users[bin_]
            for i in range(distinct_count):
                sums[i] += weight / (1.0 + odds * distinct[i])
        at = 0
        for cell in range(starts[row], starts[row + 1]):
            at += fi[cell] != distinct[at]
            out[cell] = sums[at]
    return out
