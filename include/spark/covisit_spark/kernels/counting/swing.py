"""Swing (Yang et al., arXiv 2010.05525): two groups that share a and b count for more, the less else they share."""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.jit import Array, allocator
from covisit_spark.kernels.counting.groups import FIRST_TO, has_role
from covisit_spark.kernels.counting.reach import Found, GroupArrays, find_counted

ALPHA = 1.0
# A group's weight is (L(u) + OFFSET) ** POWER.
OFFSET = 5.0
POWER = -0.35


class Holders(NamedTuple):
    """Scratch space for `add_swing`, with a cell per item. It is all 0 between calls."""

    # Where the sampled groups that hold the item are filed.
    begins: Array
    ends: Array
    weights: Array  # the item's weight in the current group


@allocator
def new_holders(size: int) -> Holders:
    return Holders(np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros(size, np.float64))


@allocator
def _items_of_groups(groups: GroupArrays, sample: Array) -> Array:
    """The `to` items of each group, one group after another."""
    size = count = 0
    for group in sample:
        size += groups.sizes[group]
    items = np.empty(size, np.int32)
    for group in sample:
        for cell in range(groups.starts[group], groups.starts[group + 1]):
            if has_role(groups.roles, cell, FIRST_TO):
                items[count] = groups.items[cell]
                count += 1
    return items


@allocator
def add_swing(groups: GroupArrays, sample: Array, a: int, found: Found, holders: Holders, sums: Array) -> None:
    """Add every pair of the groups in `sample` to `sums`. Each meets the earlier ones through the items they share."""
    begins, ends, weights = holders
    all_items = _items_of_groups(groups, sample)
    capacity = 1

    # Reserve a run of `others` for each item, with a cell for each group that holds it.
    for b in all_items:
        ends[b] += 1
    for b in all_items:
        if not begins[b]:
            holder_count = int(ends[b])
            begins[b] = ends[b] = capacity
            capacity += holder_count
    others = np.empty(capacity, np.uint32)
    other_weights = np.empty(capacity, np.float64)
    shared = np.zeros(len(sample), np.int32)
    first = 0
    for place, group in enumerate(sample):
        group_items = all_items[first : first + groups.sizes[group]]
        first += len(group_items)
        weight = (len(group_items) + OFFSET) ** POWER
        for cell in range(find_counted(groups, group, a, found)):
            weights[found.items[cell]] = weight * found.weights[cell]
        # Count the items that this group shares with each earlier one.
        for b in group_items:
            for cell in range(np.uint64(begins[b]), np.uint64(ends[b])):
                shared[others[cell]] += 1
        # Pair it with each earlier group that holds b, and then file it as a holder of b.
        for b in group_items:
            if b != a and weights[b]:
                total = 0.0
                for cell in range(np.uint64(begins[b]), np.uint64(ends[b])):
                    total += other_weights[cell] / (ALPHA + shared[others[cell]])
                sums[b] += weights[b] * total
            others[ends[b]] = place
            other_weights[ends[b]] = weights[b]
            weights[b] = 0.0
            ends[b] += 1
        for other in range(place):
            shared[other] = 0
    for b in all_items:
        begins[b] = ends[b] = 0
