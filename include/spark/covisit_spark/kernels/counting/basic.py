"""From events in memory to histories: what the `basic` and `index` steps do in SQL."""

import numpy as np

from covisit_spark.kernels.core.jit import Array, jit
from covisit_spark.kernels.core.rows import Rows, starts_of


def number(users: Array, items: Array, n_users: int, id_order: Array, limit: int | None) -> tuple[Rows, Array, Array]:
    """Number the items by ascending L, and gather each user's distinct items. A user with over `limit` items gets none.

    `users` and `items` have a 32-bit code from 0 for each event. `id_order` is the item codes, sorted by id.
    Returns the histories, and the code and the L of each item number.
    """
    starts, ends, item_users, lengths = _users_by_item(users, items, n_users, len(id_order), limit or len(id_order))
    popularity = ends - starts
    codes = id_order[np.argsort(popularity[id_order], kind="stable")]
    codes = codes[popularity[codes] > 0]
    user_starts = starts_of(lengths)
    histories = Rows(user_starts, {"items": _histories(starts[codes], ends[codes], item_users, user_starts)})
    return histories, codes, popularity[codes]


@jit
def first_seen(values: Array, least: int, span: int) -> tuple[Array, Array]:
    """What `pandas.factorize` gives, without hashing, for integers that lie within `span` of the least."""
    code_of = np.full(span, -1, np.int32)
    codes = np.empty(len(values), np.int32)
    distinct = np.empty(span, np.int64)
    count = 0
    for row in range(len(values)):
        place = np.uint64(values[row] - least)
        if code_of[place] < 0:
            code_of[place] = count
            distinct[count] = values[row]
            count += 1
        codes[row] = code_of[place]
    return codes, distinct[:count]


@jit
def _users_by_item(
    users: Array, items: Array, n_users: int, n_items: int, limit: int
) -> tuple[Array, Array, Array, Array]:
    """Where each item's distinct users start and end in one array, that array, and L(u)."""
    # Sort the events' users by item.
    starts = np.zeros(n_items + 1, np.int64)
    ends = np.empty(n_items, np.int64)
    for event in range(len(items)):
        starts[np.uint32(items[event] + 1)] += 1
    for b in range(n_items):
        starts[b + 1] += starts[b]
        ends[b] = starts[b]
    item_users = np.empty(len(users), np.int32)
    for event in range(len(items)):
        code = np.uint32(items[event])
        item_users[np.uint64(ends[code])] = users[event]
        ends[code] += 1

    # Keep each user once per item.
    lengths = np.zeros(n_users, np.int32)
    last_item = np.zeros(n_users, np.int32)
    for b in range(n_items):
        end = np.uint64(starts[b])
        for cell in range(np.uint64(starts[b]), np.uint64(ends[b])):
            u = np.uint32(item_users[cell])
            if last_item[u] != b + 1:
                last_item[u] = b + 1
                item_users[end] = u
                lengths[u] += 1
                end += np.uint64(1)
        ends[b] = end

    # Drop the users with too many items.
    bots = 0
    for user in range(n_users):
        if lengths[user] > limit:
            lengths[user] = 0
            bots += 1
    if bots:
        for b in range(n_items):
            kept = starts[b]
            for user in item_users[starts[b] : ends[b]]:
                item_users[kept] = user
                kept += lengths[user] > 0
            ends[b] = kept
    return starts[:-1], ends, item_users, lengths


@jit
def _histories(starts: Array, ends: Array, item_users: Array, user_starts: Array) -> Array:
    """From each item's users to each user's items, ascending."""
    items = np.empty(user_starts[-1], np.int32)
    filled = user_starts.copy()
    for b in range(len(starts)):
        for cell in range(np.uint64(starts[b]), np.uint64(ends[b])):
            u = np.uint32(item_users[cell])
            items[np.uint64(filled[u])] = b
            filled[u] += 1
    return items
