"""How long a list can grow under the caps. A search for more than that would read the whole catalogue in vain."""

from collections.abc import Callable

import numpy as np

from covisit_spark.kernels.core.caps import is_at_cap, new_used
from covisit_spark.kernels.core.items import NULL
from covisit_spark.kernels.core.jit import Array, jit
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import Baskets, Rules
from covisit_spark.kernels.ranking.writer import Lists, lists_of
from covisit_spark.kernels.vectors.fill_index import FillIndex

#: Given baskets, their lists so far and a length, it finds the rows that bring each list up to that length.
Finder = Callable[[Baskets, Rows, int], Rows]


def within_room(find: Finder, baskets: Baskets, listed: Rows, index: FillIndex, rules: Rules, top_n: int) -> Rows:
    """Call `find` to bring the lists up to `top_n`, but only for lists that can grow, and only as far as they can."""
    if not len(rules.caps.at_most):
        return find(baskets, listed, top_n)
    free = _free_places(lists_of(listed), baskets.group, index.caps.room, rules)
    lengths = np.minimum(listed.lengths + free, top_n)
    can_grow = lengths > listed.lengths
    batches = [np.flatnonzero(can_grow & (lengths == length)) for length in np.unique(lengths[can_grow])]
    if not batches:
        return Rows.empty(listed.count, "items", "score")
    parts = []
    for rows in batches:
        length = int(lengths[rows[0]])
        parts.append(find(baskets.take(rows), listed.take(rows), length))
    found = Rows.concat(parts)
    empty_rows = found.gather(np.zeros(listed.count + 1, np.int64), np.empty(0, np.int64))
    return empty_rows.extend(found, np.concatenate(batches))


@jit
def _free_places(listed: Lists, groups: Array, room: Array, rules: Rules) -> Array:
    """At most how many more items of its group each list can take."""
    caps = rules.caps
    used = new_used(rules.caps)
    free = np.zeros(len(groups), np.int64)
    for row, group in enumerate(groups):
        if group == NULL:
            continue
        listed_items = listed.items[listed.starts[row] : listed.starts[row + 1]]
        free[row] = len(rules.group)
        for cap in range(len(caps.at_most)):
            left = room[group, cap]
            for b in listed_items:
                # A pin may be from outside the group, or beyond the cap, and then uses none of the room.
                if rules.eligible[b] and rules.group[b] == group and not is_at_cap(caps, used, b, cap):
                    left -= 1
                    if caps.values[b, cap] != NULL:
                        used[caps.values[b, cap], cap] += 1
            for b in listed_items:
                if caps.values[b, cap] != NULL:
                    used[caps.values[b, cap], cap] = 0
            free[row] = min(free[row], left)
    return free
