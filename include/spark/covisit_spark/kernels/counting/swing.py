"""Swing (Yang et al., arXiv 2010.05525): two groups that share a and b count for more, the less else they share."""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.jit import Array, allocator
from covisit_spark.kernels.counting.groups import FIRST_TO, plays
from covisit_spark.kernels.counting.reach import Found, Sequences, find

ALPHA = 1.0
OFFSET, POWER = 5.0, -0.35  # w(u) = (L(u) + OFFSET) ** POWER


class Holders(NamedTuple):
    """Per item, all 0 between calls: where its holders among a's groups are filed, and its weight in one group."""

    begins: Array
    ends: Array
    weights: Array


@allocator
def new_holders(size: int) -> Holders:
    return Holders(np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros(size, np.float64))


@allocator
def _held(groups: Sequences, sample: Array) -> Array:
    """The `to` items of each group, one group after another."""
    size = count = 0
    for group in sample:
        size += groups.sizes[group]
    held = np.empty(size, np.int32)
    for group in sample:
        for cell in range(groups.starts[group], groups.starts[group + 1]):
            if plays(groups.roles, cell, FIRST_TO):
                held[count] = groups.items[cell]
                count += 1
    return held


@allocator
def add_swing(groups: Sequences, sample: Array, a: int, found: Found, holders: Holders, sums: Array) -> None:
    """Add every pair of the groups in `sample` to `sums`. Each meets the earlier ones through the items they share."""
    begins, ends, weights = holders
    held, room = _held(groups, sample), 1
    for b in held:
        ends[b] += 1
    for b in held:
        if not begins[b]:
            begins[b], ends[b], room = room, room, room + int(ends[b])
    others, other_weights = np.empty(room, np.uint32), np.empty(room, np.float64)
    shared, first = np.zeros(len(sample), np.int32), 0
    for place, group in enumerate(sample):
        own = held[first : first + groups.sizes[group]]
        first += len(own)
        weight = (len(own) + OFFSET) ** POWER
        for cell in range(find(groups, group, a, found)):
            weights[found.items[cell]] = weight * found.weights[cell]
        for b in own:
            for cell in range(np.uint64(begins[b]), np.uint64(ends[b])):
                shared[others[cell]] += 1
        for b in own:
            if b != a and weights[b]:
                total = 0.0
                for cell in range(np.uint64(begins[b]), np.uint64(ends[b])):
                    total += other_weights[cell] / (ALPHA + shared[others[cell]])
                sums[b] += weights[b] * total
            others[ends[b]], other_weights[ends[b]], weights[b] = place, weights[b], 0.0
            ends[b] += 1
        for other in range(place):
            shared[other] = 0
    for b in held:
        begins[b] = ends[b] = 0
