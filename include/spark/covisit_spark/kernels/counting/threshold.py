"""What a count must exceed to be among the best k so far. A histogram keeps it at constant cost per count."""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.jit import Array, allocator, helper

LEVELS = 4096
# A walk's sum is filed by its exponent and first 6 bits, from 2^−36 up.
WALK_SHIFT = 52 - 6
WALK_BASE = (1023 - 36) << 6


class Threshold(NamedTuple):
    counts: Array  # how many were admitted at each level
    state: Array  # the level to exceed, how many exceed it, and the highest level


@allocator
def new_threshold() -> Threshold:
    return Threshold(np.zeros(LEVELS, np.int32), np.zeros(3, np.int64))


@helper
def lower(threshold: Threshold) -> None:
    for level in range(np.uint64(threshold.state[2] + 1)):
        threshold.counts[level] = 0
    threshold.state[0] = threshold.state[1] = threshold.state[2] = 0


@helper
def admit(threshold: Threshold, level: int, k: int) -> int:
    """Note a level. Returns the new threshold: k of those noted are at least at that level, or it is 0."""
    level = min(level, LEVELS - 1)
    floor = threshold.state[0]
    if level > floor:
        threshold.counts[np.uint64(level)] += 1
        over = threshold.state[1] + 1
        while over >= k:
            floor += 1
            over -= threshold.counts[np.uint64(floor)]
        threshold.state[0], threshold.state[1], threshold.state[2] = floor, over, max(threshold.state[2], level)
    return int(floor)


@helper
def admit_walk(threshold: Threshold, bits: int, k: int) -> int:
    """The same for the bits of a positive float."""
    floor = admit(threshold, (bits >> WALK_SHIFT) - WALK_BASE, k)
    return (floor + WALK_BASE) << WALK_SHIFT if floor else 0
