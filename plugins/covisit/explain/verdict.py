"""Why one item is, or is not, in another's list."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from covisit.explain.neighbourhood import Neighbourhood, admits
from covisit.explain.reader import Item, Listed, ReleaseReader, UnknownItem, mentioned, require
from covisit_spark.settings.method import Method


class Reason(NamedTuple):
    #: The setting that decides, where there is one.
    rule: str
    text: str


@dataclass(frozen=True)
class Verdict:
    item: Item
    other: Item
    #: The other's place in the published list.
    place: Listed | None
    reasons: list[Reason]
    #: None where the two do not make a pair.
    shared: int | None = None
    expected: float | None = None
    scores: dict[str, float] = field(default_factory=dict)

    @property
    def headline(self) -> str:
        where = f"number {self.place.rank}" if self.place else "not"
        return f"{self.other} is {where} in the list of {self.item}."


def explain(release: ReleaseReader, item_id: str, other_id: str) -> Verdict:
    listed = release.similar(item_id)
    items = release.items({item_id, other_id, *mentioned(listed)})
    item = require(items, item_id)
    if other_id not in items:
        return Verdict(item, Item(other_id, None, 0, None, {}), None, [Reason("unknown", str(UnknownItem(other_id)))])
    if other_id == item_id:
        return Verdict(item, item, None, [Reason("itself", "A list never holds its own item.")])
    pairs, other = Neighbourhood(release, item), items[other_id]
    case = _Case(release, pairs, item, other, listed, items)
    scores = pairs.scores(other_id) if case.shared else {}
    return Verdict(item, other, case.place, list(case.reasons()), case.shared, pairs.expected(other), scores)


@dataclass
class _Case:
    release: ReleaseReader
    pairs: Neighbourhood
    item: Item
    other: Item
    listed: list[Listed]
    items: dict[str, Item]

    def __post_init__(self) -> None:
        self.method = self.release.settings.method
        self.shared = self.pairs.shared(self.other.id)
        self.place = self._find(self.listed)
        self.ranking = self.pairs.ranking()

    def reasons(self) -> Iterator[Reason]:
        """Every rule that the pair breaks, since lifting one would not be enough. Failing those, the cut."""
        ranked, broken = self._find(self.ranking), [*self._eligibility(), *self._likeness()]
        yield from broken
        if self.place and ranked and self.place.source == ranked.source:
            yield Reason("listed", f"It scores {self.place.score:.4g} by {ranked.source}, {self._among(self.place)}.")
        elif self.place:
            yield Reason("fill", f"The list was short, and {self.place.source} fill added it ({self.place.score:.4g}).")
            yield from self._too_few() if not ranked else self._cut(ranked)
        elif ranked:
            yield from self._cut(ranked)
        elif uncapped := self._find(self.pairs.ranking(capped=False)):
            after = f"Without the cap it would be number {uncapped.rank:,}."
            yield from self._cap(self.ranking, self.pairs.others, after)
        else:
            yield from self._too_few()
            yield from () if broken else self._unfilled()

    def _eligibility(self) -> Iterator[Reason]:
        if self.other.id in self.method.block:
            yield Reason("block", "It is on the block list.")
        elif self.other.eligible is None:
            yield Reason("catalogue", "It has events but is absent from the catalogue, so it is never recommended.")
        elif not self.other.eligible:
            yield Reason("eligible", "The catalogue marks it as not eligible.")

    def _likeness(self) -> Iterator[Reason]:
        for column in self.method.same:
            if not admits(Method(same=(column,)), self.item, self.other):
                yield Reason("same", f"A neighbour must have the same {column}. {self._values(column)}")
        band = self.method.band
        if band and not admits(Method(band=band), self.item, self.other):
            rule = f"A neighbour's {band.column} must be within {band.within * 100:g}% of the item's own."
            yield Reason("band", f"{rule} {self._values(band.column)}")

    def _too_few(self) -> Iterator[Reason]:
        least = self.method.min_co_count
        if not self.shared:
            cold = [f" {item} has no events in the window." for item in (self.item, self.other) if not item.users]
            yield Reason("no shared users", "No user met both." + "".join(cold))
        elif self.shared < least:
            yield Reason("min_co_count", f"A pair needs {least:,} shared users, and this one has {self.shared:,}.")

    def _cut(self, ranked: Listed) -> Iterator[Reason]:
        scored = f"It scores {ranked.score:.4g} by {ranked.source}, {self._among(ranked)}"
        if ranked.rank > self.method.top_n:
            last = self.ranking[self.method.top_n - 1]
            tie = " A tie goes to the item with fewer users, then to the smaller id." * _tied(last, ranked)
            yield Reason("top_n", f"{scored}. The list ends at number {last.rank}, which scores {last.score:.4g}.{tie}")
        elif self.release.entry.build_id != self.release.entry.model_id:
            stale = "these lists are a refresh, which ranks only the pairs that the last full build kept"
            yield Reason("refresh", f"{scored}. But {stale}. The next build will count it.")
        else:
            changed = "the build's tables have changed since it was published. Clear its `check` task to publish again"
            yield Reason("changed", f"{scored}. But {changed}.")

    def _cap(self, places: list[Listed], items: dict[str, Item], after: str = "") -> Iterator[Reason]:
        cap = self.method.cap
        value = self.other.attributes[cap.column] if cap else None
        if cap is None or value is None:
            return
        holders = [place for place in places if items[place.item_id].attributes[cap.column] == value]
        if len(holders) >= cap.at_most:
            named = self.items | self.release.items(mentioned(holders) - set(self.items))
            taken = ", ".join(f"{named[place.item_id]} at number {place.rank:,}" for place in holders)
            rule = f"A list holds at most {cap.at_most} with {cap.column} {value!r}, and that went to {taken}."
            yield Reason("cap", f"{rule} {after}".rstrip())

    def _unfilled(self) -> Iterator[Reason]:
        """Why fill, which needs no shared users, passed it over too."""
        fill, top_n = self.method.fill, self.method.top_n
        capped = list(self._cap(self.listed, self.items))
        if len(self.ranking) >= top_n:
            yield Reason("top_n", f"Candidates took all {top_n} places, which left none for fill.")
        elif not fill:
            yield Reason("fill", "The list is short, but fill is off.")
        elif capped:
            yield from capped
        elif len(self.listed) >= top_n:
            last = self.listed[-1]
            ends = f"down to a {last.source} score of {last.score:.4g}"
            yield Reason("fill", f"Fill gave the remaining places to items that it ranks higher, {ends}.")
        else:
            yield Reason("fill", f"The list is short, but no kind of fill ({', '.join(fill)}) gives it a score.")

    def _find(self, places: list[Listed]) -> Listed | None:
        return next((place for place in places if place.item_id == self.other.id), None)

    def _among(self, place: Listed) -> str:
        return f"number {place.rank:,} of the {len(self.ranking):,} that the rules allow"

    def _values(self, column: str) -> str:
        own, other = ("none" if (v := item.attributes[column]) is None else repr(v) for item in (self.item, self.other))
        return f"{self.item.id} has {own}, and {self.other.id} has {other}."


def _tied(one: Listed, other: Listed) -> bool:
    return bool(np.float32(one.score) == np.float32(other.score))
