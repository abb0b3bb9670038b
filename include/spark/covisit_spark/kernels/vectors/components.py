"""The connected components of the items: two items are connected if a user has both."""

import numpy as np

from covisit_spark.kernels.core.jit import Array, helper, jit
from covisit_spark.kernels.core.rows import Rows


def pieces(histories: Rows, n_items: int) -> Array:
    """Label each of `n_items` items with the smallest item number of its connected component."""
    return _connect(histories.starts, histories.items, int(n_items))


def merge_components(a: Array, b: Array) -> Array:
    """Merge the component labels of two shards of users: each item is connected to both of its labels."""
    links = np.stack([np.arange(len(a)), a, b], axis=1).astype(np.int32)
    return _connect(np.arange(len(a) + 1) * 3, links.ravel(), len(a))


@helper
def _root(parent: Array, item: int) -> int:
    while parent[item] != item:
        parent[item] = parent[parent[item]]
        item = parent[item]
    return item


@jit
def _connect(starts: Array, items: Array, size: int) -> Array:
    """Union-find, which joins the items of each row."""
    parent = np.empty(size, np.int32)
    for item in range(size):
        parent[item] = item
    for row in range(len(starts) - 1):
        for cell in range(starts[row] + 1, starts[row + 1]):
            one = _root(parent, items[cell - 1])
            other = _root(parent, items[cell])
            parent[max(one, other)] = min(one, other)
    for item in range(size):
        parent[item] = parent[parent[item]]  # a parent is smaller, so its own is final by now
    return parent
