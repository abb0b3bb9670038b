"""What a count must exceed to be among the best k so far. A histogram keeps it at constant cost per count."""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.jit import Array, allocator, helper

LEVELS = 4096
# A walk's sum is filed by its exponent and first 6 bits, from 2^−36 up.
WALK_SHIFT = 52 - 6
WALK_BASE = (1023 - 36) << 6


class Threshold(NamedTuple):
    """A histogram of the counts so far. Each count is filed at a level: a higher count never has a lower level."""

    counts: Array  # how many were admitted at each level
    state: Array  # three cells, which are named below


_FLOOR = 0  # the level to exceed
_ABOVE_FLOOR = 1  # how many counts exceed it
_HIGHEST = 2  # the highest level so far


@allocator
def new_threshold() -> Threshold:
    return Threshold(np.zeros(LEVELS, np.int32), np.zeros(3, np.int64))


@helper
def reset_threshold(threshold: Threshold) -> None:
    state = threshold.state
    for level in range(np.uint64(state[_HIGHEST] + 1)):
        threshold.counts[level] = 0
    state[_FLOOR] = state[_ABOVE_FLOOR] = state[_HIGHEST] = 0


@helper
def admit(threshold: Threshold, level: int, k: int) -> int:
    """Note a level. Returns the new floor: k of the levels so far reach it, or it is 0."""
    state = threshold.state
    level = min(level, LEVELS - 1)
    floor = state[_FLOOR]
    if level > floor:
        threshold.counts[np.uint64(level)] += 1
        above_floor = state[_ABOVE_FLOOR] + 1
        while above_floor >= k:
            floor += 1
            above_floor -= threshold.counts[np.uint64(floor)]
        state[_FLOOR] = floor
        state[_ABOVE_FLOOR] = above_floor
        state[_HIGHEST] = max(state[_HIGHEST], level)
    return int(floor)


@helper
def admit_walk(threshold: Threshold, bits: int, k: int) -> int:
    """`admit` for a positive float, given as its bits. Returns the bits of the new floor."""
    floor = admit(threshold, (bits >> WALK_SHIFT) - WALK_BASE, k)
    return (floor + WALK_BASE) << WALK_SHIFT if floor else 0
