"""Which items one group counts for the item in hand, and how much."""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.jit import Array, allocator, helper
from covisit_spark.kernels.counting.groups import FIRST_TO, FROM, TO, Groups, plays
from covisit_spark.settings.lists import Grouping
from covisit_spark.settings.options import MOST

FAR = 1 << 40  # the place of an event that has not happened


class Sequences(NamedTuple):
    """Groups as a kernel takes them, with the rule for a pair of events. A column that they lack is empty."""

    starts: Array
    items: Array
    roles: Array
    places: Array
    keys: Array
    sizes: Array
    forward: bool
    reach: int
    decays: Array  # what a group counts, by the places between the two events


class Found(NamedTuple):
    items: Array
    weights: Array
    nearest: Array  # per item; 0 between calls


def sequences_of(groups: Groups, grouping: Grouping) -> Sequences:
    cells, keys, sizes = groups
    roles, places = cells.columns.get("roles", np.empty(0, np.int8)), cells.columns.get("places", np.empty(0, np.int32))
    decays = grouping.decay ** np.maximum(np.arange(-1.0, places.max(initial=0) + 1), 0)
    rule = grouping.direction == "forward", grouping.reach or MOST, decays
    return Sequences(cells.starts, cells.items, roles, places, keys, np.asarray(sizes, np.int32), *rule)


@allocator
def new_found(active: int) -> Found:
    return Found(np.empty(active, np.int32), np.ones(active, np.float64), np.zeros(active, np.int32))


@helper
def _note(found: Found, count: int, b: int, distance: int) -> int:
    known, distance = found.nearest[b], max(distance, 1)
    if not known:
        found.items[count] = b
    found.nearest[b] = min(known, distance) if known else distance
    return count + (not known)


@helper
def find(groups: Sequences, group: int, a: int, found: Found) -> int:
    """Write the items that the group counts for a, each once, and their weights. Returns how many there are."""
    first, stop, count = groups.starts[group], groups.starts[group + 1], 0
    items, roles, places = groups.items, groups.roles, groups.places
    if not len(places):
        for cell in range(first, stop):
            if plays(roles, cell, FIRST_TO):
                found.items[np.uint64(count)] = items[np.uint64(cell)]
                count += 1
        return count
    latest = earlier = -FAR  # the places of a's last event, and of its last before this place
    for cell in range(first, stop):
        if latest < places[cell]:
            earlier = latest
        distance = places[cell] - (earlier if groups.forward else latest)
        if items[cell] == a and roles[cell] & FROM:
            latest = places[cell]
        elif roles[cell] & TO and distance <= groups.reach:
            count = _note(found, count, items[cell], distance)
    coming = FAR
    for cell in range(first - 1 if groups.forward else stop - 1, first - 1, -1):
        if items[cell] == a and roles[cell] & FROM:
            coming = places[cell]
        elif roles[cell] & TO and coming - places[cell] <= groups.reach:
            count = _note(found, count, items[cell], coming - places[cell])
    for place in range(count):
        b = found.items[place]
        found.weights[place], found.nearest[b] = groups.decays[found.nearest[b]], 0
    return count
