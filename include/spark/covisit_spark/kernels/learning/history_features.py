"""The features that come from the history alone: of the whole of it, and of a candidate that is in it already."""

import numpy as np

from covisit_spark.kernels.core.items import NULL
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.learning.event_sequences import last_steps
from covisit_spark.kernels.learning.history import History
from covisit_spark.kernels.learning.item_features import Columns


def history_features(history: History, candidates: Rows, item_features: Columns) -> Columns:
    """Describe each candidate's history as a whole. Gives one value per candidate."""
    per_history = _per_history(history, item_features)
    popularity = item_features["customers"].take(candidates.items)
    features = {"popularity, over the history's": popularity / candidates.spread(per_history["history's popularity"])}
    for name, values in per_history.items():
        features[name] = candidates.spread(values.astype(np.float32))
    return features


def repeat_features(history: History, candidates: Rows) -> Columns:
    """Say how often and how lately each candidate occurs in its own history. Each is −1 for one that does not."""
    cells = _cells_in_history(history.distinct.rows, candidates)
    features = {}
    for name, values in _per_history_item(history).items():
        padded = np.append(values.astype(np.float32), np.float32(-1))  # the cell NULL takes the last
        features[name] = padded.take(cells)
    return features


def _per_history(history: History, item_features: Columns) -> Columns:
    sequences = history.sequences
    weightings = history.weightings
    distinct = history.distinct.rows
    row_numbers = distinct.row_numbers

    def mean(values: Array, weights: Array) -> Array:
        weighted_sums = np.bincount(row_numbers, values * weights, sequences.count)
        weight_sums = np.bincount(row_numbers, weights, sequences.count)
        return np.asarray(weighted_sums / np.maximum(weight_sums, 1e-9))

    popularity = item_features["customers"].take(distinct.items)
    log_popularity = np.log(np.maximum(popularity, 1e-9))
    features = {
        "history's items": distinct.lengths,
        "history's events per item": sequences.lengths / np.maximum(distinct.lengths, 1),
        "history's popularity": np.exp(mean(log_popularity, history.main_weights)),
    }
    if "last" in weightings:
        in_last_step = weightings["last"]
        features["history's steps"] = last_steps(sequences) + 1
        features["last step's popularity"] = mean(popularity, in_last_step)
        features["last step's stay rate"] = mean(item_features["stay rate"].take(distinct.items), in_last_step)
        features["last step's repeats"] = mean(history.distinct.total(), in_last_step)
    for name, weights in weightings.items():
        if name.endswith(" events"):
            features[f"history's {name}"] = mean(weights, weightings["all"])
    return features


def _per_history_item(history: History) -> Columns:
    distinct = history.distinct
    event_counts = distinct.total()
    features = {"own events": event_counts}
    for name, weights in history.weightings.items():
        if name not in ("all", "last"):
            features[f"own: {name}"] = weights
    if "last" in history.weightings:
        step_counts = last_steps(history.sequences) + 1
        features["own: steps since the last"] = -distinct.most(-distinct.steps_ago)
        features["own: steps since the first"] = distinct.most(distinct.steps_ago)
        features["own: share of the steps"] = event_counts / distinct.rows.spread(step_counts)
        features["own: followed the last item"] = distinct.total(_follows_last_item(history))
    return features


def _follows_last_item(history: History) -> Array:
    """Per event: whether the event before it has an item of the history's last step."""
    has_last_item = history.weightings["last"].take(history.distinct.cells) > 0
    follows = np.append(False, has_last_item)[:-1]
    return np.asarray(follows & (history.sequences.columns["moment"] > 0))


def _cells_in_history(distinct: Rows, candidates: Rows) -> Array:
    """Where each candidate is among its history's distinct items, or NULL."""
    repeats = np.flatnonzero(candidates.items == candidates.columns["because"])  # a repeat is its own reason
    rows = np.searchsorted(candidates.starts, repeats, "right") - 1
    history_keys = distinct.row_numbers << 32 | distinct.items
    cells = np.full(len(candidates.items), NULL)
    cells[repeats] = np.searchsorted(history_keys, rows << 32 | candidates.items[repeats])
    return cells
