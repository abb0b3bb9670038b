"""Which items one group counts for the item in hand, and how much."""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.jit import Array, allocator, helper
from covisit_spark.kernels.counting.groups import FIRST_TO, FROM, TO, Groups, has_role
from covisit_spark.settings.lists import Grouping
from covisit_spark.settings.options import MOST

NEVER = 1 << 40  # the place of an event that has not happened


class GroupArrays(NamedTuple):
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
    """The items that one group counts for the item in hand, and their weights."""

    items: Array
    weights: Array
    nearest: Array  # per item: its least distance from the item in hand; 0 between calls


def group_arrays(groups: Groups, grouping: Grouping) -> GroupArrays:
    """Put the groups and their rule into the form that a kernel takes."""
    cells = groups.cells
    places = cells.columns.get("places", np.empty(0, np.int32))
    distances = np.arange(places.max(initial=0) + 2.0)
    return GroupArrays(
        starts=cells.starts,
        items=cells.items,
        roles=cells.columns.get("roles", np.empty(0, np.int8)),
        places=places,
        keys=groups.keys,
        sizes=np.asarray(groups.sizes, np.int32),
        forward=grouping.direction == "forward",
        reach=grouping.reach or MOST,
        decays=grouping.decay ** np.maximum(distances - 1, 0),
    )


@allocator
def new_found(active: int) -> Found:
    return Found(np.empty(active, np.int32), np.ones(active, np.float64), np.zeros(active, np.int32))


@helper
def _note(found: Found, count: int, b: int, distance: int) -> int:
    """Add b to the found items, or lower its distance if it is there already. Returns the new count."""
    known = found.nearest[b]
    distance = max(distance, 1)
    if not known:
        found.items[count] = b
    found.nearest[b] = min(known, distance) if known else distance
    return count + (not known)


@helper
def find_counted(groups: GroupArrays, group: int, a: int, found: Found) -> int:
    """Write the items that the group counts for a, each once, and their weights. Returns how many there are."""
    first = groups.starts[group]
    stop = groups.starts[group + 1]
    count = 0
    items = groups.items
    roles = groups.roles
    places = groups.places
    if not len(places):
        for cell in range(first, stop):
            if has_role(roles, cell, FIRST_TO):
                found.items[np.uint64(count)] = items[np.uint64(cell)]
                count += 1
        return count

    # The events that follow one of a.
    latest = earlier = -NEVER  # the places of a's last event, and of its last before this place
    for cell in range(first, stop):
        if latest < places[cell]:
            earlier = latest
        distance = places[cell] - (earlier if groups.forward else latest)
        if items[cell] == a and roles[cell] & FROM:
            latest = places[cell]
        elif roles[cell] & TO and distance <= groups.reach:
            count = _note(found, count, items[cell], distance)

    # The events that come before one of a.
    if not groups.forward:
        coming = NEVER
        for cell in range(stop - 1, first - 1, -1):
            if items[cell] == a and roles[cell] & FROM:
                coming = places[cell]
            elif roles[cell] & TO and coming - places[cell] <= groups.reach:
                count = _note(found, count, items[cell], coming - places[cell])
    for place in range(count):
        b = found.items[place]
        found.weights[place] = groups.decays[found.nearest[b]]
        found.nearest[b] = 0
    return count
