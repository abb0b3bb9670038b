"""Sorting distinct 64-bit keys, with hardly a branch for the processor to mispredict."""

import numpy as np

from covisit_spark.kernels.core.bits import above_64, bit_count
from covisit_spark.kernels.core.jit import Array, helper

LEAF = 64  # a part of up to this many keys is sorted by counting the keys above each


@helper
def sort_best(keys: Array, size: int, k: int, out: Array, stack: Array) -> None:
    """Write at least the k largest of keys[:size] to `out`, descending, by a quicksort that stops early.

    It reorders `keys`, which needs LEAF spare cells at its end. `stack` is scratch space.
    """
    low = 0
    depth = 0
    stack[0] = size
    while low < min(k, size):
        high = stack[depth]
        if high - low > LEAF:
            depth += 1
            stack[depth] = _partition(keys, low, high)
            continue
        inside = -1 if high - low == LEAF else (1 << (high - low)) - 1  # a bit for each key of this part
        for cell in range(np.uint64(low), np.uint64(high)):
            larger_keys = bit_count(above_64(keys, low, keys[cell]) & inside)
            out[np.uint64(low + larger_keys)] = keys[cell]
        low = high
        depth = depth - 1


@helper
def _partition(keys: Array, low: int, high: int) -> int:
    """Move the keys above a pivot to the front. Returns where the rest begin; neither part is empty."""
    step = (high - low) // 4
    one = keys[low + step]
    two = keys[low + 2 * step]
    three = keys[low + 3 * step]
    pivot = max(min(one, two), min(max(one, two), three))  # their median
    edge = np.uint64(low)
    for cell in range(np.uint64(low), np.uint64(high)):
        key = keys[cell]
        keys[cell] = keys[edge]
        keys[edge] = key
        edge += np.uint64(key > pivot)
    return max(np.int64(edge), low + 1)  # type: ignore[return-value]
