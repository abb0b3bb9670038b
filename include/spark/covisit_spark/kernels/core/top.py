"""The best k of a stream, within the caps.

Under one cap, a better item can simply take the place of the worst of its value. Under several, that can open a place
for an item that was turned away. But going down the ranking takes at least 1/c of any set that fits c caps. So a Top
of c × k such items shows that nothing under them is among the best k, and whoever offers must keep the rest.
"""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.caps import Caps, is_spent, new_used, tally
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
    items: Array  # each key's, or NULL
    caps: Caps
    used: Array


@allocator
def new_top(capacity: int, rules: Rules) -> Top:
    room = capacity * max(len(rules.caps.at_most), 1) + 2
    keys, items = np.zeros(room, np.int64), np.zeros(room, np.int32)
    return Top(np.zeros(1, np.int64), keys, items, rules.caps, new_used(rules.caps))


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
def _release(top: Top) -> None:
    for place in range(1, top.k[0] + 1 if len(top.caps.at_most) else 0):
        tally(top.caps, top.used, top.items[place], -1)
        top.items[place] = NULL


@helper
def clear(top: Top, k: int) -> None:
    _release(top)
    k *= max(len(top.caps.at_most), 1)
    top.k[0] = k
    for place in range(1, k + 1):
        top.keys[place], top.items[place] = VACANT, NULL
    top.keys[k + 1] = PINNED


@helper
def sink(keys: Array, values: Array, place: int, key: int, value: int, k: int) -> None:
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
def heapify(keys: Array, values: Array, count: int) -> None:
    """Make a min-heap of keys[1 : count + 1]."""
    keys[count + 1] = PINNED
    for place in range(count // 2, 0, -1):
        sink(keys, values, place, keys[place], values[place], count)


@helper
def drop_least(keys: Array, values: Array, count: int) -> int:
    """Returns how many keys the heap then has."""
    key, keys[count] = keys[count], PINNED
    sink(keys, values, 1, key, values[count], count - 1)
    return count - 1


@helper
def _rival(top: Top, key: int, b: int) -> int:
    """The place that b would take: that of the worst with a value of b's that is at its cap, or 1. 0 for none."""
    place = NULL
    for cap in range(len(top.caps.at_most)):
        if is_spent(top.caps, top.used, b, cap):
            worst, at = key, 0
            for other in range(1, top.k[0] + 1):
                held = top.items[other]
                if top.keys[other] < worst and held != NULL and top.caps.values[held, cap] == top.caps.values[b, cap]:
                    worst, at = top.keys[other], other
            place = at if place in (NULL, at) else 0
    return 1 if place == NULL else place


@helper
def offer(top: Top, key: int, b: int) -> bool:
    """Let an item's key in if it beats its rival. Returns whether it may be among the best. NULL is never capped."""
    if key <= top.keys[1]:
        return False
    place = 1
    if len(top.caps.at_most):
        place = 1 if b == NULL or key == PINNED else _rival(top, key, b)
        if place == 0:
            return len(top.caps.at_most) > 1
        tally(top.caps, top.used, top.items[place], -1)
        tally(top.caps, top.used, b, 1)
    sink(top.keys, top.items, place, key, b, top.k[0])
    return True


@helper
def drain(top: Top, out: Array, at: int) -> int:
    """Write the `tie` of each key, best first, from out[at]. Returns where they end."""
    k, end = top.k[0], at
    for place in range(1, k + 1):
        end += VACANT < top.keys[place] < PINNED
    _release(top)
    cell = end
    while cell > at:
        if top.keys[1] != VACANT:
            cell -= 1
            out[cell] = tie_of(top.keys[1])
        k = drop_least(top.keys, top.items, k)
    return end
