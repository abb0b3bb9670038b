"""Questions to put to a list, with the answers that the held-out events give."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from covisit.memory.metrics import Estimate, Scores, estimate, score_lists
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows


class Cases(NamedTuple):
    """A case asks for one key's list, and checks it against some answers. Several cases may share a key."""

    #: Per key: the user or the item in hand, its id, and the items that its list may not hold.
    keys: Array
    key_ids: pa.Array
    excluded: Rows
    #: Per case: its place in `keys`, the distinct items that the list should hold, and its customer.
    rows: Array
    answers: Rows
    customers: Array
    #: How many more customers have held-out events, but no case.
    skipped: int
    #: The id of each item number. Items that the list cannot know come last, and count as misses.
    item_ids: pa.Array
    #: The number of users of each item that has any.
    popularity: Array
    #: The event sequence of each key, where a list is asked for after each step and not once for a user.
    histories: Rows | None = None

    def scores(self, lists: Rows, top_n: int) -> Scores:
        """Score each case. `lists` has a row per key."""
        return score_lists(lists.select("items").head(top_n).take(self.rows), self.answers, top_n)

    def figures(self, lists: Rows, top_n: int) -> dict[str, Estimate]:
        """Give the mean of each score, with the lists' coverage and popularity bias. `lists` has a row per key."""
        scores = self.scores(lists, top_n)
        figures = {name: estimate(values, self.customers) for name, values in scores._asdict().items()}

        lists = lists.select("items").head(top_n)
        is_covered = np.isin(np.arange(len(self.popularity)), lists.items)
        figures["coverage"] = Estimate(float(is_covered.mean()))

        has_list = lists.lengths[self.rows] > 0
        bias = self._mean_popularity(lists)[self.rows] / (self._mean_popularity(self.answers).mean() or 1)
        figures["popularity_bias"] = estimate(bias[has_list], self.customers[has_list], most=np.inf)
        return figures

    def take(self, cases: Array) -> "Cases":
        """Some of the cases, with only the keys that they need."""
        needed, rows = np.unique(self.rows[cases], return_inverse=True)
        return self._replace(
            keys=self.keys[needed],
            key_ids=self.key_ids.take(needed),
            excluded=self.excluded.take(needed),
            rows=rows,
            answers=self.answers.take(cases),
            customers=self.customers[cases],
        )

    def _mean_popularity(self, rows: Rows) -> Array:
        users = np.append(self.popularity, 0).take(rows.items, mode="clip")  # 0 for any item beyond
        sums = np.bincount(rows.spread(np.arange(rows.count)), users, rows.count)
        return np.asarray(sums / np.maximum(rows.lengths, 1))
