"""Counting an item's similar items again. The warehouse counts, and the build's own kernels score."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa

from covisit.explain.facts import Item, Pair
from covisit.explain.reader import ListReader, ReleaseReader, item_of
from covisit.explain.rules import described, one_row
from covisit_spark.kernels.core.fingerprints import fingerprints
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows, starts_of
from covisit_spark.kernels.counting.expected import expected
from covisit_spark.kernels.counting.grouped import counter_of, whole_users
from covisit_spark.kernels.ranking.rank import score
from covisit_spark.settings.lists import Definition, Grouping
from covisit_spark.settings.method import MEASURES, Method


class UserCounts(ListReader):
    """The `Counts` of the list that is made from users' histories."""

    def __init__(self, release: ReleaseReader, definition: Definition) -> None:
        super().__init__(release, definition)
        # Swing is too costly to offer unless the list uses it.
        evidence = {"walk", *definition.method.evidence}
        if release.settings.steps.sim:  # only that step computes what the expected counts need
            evidence.add("expected")
        #: The measures that can score this build's pairs.
        self.measures = [name for name, measure in MEASURES.items() if evidence.issuperset(measure.evidence)]
        self._figures = release.entry.figures
        self._activity = cache(self._read_activity)

    def pairs(self, item: Item) -> list[Pair]:
        """Every item that shares a user with this one, scored by each of `measures`."""
        method = self.definition.method
        rule_columns = sorted(set(replace(method, attributes=(), text=(), vectors=None).columns))
        rows = self._rows("co_visited", item, method=method, columns=rule_columns)
        rows = [row for row in rows if row["item_id"] != item.id]
        if not rows:
            return []
        others = [item_of(row, rule_columns) for row in rows]
        evidence = {name: np.array([row[name] for row in rows]) for name in ("co", "walk")}
        if self.release.settings.steps.sim:
            evidence["expected"] = self._expected(item, others)
        if "swing" in self.measures:
            evidence["swing"] = self._swing(item, others)
        scores = self._scores(item, others, evidence)
        shared_users = evidence["co"].tolist()
        pairs = []
        for position, other in enumerate(others):
            by_measure = {name: scores[name][position] for name in self.measures}
            pairs.append(Pair(other, co=shared_users[position], customers=shared_users[position], scores=by_measure))
        return pairs

    def chance(self, item: Item, other: Item) -> float | None:
        """How many users the two would share by chance. None without the `sim` step, or if either has no users."""
        if not (self.release.settings.steps.sim and item.users and other.users):
            return None
        return float(self._expected(item, [other])[0])

    def cosines(self, item: Item, ids: Iterable[str] | None) -> dict[str, float]:
        """The cosine of the item's SVD vector with that of each of `ids`, or for None, of every item."""
        rows = self._rows("cosines", item, ids=ids and sorted(ids))
        return {row["item_id"]: row["cosine"] for row in rows}

    def _scores(self, item: Item, others: Sequence[Item], evidence: dict[str, Array]) -> dict[str, list[float]]:
        """For each measure, the score of the item's pair with each of the others."""
        # The kernel knows items by position: the others come first, and the item itself is last.
        items = described([*others, item], Method())
        item_position = np.array([len(others)])
        pairs = one_row(items=np.arange(len(others)), **evidence)
        scores = {}
        for name in self.measures:
            method = replace(self.definition.method, measure=name)
            scores[name] = score(item_position, pairs, items, method, self._figures.users).tolist()
        return scores

    def _expected(self, item: Item, others: Sequence[Item]) -> Array:
        """How many users the item would share with each of the others by chance."""
        users = self._figures.users
        popularity = np.array([other.users for other in others])
        return expected(one_row(fi=(users - popularity) / popularity), self._activity(item.number), self._figures.pi)

    def _read_activity(self, number: int | None) -> Rows:
        """How many of an item's users have each level of activity, `fu`, from the highest value down."""
        rows = self.release.rows("activity", item_no=number)
        bins = sorted(((row["fu"], row["users"]) for row in rows), reverse=True)
        fu, users = zip(*bins, strict=True)
        return one_row(fu=np.array(fu, np.float64), users=np.array(users, np.int64))

    def _swing(self, item: Item, others: Sequence[Item]) -> Array:
        """The item's Swing score with each of the others, from the same sample of its users as the build took."""
        method = Method(measure="swing", swing=self.definition.method.swing, neighbours="all", fill=())
        users = pa.array([row["user_id"] for row in self._rows("holders", item, users=None)])
        sampled_users = users.take(np.argsort(fingerprints(users))[: method.swing.users])
        items = [*others, item]
        histories = self._read_histories(item, sampled_users.to_pylist(), items)
        groups = whole_users(histories, sampled_users, method)
        counter = counter_of(groups, described(items, method), method, Grouping())
        pairs = counter.count(np.array([len(others)]))
        return np.bincount(pairs.items, weights=pairs.columns["swing"], minlength=len(others))

    def _read_histories(self, item: Item, users: list[str], items: Sequence[Item]) -> Rows:
        """A row for each of these users of the item, which holds their items as positions in `items`."""
        positions = {each.number: position for position, each in enumerate(items)}
        histories: dict[str, list[int]] = {user: [] for user in users}
        for row in self._rows("holders", item, users=list(histories)):
            histories[row["user_id"]].append(positions[row["item_no"]])
        starts = starts_of(np.array([len(history) for history in histories.values()]))
        return Rows(starts, {"items": np.concatenate(list(histories.values()), dtype=np.int32)})
