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
        # A build that left out the `sim` step never computes E, and Swing is too dear to offer unasked.
        known = {"walk", *definition.method.evidence, *["expected"] * release.settings.steps.sim}
        self.measures = [name for name, needs in MEASURES.items() if known.issuperset(needs.evidence)]
        self._figures, self._activity = release.entry.figures, cache(self._read_activity)

    def pairs(self, item: Item) -> list[Pair]:
        method = self.definition.method
        columns = sorted({*replace(method, attributes=(), text=(), vectors=None).columns})
        rows = self._rows("co_visited", item, method=method, columns=columns)
        rows = [row for row in rows if row["item_id"] != item.id]
        if not rows:
            return []
        others = [item_of(row, columns) for row in rows]
        evidence = {name: np.array([row[name] for row in rows]) for name in ("co", "walk")}
        if self.release.settings.steps.sim:
            evidence["expected"] = self._expected(item, others)
        if "swing" in self.measures:
            evidence["swing"] = self._swing(item, others)
        row = one_row(items=np.arange(len(rows)), **evidence)
        items = described([*others, item], Method())
        scores = [
            score(np.array([len(rows)]), row, items, replace(method, measure=name), self._figures.users).tolist()
            for name in self.measures
        ]
        return [
            Pair(other, co, co, dict(zip(self.measures, values, strict=True)))
            for other, co, *values in zip(others, evidence["co"].tolist(), *scores, strict=True)
        ]

    def chance(self, item: Item, other: Item) -> float | None:
        is_known = self.release.settings.steps.sim and item.users and other.users
        return float(self._expected(item, [other])[0]) if is_known else None

    def cosines(self, item: Item, ids: Iterable[str] | None) -> dict[str, float]:
        return {row["item_id"]: row["cosine"] for row in self._rows("cosines", item, ids=ids and sorted(ids))}

    def _expected(self, item: Item, others: Sequence[Item]) -> Array:
        users = self._figures.users
        popularity = np.array([other.users for other in others])
        return expected(one_row(fi=(users - popularity) / popularity), self._activity(item.number), self._figures.pi)

    def _read_activity(self, number: int | None) -> Rows:
        bins = sorted(
            ((row["fu"], row["users"]) for row in self.release.rows("activity", item_no=number)), reverse=True
        )
        fu, users = zip(*bins, strict=True)
        return one_row(fu=np.array(fu, np.float64), users=np.array(users, np.int64))

    def _swing(self, item: Item, others: Sequence[Item]) -> Array:
        """From the histories of the users that the build sampled."""
        method = Method(measure="swing", swing=self.definition.method.swing, neighbours="all", fill=())
        users = pa.array([row["user_id"] for row in self._rows("holders", item, users=None)])
        users = users.take(np.argsort(fingerprints(users))[: method.swing.users])
        histories: dict[str, list[int]] = {user: [] for user in users.to_pylist()}
        places = {each.number: place for place, each in enumerate([*others, item])}
        for row in self._rows("holders", item, users=list(histories)):
            histories[row["user_id"]].append(places[row["item_no"]])
        starts = starts_of(np.array([len(history) for history in histories.values()]))
        rows = Rows(starts, {"items": np.concatenate([*histories.values()], dtype=np.int32)})
        counter = counter_of(whole_users(rows, users, method), described([*others, item], method), method, Grouping())
        pairs = counter.count(np.array([len(others)]))
        return np.bincount(pairs.items, pairs.columns["swing"], len(others))
