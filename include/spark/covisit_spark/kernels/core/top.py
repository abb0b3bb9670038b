"""The best k of a stream, with at most N per value."""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.items import NULL
from covisit_spark.kernels.core.jit import Array, allocator, helper
from covisit_spark.kernels.core.rules import Rules

VACANT = -(2**63)
PINNED = 2**63 - 1  # the key of an item that is in the list already: it holds a place, and counts towards the cap
LAST = 2**31 - 1


class Top(NamedTuple):
    """A min-heap in keys[1 : k + 1]. It is always full, if only of VACANT keys, so keys[1] is the one to beat."""

    k: Array  # one cell
    keys: Array
    values: Array  # each key's value in the cap's column
    used: Array  # how many keys hold each value
    at_most: int


@allocator
def new_top(capacity: int, rules: Rules) -> Top:
    used = np.zeros(len(rules.cap) if rules.at_most else 0, np.int32)
    keys, values = np.zeros(capacity + 2, np.int64), np.zeros(capacity + 2, np.int32)
    return Top(np.zeros(1, np.int64), keys, values, used, rules.at_most)


@helper
def key_of(score: float, tie: int) -> int:
    """An integer that orders by the score rounded to 32 bits, then by the smaller `tie`."""
    bits = np.int64(np.float32(np.float32(score) + np.float32(0)).view(np.int32))  # the sum turns −0 into 0
    return ((bits ^ ((bits >> 31) & LAST)) << 32) | (LAST - tie)  # type: ignore[return-value]


@helper
def tie_of(key: int) -> int:
    return LAST - (key & LAST)


@helper
def lowest_score(top: Top) -> float:
    """No score under this can enter, even after rounding."""
    if top.keys[1] == VACANT:
        return -np.inf
    bits = top.keys[1] >> 32
    worst = np.float64(np.int32(bits ^ ((bits >> 31) & LAST)).view(np.float32))
    return float(worst - abs(worst) * 1.2e-7 - 1e-44)


@helper
def clear(top: Top, k: int) -> None:
    if top.at_most:
        for place in range(1, top.k[0] + 1):
            top.used[top.values[place]] = 0
    top.k[0] = k
    for place in range(1, k + 1):
        top.keys[place], top.values[place] = VACANT, NULL
    top.keys[k + 1] = PINNED


@helper
def _sink(top: Top, place: int, key: int, value: int, k: int) -> None:
    keys, values = top.keys, top.values
    at = np.uint64(place)  # unsigned, or numba checks each index for wrapping around
    while at + at <= np.uint64(k):
        left = at + at
        child = left + np.uint64(keys[left + np.uint64(1)] < keys[left])
        if keys[child] >= key:
            break
        keys[at], values[at] = keys[child], values[child]
        at = child
    keys[at], values[at] = key, value


@helper
def offer(top: Top, key: int, value: int) -> bool:
    """Let the key in if it beats the worst one, or the worst of its own value when that value is at its cap."""
    if key <= top.keys[1]:
        return False
    place = 1
    if top.at_most:
        if value != NULL and top.used[value] == top.at_most:
            worst = key
            for other in range(1, top.k[0] + 1):
                if top.values[other] == value and top.keys[other] < worst:
                    place, worst = other, top.keys[other]
            if worst == key:
                return False
        if top.values[place] != NULL:
            top.used[top.values[place]] -= 1
        if value != NULL:
            top.used[value] += 1
    _sink(top, place, key, value, top.k[0])
    return True


@helper
def drain(top: Top, out: Array, at: int) -> int:
    """Write the `tie` of each key, best first, from out[at]. Returns where they end."""
    k, end = top.k[0], at
    for place in range(1, k + 1):
        end += VACANT < top.keys[place] < PINNED
        if top.at_most:
            top.used[top.values[place]] = 0
    cell = end
    while cell > at:
        if top.keys[1] != VACANT:
            cell -= 1
            out[cell] = tie_of(top.keys[1])
        key, top.keys[k] = top.keys[k], PINNED
        k -= 1
        _sink(top, 1, key, top.values[k + 1], k)
    return end
