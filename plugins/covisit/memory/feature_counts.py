"""The counts that the ranker's features are computed from, for a log in memory."""

import numpy as np
import pyarrow as pa

from covisit.memory.events import places
from covisit.memory.neighbour_model import NeighbourModel
from covisit.memory.threads import each, slices
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.counting.log import Log
from covisit_spark.kernels.learning.counts import (
    Counts,
    Link,
    LinkCounter,
    interleaved,
    latest_time,
    links_of,
    tallies_of,
)
from covisit_spark.kernels.learning.event_sequences import event_sequences_of
from covisit_spark.settings.method import Method


def to_item_numbers(events: Rows, ids: pa.Array, model: NeighbourModel) -> Rows:
    """Turn the events' items from places in `ids` into the model's item numbers. Items without users are dropped."""
    numbers = model.items.counted(places(ids, model.log.item_ids))[events.items]
    return events.with_columns(items=numbers).where(numbers >= 0)


def customer_sequences(model: NeighbourModel) -> Rows:
    """The event sequence of each customer in the model's packed log."""
    events = to_item_numbers(model.further.packed.events, model.further.item_ids, model)
    return event_sequences_of(events, model.log.settings.prediction, model.items.active)


def feature_counts(model: NeighbourModel, sequences: Rows, log: Log) -> Counts:
    """Count the links between items, and each item's own tallies.

    `sequences` has a row per customer of `log`. It holds the events that `model` was fitted to, and any guests'.
    """
    items = model.items
    prediction = model.log.settings.prediction

    def count(link: Link) -> Rows:
        linker = LinkCounter(link, sequences, log.keys, log.types, items, model.method)
        return Rows.concat(each(linker.rows, slices(np.arange(items.active), Method())))

    links = interleaved([count(link) for link in links_of(prediction).values()])
    tallies = tallies_of(sequences, log.types, prediction, items.active, latest_time(sequences))
    return Counts(links, tallies, log.types)
