"""All of one item's pairs, counted again in the warehouse and scored here by the build's own kernels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from covisit.explain.reader import Item, Listed, ReleaseReader
from covisit.settings import Settings
from covisit_spark.kernels.core.items import PREFIX, Items, describe
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.counting.expected import expected
from covisit_spark.kernels.ranking.rank import rank, score
from covisit_spark.settings.method import MEASURES, Measure, Method


def measures(settings: Settings) -> list[Measure]:
    """Those that a build can be scored by. One that left out the `sim` step never computes E."""
    return [name for name in MEASURES if settings.steps.sim or not Method(measure=name).needs_expected]


def admits(rule: Method, item: Item, other: Item) -> bool:
    """Whether the `same` and `band` of `rule` let `other` into the item's list."""
    items = _describe([item, replace(other, eligible=True)], rule)
    pair = _one_row(items=np.ones(1, np.int32), co=np.ones(1, np.int32), score=np.ones(1))
    return len(rank(np.zeros(1, np.int32), pair, items, rule, 1).items) > 0


class Neighbourhood:
    """The stored pairs were pruned under the rules. These are not: one row per co-visited item."""

    def __init__(self, release: ReleaseReader, item: Item) -> None:
        self.method = method = replace(release.settings.method, neighbours="all", fill=())
        self._users = release.entry.figures.users
        columns = sorted({*method.same, *(rule.column for rule in (method.band, method.cap) if rule)})
        rows = []
        if item.number is not None:
            rows = release.rows("co_visited", item_no=item.number, method=method, columns=columns)
        # Numbered in the build's order, which is the tie order, with the item itself last.
        rows = sorted((row for row in rows if row["item_id"] != item.id), key=lambda row: row["item_no"])
        self.others = {row["item_id"]: Item.of(row, columns) for row in rows}
        self._ids = list(self.others)
        self._items = _describe([*self.others.values(), item], method)
        self._wanted = np.array([len(rows)], np.int32)
        self._svd = np.array([row["svd"] or 0 for row in rows], np.float64)
        self._pairs = _one_row(
            items=np.arange(len(rows), dtype=np.int32),
            co=np.array([row["co"] for row in rows], np.int32),
            walk=np.array([row["walk"] for row in rows], np.float64),
        )
        self._release, self._item = release, item
        self._activity: Rows | None = None

    def shared(self, other_id: str) -> int:
        return int(self._pairs.columns["co"][self._ids.index(other_id)]) if other_id in self.others else 0

    def expected(self, other: Item) -> float | None:
        if not (self._release.settings.steps.sim and self._item.users and other.users):
            return None
        return float(self._expected(np.array([other.users]))[0])

    def scores(self, other_id: str) -> dict[str, float]:
        """A co-visited pair's score by each measure."""
        pair = self._pairs.where(self._pairs.items == self._ids.index(other_id))
        methods = [replace(self.method, measure=name) for name in measures(self._release.settings)]
        return {method.measure: float(self._score(pair, method)[0]) for method in methods}

    def ranking(self, measure: Measure | None = None, capped: bool = True) -> list[Listed]:
        """Every candidate that the rules allow, best first. By default, as the build ranks them."""
        method = replace(self.method, measure=measure or self.method.measure, cap=self.method.cap if capped else None)
        counted = self._pairs.columns["co"] > 0
        scores = self._svd.copy()
        scores[counted] = self._score(self._pairs.where(counted), method)
        pairs = self._pairs.with_columns(score=scores)
        best = rank(self._wanted, pairs.where(counted) if measure else pairs, self._items, method, self._users)
        cells = zip(*(best.columns[name].tolist() for name in ("items", "score", "co")), strict=True)
        return [
            Listed(place, self._ids[number], value, method.measure if co else "svd", co)
            for place, (number, value, co) in enumerate(cells, 1)
        ]

    def _score(self, pairs: Rows, method: Method) -> Array:
        if not len(pairs.items):
            return np.empty(0)
        if method.needs_expected:
            pairs = pairs.with_columns(expected=self._expected(self._items.users[pairs.items]))
        return score(self._wanted, pairs, self._items, method, self._users)

    def _expected(self, popularity: Array) -> Array:
        if self._activity is None:
            bars = sorted(self._release.rows("activity", item_no=self._item.number), key=lambda bar: -bar["fu"])
            self._activity = _one_row(
                fu=np.array([bar["fu"] for bar in bars], np.float64),
                users=np.array([bar["users"] for bar in bars], np.int64),
            )
        odds = _one_row(fi=(self._users - popularity) / popularity)
        return expected(odds, self._activity, self._release.entry.figures.pi)


def _one_row(**columns: Array) -> Rows:
    return Rows(np.array([0, len(next(iter(columns.values())))], np.int64), columns)


def _describe(items: Sequence[Item], method: Method) -> Items:
    table = {
        "users": pa.array([item.users for item in items], pa.int64()),
        "eligible": pa.array([bool(item.eligible) for item in items], pa.bool_()),
    }
    for column in items[0].attributes:
        table[PREFIX + column] = pa.array([item.attributes[column] for item in items], pa.string())
    return describe(pa.table(table), method)
