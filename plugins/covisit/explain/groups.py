"""Counting an item's pairs in a further list again, from the packed log, with the build's own scripts."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np

from covisit.explain.facts import Item, Pair, grouping_of
from covisit.explain.reader import ListReader, ReleaseReader
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.counting.groups import Groups
from covisit_spark.kernels.lists.item_list import Numbering, all_pairs
from covisit_spark.kernels.vectors.fill_index import FillIndex
from covisit_spark.runtime.engine import Engine
from covisit_spark.settings.lists import Definition
from covisit_spark.steps.grouped import Grouped


class Recount:
    """What `Counts` adds to `Facts`, wherever the groups are. `holders` gives at least those that hold some items."""

    def __init__(
        self,
        definition: Definition,
        known: Mapping[str, Item],
        numbering: Numbering,
        holders: Callable[[Array], Groups],
        fill_index: Callable[[], FillIndex],
    ) -> None:
        self.definition = definition
        self._numbering = numbering
        self._holders = holders
        self._fill_index = fill_index
        ids = numbering.ids.to_pylist()
        counts = numbering.items
        self._items = {
            item: replace(known.get(item, Item(item)), number=number, users=users, origins=origins)
            for number, (item, users, origins) in enumerate(
                zip(ids, counts.users.tolist(), counts.origins.tolist(), strict=True)
            )
        }
        self._numbered = list(self._items.values())

    def items(self, ids: Iterable[str] | None) -> dict[str, Item]:
        return {item: self._items[item] for item in (self._items if ids is None else ids) if item in self._items}

    def pairs(self, item: Item) -> list[Pair]:
        if not item.origins:
            return []
        method = self.definition.method
        wanted = np.array([item.number], np.int32)
        pairs = all_pairs(self._holders(wanted), wanted, self._numbering, method, grouping_of(self.definition))
        cells = zip(*(pairs.columns[name].tolist() for name in ("items", "co", "users", "score")), strict=True)
        return [Pair(self._numbered[b], co, users, {method.measure: score}) for b, co, users, score in cells]

    def chance(self, item: Item, other: Item) -> float | None:
        return None

    def cosines(self, item: Item, ids: Iterable[str] | None) -> dict[str, float]:
        index = self._fill_index()
        a = item.number
        if a is None or a >= len(index.lengths) or not index.lengths[a]:
            return {}
        others = np.flatnonzero((index.pieces == index.pieces[a]) & (index.lengths > 0))
        cosines = index.vectors[others] @ index.vectors[a] / (index.lengths[others] * index.lengths[a])
        return {self._numbered[b].id: cosine for b, cosine in zip(others.tolist(), cosines.tolist(), strict=True)}


class GroupCounts(Recount, ListReader):
    """The `Counts` of a list that is made from orders, sessions or some types of event."""

    def __init__(self, release: ReleaseReader, definition: Definition, engine: Engine) -> None:
        ListReader.__init__(self, release, definition)
        grouped = Grouped(engine, release.job, definition)
        Recount.__init__(self, definition, release.items(None), grouped.numbering, grouped.holders, grouped.fill_index)
