"""From events in memory to histories: what the `basic` and `index` steps do in SQL."""

import numpy as np

from covisit_spark.kernels.core.jit import Array, jit
from covisit_spark.kernels.core.rows import Rows, starts_of


def number(users: Array, items: Array, n_users: int, id_order: Array, limit: int | None) -> tuple[Rows, Array, Array]:
    """Each user's distinct items (none for a bot), then the code and the L of each item number.

    `users` and `items` are 32-bit codes from 0, and `id_order` is the item codes in the order of their ids.
    """
    starts, ends, holders, lengths = _holders(users, items, n_users, len(id_order), limit or len(id_order))
    popularity = ends - starts
    codes = id_order[np.argsort(popularity[id_order], kind="stable")]
    codes = codes[popularity[codes] > 0]
    user_starts = starts_of(lengths)
    histories = Rows(user_starts, {"items": _histories(starts[codes], ends[codes], holders, user_starts)})
    return histories, codes, popularity[codes]


@jit
def first_seen(values: Array, least: int, span: int) -> tuple[Array, Array]:
    """What `pandas.factorize` gives, without hashing, for integers that lie within `span` of the least."""
    code_of, codes, distinct = np.full(span, -1, np.int32), np.empty(len(values), np.int32), np.empty(span, np.int64)
    count = 0
    for row in range(len(values)):
        place = np.uint64(values[row] - least)
        if code_of[place] < 0:
            code_of[place], distinct[count] = count, values[row]
            count += 1
        codes[row] = code_of[place]
    return codes, distinct[:count]


@jit
def _holders(users: Array, items: Array, n_users: int, n_items: int, limit: int) -> tuple[Array, Array, Array, Array]:
    """Where each item's distinct users start and end in one array, that array, and L(u)."""
    starts, ends = np.zeros(n_items + 1, np.int64), np.empty(n_items, np.int64)
    for event in range(len(items)):
        starts[np.uint32(items[event] + 1)] += 1
    for b in range(n_items):
        starts[b + 1] += starts[b]
        ends[b] = starts[b]
    holders = np.empty(len(users), np.int32)
    for event in range(len(items)):
        code = np.uint32(items[event])
        holders[np.uint64(ends[code])] = users[event]
        ends[code] += 1
    lengths, last_item = np.zeros(n_users, np.int32), np.zeros(n_users, np.int32)
    for b in range(n_items):
        end = np.uint64(starts[b])
        for cell in range(np.uint64(starts[b]), np.uint64(ends[b])):
            u = np.uint32(holders[cell])
            if last_item[u] != b + 1:
                last_item[u], holders[end] = b + 1, u
                lengths[u] += 1
                end += np.uint64(1)
        ends[b] = end
    bots = 0
    for user in range(n_users):
        if lengths[user] > limit:
            lengths[user] = 0
            bots += 1
    for b in range(n_items if bots else 0):
        kept = starts[b]
        for user in holders[starts[b] : ends[b]]:
            holders[kept] = user
            kept += lengths[user] > 0
        ends[b] = kept
    return starts[:-1], ends, holders, lengths


@jit
def _histories(starts: Array, ends: Array, holders: Array, user_starts: Array) -> Array:
    items, filled = np.empty(user_starts[-1], np.int32), user_starts.copy()
    for b in range(len(starts)):
        for cell in range(np.uint64(starts[b]), np.uint64(ends[b])):
            u = np.uint32(holders[cell])
            items[np.uint64(filled[u])] = b
            filled[u] += 1
    return items
