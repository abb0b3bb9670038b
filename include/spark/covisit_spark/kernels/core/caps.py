"""At most N items of a list per value of a column, for any number of columns."""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.items import NULL
from covisit_spark.kernels.core.jit import Array, allocator, helper


class Caps(NamedTuple):
    """Each item's values in the capped columns, and how often a list may hold one value."""

    values: Array  # items × caps
    at_most: Array  # per cap

    def lifted(self) -> "Caps":
        """No caps, for the same items."""
        return Caps(self.values[:, :0], self.at_most[:0])


@allocator
def new_used(caps: Caps) -> Array:
    """Values × caps: how many items of the list hold each."""
    return np.zeros(caps.values.shape, np.int32)


@helper
def is_at_cap(caps: Caps, used: Array, b: int, cap: int) -> bool:
    """Whether the list already holds as many items with b's value as this cap allows."""
    value = caps.values[b, cap]
    return bool(value != NULL and used[value, cap] >= caps.at_most[cap])


@helper
def fits_caps(caps: Caps, used: Array, b: int) -> bool:
    """Whether every cap allows the list to take b."""
    spent = 0
    for cap in range(len(caps.at_most)):
        spent += is_at_cap(caps, used, b, cap)
    return spent == 0


@helper
def count_in_caps(caps: Caps, used: Array, b: int, step: int) -> None:
    """Count b into the list, with a `step` of 1, or out of it, with −1. The item NULL changes nothing."""
    if b == NULL:
        return
    for cap in range(len(caps.at_most)):
        value = caps.values[b, cap]
        if value != NULL:
            used[value, cap] += step
