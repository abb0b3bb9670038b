"""One item's list with no end: all its pairs, best first, and then what fill offers."""

import math
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from covisit.explain.facts import Counts, Item, Listed, Reason, grouping_of
from covisit.explain.rules import admitted, described
from covisit.explain.text import text_scores
from covisit.text import label
from covisit_spark.kernels.core.items import NULL
from covisit_spark.kernels.vectors.projection import NOISE_FLOOR
from covisit_spark.settings.lists import Definition
from covisit_spark.settings.method import Fill, Measure


class Ranking:
    """What could be in one list."""

    def __init__(self, definition: Definition, item: Item, known: dict[str, Item], places: Iterable[Listed]) -> None:
        self._method = definition.method
        self._item = item
        self._known = known
        self._boosts = definition.method.boosts(definition.name)
        #: All that compete before fill, best first.
        self.candidates = self._best_first(self._boosted(places))
        #: By id, why a pair that has enough evidence is not a candidate.
        self.passed_over: dict[str, Reason] = {}

    def filled(self, ids: Collection[str] | None) -> list[Listed]:
        """The candidates and then any fill. A plain ranking has no fill."""
        return self.candidates

    def allowed(self, places: list[Listed], capped: bool = True) -> list[Listed]:
        """Give the places that the rules leave, each with its rank. Without `capped`, caps do not count as rules."""
        method = self._method if capped else replace(self._method, cap=None)
        kept = admitted(method, self._item, [self._known[place.item_id] for place in places])
        return [places[n]._replace(rank=number) for number, n in enumerate(kept, 1)]

    def _boosted(self, places: Iterable[Listed]) -> list[Listed]:
        def factor(other: Item) -> float:
            return math.prod(boost.factor for boost in self._boosts if boost.matches(other.id, other.attributes))

        return [place._replace(score=place.score * factor(self._known[place.item_id])) for place in places]

    def _best_first(self, places: Iterable[Listed]) -> list[Listed]:
        """In a build's order: by the score in single precision, then by fewer users, then by id."""

        def order(place: Listed) -> tuple[float, int, str]:
            return -float(np.float32(place.score)), self._known[place.item_id].users, place.item_id

        return sorted(places, key=order)


class Neighbourhood(Ranking):
    """An item's pairs, counted again. Unlike the stored pairs, these include the ones that the rules keep out."""

    def __init__(self, facts: Counts, item: Item) -> None:
        method = facts.definition.method
        self._facts = facts
        self.pairs = {pair.other.id: pair for pair in facts.pairs(item)}
        super().__init__(facts.definition, item, {other: pair.other for other, pair in self.pairs.items()}, ())
        # To a build, a pair of too few customers is no pair at all.
        min_users = grouping_of(facts.definition).min_users
        self._counted = {other: pair for other, pair in self.pairs.items() if pair.customers >= min_users}
        self.candidates = self.measured(method.measure)
        if method.svd.mode == "merge":
            offers = self._fill_offers("svd", self._by_popularity(None), None)
            guessed = [place for place in offers if place.item_id not in self._counted]
            self.candidates = self._best_first([*self.candidates, *guessed])
        if self._boosts or item.head:
            self._limit_to_neighbours_of(facts.items([item.head])[item.head] if item.head else item)

    def _limit_to_neighbours_of(self, head: Item) -> None:
        """A boost reorders, and a variant chooses among, the best neighbours of the family's head."""
        method = self._method
        others = [self._known[place.item_id] for place in self.candidates]
        allowed_without_caps = set(admitted(replace(method, cap=None), head, others))
        ranks = {n: rank for rank, n in enumerate(admitted(method, head, others), 1)}
        whose = f"the neighbours of {label(head.id)}"
        chooser = "A variant's list is chosen from" if self._item.head else "Boosts reorder only"
        for n, other in enumerate(others):
            if n not in allowed_without_caps:
                reason = Reason("variant_of", f"{chooser} {whose}, and the rules keep it out of those.")
            elif n not in ranks:
                reason = Reason("cap", f"{chooser} {whose}, where better ones have used up a cap on its value.")
            elif method.kept and ranks[n] > method.kept:
                reason = Reason("neighbours", f"{chooser} the best {method.kept:,} of {whose}. It ranks {ranks[n]:,}.")
            else:
                continue
            self.passed_over[other.id] = reason
        kept = (place for place in self.candidates if place.item_id not in self.passed_over)
        self.candidates = self._best_first(self._boosted(kept))

    def measured(self, measure: Measure) -> list[Listed]:
        """The pairs that have enough evidence, best first."""
        pairs = (pair for pair in self._counted.values() if pair.co >= self._method.min_co_count)
        return self._best_first(Listed(0, pair.other.id, pair.scores[measure], measure, pair.co) for pair in pairs)

    def filled(self, ids: Collection[str] | None) -> list[Listed]:
        """The candidates, and then what each kind of fill offers among some items; for None, among all."""
        places = {place.item_id: place for place in self.candidates}
        rivals = self._by_popularity(ids)
        for kind in self._method.fill:
            offers = self._boosted(self._fill_offers(kind, rivals, ids))
            if kind == "svd":
                offers = self._best_first(place for place in offers if place.score > NOISE_FLOOR)
            else:
                offers.sort(key=lambda place: -np.float32(place.score))  # ties stay in the order of popularity
            for place in offers:
                places.setdefault(place.item_id, place)
        return list(places.values())

    def _by_popularity(self, ids: Collection[str] | None) -> list[Item]:
        """The other items among `ids`, or among all, in the order of `popular` fill."""
        own_ids = (self._item.id, self._item.head)
        rivals = [other for other in self._facts.items(ids).values() if other.id not in own_ids]
        self._known |= {other.id: other for other in rivals}
        return sorted(rivals, key=lambda other: (-other.users, other.id))

    def _fill_offers(self, kind: Fill, rivals: list[Item], ids: Collection[str] | None) -> list[Listed]:
        if kind == "popular":
            return [Listed(0, other.id, other.users, kind, 0) for other in rivals]
        if kind == "svd":
            scores = self._facts.cosines(self._item, ids)
        elif kind == "text":
            scores = self._text_scores
        else:
            scores = self._attribute_scores(rivals)
        places = [Listed(0, other.id, scores.get(other.id, 0), kind, 0) for other in rivals]
        return [place for place in places if place.score > NOISE_FLOOR]

    @cached_property
    def _text_scores(self) -> dict[str, float]:
        return text_scores(self._facts, self._item)

    def _attribute_scores(self, rivals: list[Item]) -> dict[str, float]:
        """The share of its attributes that each rival has in common with the item. Only items without users get it."""
        if self._item.users:
            return {}
        codes = described([*rivals, self._item], self._method).attributes
        shares = ((codes[:-1] == codes[-1]) & (codes[-1] != NULL)).sum(axis=1) / max(codes.shape[1], 1)
        return {other.id: share for other, share in zip(rivals, shares.tolist(), strict=True)}
