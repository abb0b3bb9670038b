"""Keeping the best k items of a stream, within the caps.

Under one cap, a better item simply replaces the worst that shares its value. Under several caps, a replacement can
free a place for an item that was turned away earlier, so the heap alone cannot give the answer. It still gives a
floor: going down the ranking takes at least 1/c of any set that fits c caps, so nothing below c × k such items can be
among the best k. The caller keeps all that `offer` accepts, and picks the best k at the end.
"""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.caps import Caps, count_in_caps, is_at_cap, new_used
from covisit_spark.kernels.core.items import NULL
from covisit_spark.kernels.core.jit import Array, allocator, helper
from covisit_spark.kernels.core.rules import Rules

VACANT = -(2**63)  # the key of an empty place, which any other key beats
PINNED = 2**63 - 1  # the key of an item that is in the list already: it holds a place, and counts towards the cap
INT32_MAX = 2**31 - 1


class TopK(NamedTuple):
    """A min-heap in keys[1 : k + 1]. It is always full, if only of VACANT keys, so keys[1] is the one to beat."""

    k: Array  # one cell
    keys: Array
    items: Array  # each key's, or NULL
    caps: Caps
    used: Array  # from `new_used`


@allocator
def new_top(capacity: int, rules: Rules) -> TopK:
    """A heap for up to `capacity` items. Call `clear` before each use."""
    size = capacity * max(len(rules.caps.at_most), 1) + 2
    keys = np.zeros(size, np.int64)
    items = np.zeros(size, np.int32)
    return TopK(np.zeros(1, np.int64), keys, items, rules.caps, new_used(rules.caps))


@helper
def key_of(score: float, tie: int) -> int:
    """Pack a score and a tie-breaker into one integer. It orders by the score in 32 bits, then by the smaller `tie`."""
    bits = np.int64(np.float32(np.float32(score) + np.float32(0)).view(np.int32))  # the sum turns −0 into 0
    ordered = bits ^ ((bits >> 31) & INT32_MAX)  # a negative float's bits are flipped, so that they order as integers
    return (ordered << 32) | (INT32_MAX - tie)  # type: ignore[return-value]


@helper
def tie_of(key: int) -> int:
    """The `tie` that a key was made with."""
    return INT32_MAX - (key & INT32_MAX)


@helper
def lowest_score(top: TopK) -> float:
    """No score under this can enter, even after rounding."""
    if top.keys[1] == VACANT:
        return -np.inf
    bits = top.keys[1] >> 32
    worst = np.float64(np.int32(bits ^ ((bits >> 31) & INT32_MAX)).view(np.float32))
    return float(worst - abs(worst) * 1.2e-7 - 1e-44)


@helper
def _release_caps(top: TopK) -> None:
    """Stop counting the heap's items towards the caps."""
    if len(top.caps.at_most):
        for place in range(1, top.k[0] + 1):
            count_in_caps(top.caps, top.used, top.items[place], -1)
            top.items[place] = NULL


@helper
def clear(top: TopK, k: int) -> None:
    """Empty the heap, and let it keep the best k from now on."""
    _release_caps(top)
    k *= max(len(top.caps.at_most), 1)
    top.k[0] = k
    for place in range(1, k + 1):
        top.keys[place] = VACANT
        top.items[place] = NULL
    top.keys[k + 1] = PINNED


@helper
def sift_down(keys: Array, values: Array, place: int, key: int, value: int, k: int) -> None:
    """Put a key and its value at `place` of a min-heap of k keys, and move them down to where they belong."""
    at = np.uint64(place)  # unsigned, or numba checks each index for wrapping around
    while at + at <= np.uint64(k):
        left = at + at
        child = left + np.uint64(keys[left + np.uint64(1)] < keys[left])
        if keys[child] >= key:
            break
        keys[at] = keys[child]
        values[at] = values[child]
        at = child
    keys[at] = key
    values[at] = value


@helper
def heapify(keys: Array, values: Array, count: int) -> None:
    """Make a min-heap of keys[1 : count + 1]."""
    keys[count + 1] = PINNED
    for place in range(count // 2, 0, -1):
        sift_down(keys, values, place, keys[place], values[place], count)


@helper
def pop_smallest(keys: Array, values: Array, count: int) -> int:
    """Remove the smallest key of a min-heap. Returns how many keys remain."""
    last_key = keys[count]
    keys[count] = PINNED
    sift_down(keys, values, 1, last_key, values[count], count - 1)
    return count - 1


@helper
def _place_to_take(top: TopK, key: int, b: int) -> int:
    """The place of the item that b would replace, or 0 if it can replace none.

    That is the worst item that shares a value of b's which is at its cap. With no cap in the way, it is the worst.
    """
    place = NULL
    for cap in range(len(top.caps.at_most)):
        if is_at_cap(top.caps, top.used, b, cap):
            worst_key = key
            worst_place = 0
            for other in range(1, top.k[0] + 1):
                other_item = top.items[other]
                if (
                    top.keys[other] < worst_key
                    and other_item != NULL
                    and top.caps.values[other_item, cap] == top.caps.values[b, cap]
                ):
                    worst_key = top.keys[other]
                    worst_place = other
            place = worst_place if place in (NULL, worst_place) else 0
    return 1 if place == NULL else place


@helper
def offer(top: TopK, key: int, b: int) -> bool:
    """Let item b in with this key, if it can replace another. Returns whether it may be among the best.

    The item NULL is never capped.
    """
    if key <= top.keys[1]:
        return False
    place = 1
    if len(top.caps.at_most):
        place = 1 if b == NULL or key == PINNED else _place_to_take(top, key, b)
        if place == 0:
            return len(top.caps.at_most) > 1
        count_in_caps(top.caps, top.used, top.items[place], -1)
        count_in_caps(top.caps, top.used, b, 1)
    sift_down(top.keys, top.items, place, key, b, top.k[0])
    return True


@helper
def drain(top: TopK, out: Array, at: int) -> int:
    """Empty the heap into `out` from `at` on, as the `tie` of each key, best first. Returns where they end."""
    k = top.k[0]
    end = at
    for place in range(1, k + 1):
        end += VACANT < top.keys[place] < PINNED
    _release_caps(top)
    cell = end
    while cell > at:
        if top.keys[1] != VACANT:
            cell -= 1
            out[cell] = tie_of(top.keys[1])
        k = pop_smallest(top.keys, top.items, k)
    return end
