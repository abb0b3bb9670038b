"""The ranker's folds. Each hides some events as answers, and computes the features from the other events alone."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from covisit.memory.events import Events, places
from covisit.memory.feature_counts import feature_counts, ranker_catalogue, to_item_numbers
from covisit.memory.interactions import number_interactions
from covisit.memory.neighbour_model import NeighbourModel
from covisit.memory.window import in_window
from covisit.settings import Settings
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.counting.log import Log
from covisit_spark.kernels.learning.counts import svd_of
from covisit_spark.kernels.learning.features import Features, Selection
from covisit_spark.kernels.learning.held_out import Fold, hold_out, with_disguised_items

MOST_FOLDS_BY_TIME = 3  # each is further back than the last
MOST_RANDOM_FOLDS = 6  # each is a new draw
LEAST_CASES_PER_FOLD = 50
MOST_DISGUISED = 0.2  # of the items


class FoldFeatures(NamedTuple):
    """The features of one fold, from a model that never saw the fold's answers."""

    features: Features
    model: NeighbourModel
    sequences: Rows  # each customer's events, whose items are places in `ids`
    ids: pa.Array
    fold: Fold
    #: As `Features.select` takes it.
    mix: Mapping[str, float] | None = None

    def select(self, cases: Array) -> Selection:
        return self.features.select(self.histories(cases), mix=self.mix)

    def histories(self, cases: Array) -> Rows:
        """The events that each of these cases may look at, with the model's item numbers."""
        return to_item_numbers(self.fold.histories(self.sequences, cases), self.ids, self.model)

    def answers(self, cases: Array) -> Rows:
        """The items that each case should predict. An item that the model lacks gets a number beyond the model's."""
        answers = self.fold.answers.take(cases)
        numbers = self.model.log.numbers[answers.items]
        unknown_numbers = len(self.model.items.users) + answers.items
        return answers.with_columns(items=np.where(numbers >= 0, numbers, unknown_numbers))


def usable_folds(log: Log, ids: pa.Array, catalogue: pa.Table | None, settings: Settings) -> Iterator[Fold]:
    """Give the folds that have enough cases to predict, and leave some user's events to count."""
    if not len(log.events.items):
        return
    prediction = settings.prediction
    is_by_time = prediction.is_timed or prediction.predict == "next_basket"
    # In a split by time, items that are new to the fold come by themselves.
    new_share = 0 if catalogue is None or prediction.is_timed else _is_new(catalogue, log, ids).mean()
    for number in range(MOST_FOLDS_BY_TIME if is_by_time else MOST_RANDOM_FOLDS):
        fold = hold_out(log.events, log.types, prediction, number)
        if new_share:
            fold = with_disguised_items(fold, log.events, min(new_share, MOST_DISGUISED), number)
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
    if catalogue is not None:
        catalogue = catalogue.set_column(1, "eligible", [_eligible_in_fold(catalogue, log, ids, fold, settings)])
    interactions = number_interactions(events, events, end, catalogue, replace(settings, min_catalogue_match=0))
    method = settings.method
    prediction = settings.prediction
    if not method.blend.weight and method.svd.mode == "fill" and "svd" in method.fill:
        # The ranker's SVD fills the fold's plain lists too, which spares the method's.
        method = replace(method, svd=svd_of(prediction, method, interactions.totals.items) or method.svd)
    model = NeighbourModel(interactions, method)
    counts = feature_counts(model, to_item_numbers(counted, ids, model), log)
    read = ranker_catalogue(model.table, model.items, method, prediction)
    features = Features(counts, model.stored, model.items, model.fill_index, method, prediction, read)
    return FoldFeatures(features, model, log.events, ids, fold)


def _is_among(catalogue: pa.Table, ids: pa.Array, items: Array) -> Array:
    """Whether each item of the catalogue is one of these places in `ids`."""
    return places(catalogue["item_id"].combine_chunks(), ids.take(np.unique(items))) >= 0


def _is_new(catalogue: pa.Table, log: Log, ids: pa.Array) -> Array:
    """Whether each item of the catalogue is on sale and has no events."""
    is_new: Array = np.asarray(catalogue["eligible"]) & ~_is_among(catalogue, ids, log.events.items)
    return is_new


def _eligible_in_fold(catalogue: pa.Table, log: Log, ids: pa.Array, fold: Fold, settings: Settings) -> Array:
    """The fold offers items without events only as far as the finished ranker will."""
    eligible = np.asarray(catalogue["eligible"])
    if settings.prediction.is_timed and _is_new(catalogue, log, ids).any():
        return eligible
    has_events = _is_among(catalogue, ids, log.events.items[fold.counted])
    return np.asarray((eligible & has_events) | _is_among(catalogue, ids, fold.disguised))
