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
    """Counts an item's pairs again from groups of events, such as orders, in the warehouse or in memory.

    It adds the methods of `Counts` to a class that has those of `Facts`. `holders` takes item numbers, and returns
    at least the groups that hold those items. `known` gives the items' catalogue data.
    """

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
        users = numbering.items.users.tolist()
        origins = numbering.items.origins.tolist()
        self._items: dict[str, Item] = {}
        for number, item_id in enumerate(numbering.ids.to_pylist()):
            item = known.get(item_id, Item(item_id))
            self._items[item_id] = replace(item, number=number, users=users[number], origins=origins[number])
        self._by_number = list(self._items.values())

    def items(self, ids: Iterable[str] | None) -> dict[str, Item]:
        """The known items among `ids`, with their counts in this list. For None, all items."""
        if ids is None:
            return dict(self._items)
        return {item_id: self._items[item_id] for item_id in ids if item_id in self._items}

    def pairs(self, item: Item) -> list[Pair]:
        """Every item that shares a group with this one, scored by the list's measure."""
        if not item.origins:
            return []
        method = self.definition.method
        numbers = np.array([item.number], np.int32)
        pairs = all_pairs(self._holders(numbers), numbers, self._numbering, method, grouping_of(self.definition))
        columns = [pairs.columns[name].tolist() for name in ("items", "co", "users", "score")]
        return [
            Pair(self._by_number[other], co, users, {method.measure: score})
            for other, co, users, score in zip(*columns, strict=True)
        ]

    def chance(self, item: Item, other: Item) -> float | None:
        """Always None: counts by chance are known only for users' whole histories."""
        return None

    def cosines(self, item: Item, ids: Iterable[str] | None) -> dict[str, float]:
        """The cosine of the item's SVD vector with that of every item in its connected component."""
        index = self._fill_index()
        number = item.number
        if number is None or number >= len(index.lengths) or not index.lengths[number]:
            return {}
        is_connected = index.pieces == index.pieces[number]
        others = np.flatnonzero(is_connected & (index.lengths > 0))
        cosines = index.vectors[others] @ index.vectors[number] / (index.lengths[others] * index.lengths[number])
        other_ids = [self._by_number[other].id for other in others.tolist()]
        return dict(zip(other_ids, cosines.tolist(), strict=True))


class GroupCounts(Recount, ListReader):
    """The `Counts` of a list that is made from orders, sessions or some types of event."""

    def __init__(self, release: ReleaseReader, definition: Definition, engine: Engine) -> None:
        ListReader.__init__(self, release, definition)
        grouped = Grouped(engine, release.job, definition)
        Recount.__init__(self, definition, release.items(None), grouped.numbering, grouped.holders, grouped.fill_index)
