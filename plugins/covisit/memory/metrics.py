"""The measures of one set of lists against the items that users went on to choose."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows


class Scores(NamedTuple):
    """Each measure has a value from 0 to 1 for every list."""

    recall: Array
    ndcg: Array
    hit_rate: Array
    mrr: Array

    @classmethod
    def concat(cls, batches: Sequence["Scores"]) -> "Scores":
        return cls(*np.hstack(batches))

    @property
    def merit(self) -> Array:
        """The mean of recall and NDCG, which is less noisy than either."""
        return np.asarray((self.recall + self.ndcg) / 2)

    def means(self) -> dict[str, float]:
        return {name: float(values.mean()) for name, values in self._asdict().items()}


class Estimate(NamedTuple):
    """A figure, with its 95% confidence interval where it is a mean over at least two customers."""

    value: float
    low: float | None = None
    high: float | None = None


def score_lists(lists: Rows, truth: Rows, length: int) -> Scores:
    """Score the first `length` items of each list against the same row of `truth`.

    A row of `truth` holds distinct items, at least one. An item that is listed twice counts once.
    """
    lists = lists.select("items").head(length)
    list_of_entry = lists.spread(np.arange(lists.count))
    keys, first_entries = np.unique(pair_keys(list_of_entry, lists.items), return_index=True)
    hit_entries = first_entries[np.isin(keys, item_keys(truth))]
    hit_lists = list_of_entry[hit_entries]
    hit_ranks = hit_entries - lists.starts[hit_lists]  # from 0

    hits = np.bincount(hit_lists, minlength=lists.count)
    discounts = 1 / np.log2(np.arange(length) + 2)
    dcg = np.bincount(hit_lists, discounts[hit_ranks], lists.count)
    ideal_dcg = np.cumsum(discounts)[np.minimum(truth.lengths, length) - 1]
    mrr = np.zeros(lists.count)
    np.maximum.at(mrr, hit_lists, 1 / (hit_ranks + 1))
    return Scores(hits / truth.lengths, np.minimum(dcg / ideal_dcg, 1), (hits > 0).astype(np.float64), mrr)


def pair_keys(rows: Array, items: Array) -> Array:
    """Pack each row and item into one integer. The keys sort by row, and then by item."""
    return np.asarray((rows.astype(np.int64) << 32) + items)


def unpack_keys(keys: Array) -> tuple[Array, Array]:
    """The rows and the items that `pair_keys` packed."""
    return keys >> 32, keys & 0xFFFFFFFF


def item_keys(rows: Rows) -> Array:
    """The `pair_keys` of each item in `rows` and the row that it is in."""
    return pair_keys(rows.spread(np.arange(rows.count)), rows.items)


def standard_error(values: Array, customers: Array) -> float:
    """The standard error of the mean. One customer's cases are alike, so only customers count as independent."""
    _, customer_of_value = np.unique(customers, return_inverse=True)
    count = customer_of_value.max(initial=0) + 1
    if count < 2:
        return np.inf
    sums = np.bincount(customer_of_value, values - values.mean())
    return float(np.sqrt((sums**2).sum() * count / (count - 1)) / len(values))


def estimate(values: Array, customers: Array, least: float = 0.0, most: float = 1.0) -> Estimate:
    """The mean, with an interval by the normal approximation that stays between `least` and `most`."""
    mean = float(values.sum() / max(len(values), 1))
    margin = 1.96 * standard_error(values, customers)
    if margin == np.inf:
        return Estimate(mean)
    return Estimate(mean, max(mean - margin, least), min(mean + margin, most))
