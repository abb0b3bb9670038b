"""The ranker's folds. Each hides some events as answers, and computes the features from the other events alone."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from covisit.memory.events import Events
from covisit.memory.feature_counts import feature_counts, to_item_numbers
from covisit.memory.interactions import number_interactions
from covisit.memory.neighbour_model import NeighbourModel
from covisit.memory.window import in_window
from covisit.settings import Settings
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.counting.log import Log
from covisit_spark.kernels.learning.features import Features
from covisit_spark.kernels.learning.held_out import Fold, hold_out

MOST_FOLDS_BY_TIME = 3  # each is further back than the last
MOST_RANDOM_FOLDS = 6  # each is a new draw
LEAST_CASES_PER_FOLD = 50


class FoldFeatures(NamedTuple):
    """The features of one fold, from a model that never saw the fold's answers."""

    features: Features
    model: NeighbourModel
    sequences: Rows  # each customer's events, whose items are places in `ids`
    ids: pa.Array
    fold: Fold

    def histories(self, cases: Array) -> Rows:
        """The events that each of these cases may look at, with the model's item numbers."""
        return to_item_numbers(self.fold.histories(self.sequences, cases), self.ids, self.model)

    def answers(self, cases: Array) -> Rows:
        """The items that each case should predict. An item that the model lacks gets a number beyond the model's."""
        answers = self.fold.answers.take(cases)
        numbers = self.model.log.numbers[answers.items]
        unknown_numbers = len(self.model.items.users) + answers.items
        return answers.with_columns(items=np.where(numbers >= 0, numbers, unknown_numbers))


def usable_folds(log: Log, settings: Settings) -> Iterator[Fold]:
    """Give the folds that have enough cases to predict, and leave some user's events to count."""
    if not len(log.events.items):
        return
    prediction = settings.prediction
    is_by_time = prediction.is_timed or prediction.predict == "next_basket"
    for number in range(MOST_FOLDS_BY_TIME if is_by_time else MOST_RANDOM_FOLDS):
        fold = hold_out(log.events, log.types, prediction, number)
        if len(fold.customers) >= LEAST_CASES_PER_FOLD and (fold.counted & log.events.spread(log.is_user)).any():
            yield fold


def fold_features(log: Log, ids: pa.Array, catalogue: pa.Table | None, settings: Settings, fold: Fold) -> FoldFeatures:
    """Fit a model to the events that `fold` does not hide. `log` holds event sequences, with places in `ids`."""
    counted = log.events.where(fold.counted)
    without_guests = counted.where(counted.spread(log.is_user))
    users = without_guests.spread(np.arange(without_guests.count, dtype=np.int32))
    times = without_guests.columns["time"] / 1000 if settings.prediction.is_timed else None
    events = Events(users, without_guests.items, log.user_ids.fill_null(""), ids, times)

    _, end = in_window(events, replace(settings, window_days=None))
    interactions = number_interactions(events, events, end, catalogue, replace(settings, min_catalogue_match=0))
    model = NeighbourModel(interactions, settings.method)
    counts = feature_counts(model, to_item_numbers(counted, ids, model), log)
    features = Features(counts, model.stored, model.items, model.fill_index, model.method, settings.prediction)
    return FoldFeatures(features, model, log.events, ids, fold)
