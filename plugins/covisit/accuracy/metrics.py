"""The measures of one set of lists against the items that users went on to choose."""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows


class Scores(NamedTuple):
    """One cell per list, each from 0 to 1."""

    recall: Array
    ndcg: Array
    hit_rate: Array


class Estimate(NamedTuple):
    """A figure, with its 95% confidence interval where it is a mean over at least two users."""

    value: float
    low: float | None = None
    high: float | None = None


def score_lists(lists: Rows, truth: Rows, length: int) -> Scores:
    """Row by row. A row of `truth` holds distinct items, at least one; an item listed twice counts once."""
    lists = lists.select("items").head(length)
    rows = lists.spread(np.arange(lists.count))
    keys, cells = np.unique(pair_keys(rows, lists.items), return_index=True)
    cells = cells[np.isin(keys, pair_keys(truth.spread(np.arange(truth.count)), truth.items))]
    discounts = 1 / np.log2(np.arange(length) + 2)
    hits = np.bincount(rows[cells], minlength=lists.count)
    gain = np.bincount(rows[cells], discounts[cells - lists.starts[rows[cells]]], lists.count)
    ideal = np.cumsum(discounts)[np.minimum(truth.lengths, length) - 1]
    return Scores(hits / truth.lengths, np.minimum(gain / ideal, 1), (hits > 0).astype(np.float64))


def pair_keys(rows: Array, items: Array) -> Array:
    return np.asarray((rows.astype(np.int64) << 32) + items)


def standard_error(values: Array) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else np.inf


def estimate(values: Array, most: float = 1.0) -> Estimate:
    """The mean, by the normal approximation."""
    if len(values) < 2:
        return Estimate(float(values.sum()))
    mean, margin = float(values.mean()), 1.96 * standard_error(values)
    return Estimate(mean, max(mean - margin, 0.0), min(mean + margin, most))
