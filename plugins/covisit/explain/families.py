"""A list's facts as its build saw them: with variants pooled, and idle items known."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from covisit.explain.facts import Counts, Facts, Item, Listed, Pair
from covisit.explain.rules import table_of
from covisit_spark.kernels.core.families import days_of, heads_of


def pooled(facts: Facts) -> Facts:
    """Give the facts with each family of variants as one item, if the list's settings call for that."""
    if not facts.definition.method.needs_seen:
        return facts
    return PooledCounts(facts) if isinstance(facts, Counts) else Pooled(facts)


class Pooled:
    """Every variant has its family's users and days, and knows its head."""

    def __init__(self, facts: Facts) -> None:
        self.definition = facts.definition
        self.size = facts.size
        self.is_refresh = facts.is_refresh
        self._facts = facts

        known = list(facts.items(None).values())
        table = table_of(known, self.definition.method)
        heads = heads_of(table, self.definition.method)
        ages, idles = days_of(table, heads)
        # The variant that was counted is the one with the users. That is the head, unless a refresh has changed it.
        fewest_users_first = np.argsort([item.users + item.origins for item in known], kind="stable")
        counted_by_head = {heads[n]: known[n] for n in fewest_users_first}

        #: By id: the variant that was counted for the item's family, and the item with its family's figures.
        self._counted: dict[str, Item] = {}
        self._items: dict[str, Item] = {}
        for item, head, age, idle in zip(known, heads, ages.tolist(), idles.tolist(), strict=True):
            counted = counted_by_head[head]
            self._counted[item.id] = counted
            self._items[item.id] = replace(
                item,
                number=counted.number,
                users=counted.users,
                origins=counted.origins,
                head=None if known[head] is item else known[head].id,
                age=age,
                idle=idle,
            )

    def items(self, ids: Iterable[str] | None) -> dict[str, Item]:
        return {item: self._items[item] for item in (self._items if ids is None else ids) if item in self._items}

    def listed(self, key: str) -> list[Listed]:
        return self._facts.listed(key)


class PooledCounts(Pooled):
    """Asks for the counts of each family's counted variant, and answers with the family's head."""

    def __init__(self, facts: Counts) -> None:
        super().__init__(facts)
        self._counts = facts

    def pairs(self, item: Item) -> list[Pair]:
        pairs = self._counts.pairs(self._counted[item.id])
        pairs = [pair for pair in pairs if self._counted[pair.other.id].id == pair.other.id]
        return [pair._replace(other=self._head(pair.other.id)) for pair in pairs]

    def chance(self, item: Item, other: Item) -> float | None:
        return self._counts.chance(self._counted[item.id], self._counted[other.id])

    def cosines(self, item: Item, ids: Iterable[str] | None) -> dict[str, float]:
        counted = None if ids is None else {self._counted[other].id for other in ids}
        found = self._counts.cosines(self._counted[item.id], counted)
        return {self._head(other).id: cosine for other, cosine in found.items() if self._counted[other].id == other}

    def stored(self, ids: Iterable[str]) -> dict[str, list[str]]:
        return self._counts.stored(ids)

    def _head(self, item_id: str) -> Item:
        return self._items[self._items[item_id].head or item_id]
