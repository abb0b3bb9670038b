"""What the held-out events say that each list should have held."""

from typing import NamedTuple

import numpy as np

from covisit.accuracy.metrics import pair_keys
from covisit.accuracy.split import pair_draws
from covisit.memory.events import Events
from covisit.memory.interactions import Interactions
from covisit_spark.errors import CovisitError
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.vectors.clusters import run_starts


class Truth(NamedTuple):
    users: Array  # codes, ascending
    chosen: Rows  # each one's distinct new items
    events: Events  # the held-out events that those come from


def numbers_of(log: Interactions, codes: Array) -> Array:
    """Item numbers. An item that the log has not seen gets one past them all, so that it counts as a miss."""
    return np.where(log.numbers[codes] >= 0, log.numbers[codes], len(log.item_ids) + codes)


def truth_of(log: Interactions, test: Events) -> Truth:
    """Users without a history get no list, and seen items are never listed, so neither is held against the lists."""
    histories = log.histories
    seen = pair_keys(histories.spread(np.arange(histories.count)), histories.items)
    keys = pair_keys(test.users, numbers_of(log, test.items))
    usable = (histories.lengths[test.users] > 0) & (seen.take(np.searchsorted(seen, keys), mode="clip") != keys)
    if not usable.any():
        raise CovisitError(
            "Nothing can be measured: no user with earlier events has a new item among the held-out ones. "
            "Give a log in which users return, hold out more with --share, or check that a test file has the same ids."
        )
    keys = np.unique(keys[usable])
    starts = run_starts(keys >> 32)
    return Truth(keys[starts[:-1]] >> 32, Rows(starts, {"items": keys & 0xFFFFFFFF}), test.take(usable))


def next_items(log: Interactions, truth: Truth, seed: int) -> tuple[Array, Array]:
    """Per user, the last item before the split and the first new one after it. Without times, one of each at random."""
    before = log.events.take(np.isin(log.events.users, truth.users))
    return numbers_of(log, _earliest(before, -1, seed)), numbers_of(log, _earliest(truth.events, 1, seed))


def _earliest(events: Events, direction: int, seed: int) -> Array:
    _, draws, pairs = pair_draws(events, seed + 3)
    times = np.zeros(len(events)) if events.times is None else np.nan_to_num(events.times)
    order = np.lexsort((draws[pairs], direction * times, events.users))
    return events.items[order[run_starts(events.users[order])[:-1]]]
