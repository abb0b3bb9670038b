"""Why one item is, or is not, in another's list."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from covisit.explain.facts import (
    Counts,
    Facts,
    Item,
    Listed,
    Reason,
    UnknownItem,
    find,
    grouping_of,
    mentioned,
    require,
)
from covisit.explain.neighbourhood import Neighbourhood
from covisit.explain.rules import broken, quoted
from covisit.text import label
from covisit_spark.kernels.vectors.fill_index import PER_VALUE


@dataclass(frozen=True)
class Verdict:
    item: Item
    other: Item
    #: The other's place in the published list.
    place: Listed | None
    reasons: list[Reason]
    #: None where the pair was not counted.
    shared: int | None = None
    expected: float | None = None
    scores: Mapping[str, float] = field(default_factory=dict)

    @property
    def headline(self) -> str:
        where = f"number {self.place.rank}" if self.place else "not"
        return f"{self.other} is {where} in the list of {self.item}."


def explain(facts: Facts, item_id: str, other_id: str) -> Verdict:
    listed = facts.listed(item_id)
    items = facts.items({item_id, other_id, *mentioned(listed)})
    item = require(items, item_id)
    if other_id not in items:
        return Verdict(
            item, Item(other_id, None, 0, 0, None, {}), None, [Reason("unknown", str(UnknownItem(other_id)))]
        )
    if other_id == item_id:
        return Verdict(item, item, None, [Reason("itself", "A list never holds its own item.")])
    other, place = items[other_id], find(listed, other_id)
    if not isinstance(facts, Counts):
        return Verdict(item, other, place, _uncounted(facts, item, other, place))
    case = _Case(facts, Neighbourhood(facts, item), item, other, listed, items)
    reasons, scores = list(case.why(place) if place else case.why_not()), case.pair.scores if case.pair else {}
    return Verdict(item, other, place, reasons, case.shared, facts.chance(item, other), scores)


def _uncounted(facts: Facts, item: Item, other: Item, place: Listed | None) -> list[Reason]:
    """All that the published list and the catalogue can tell."""
    method = facts.definition.method
    if place and (place.co or (place.source == "svd" and method.svd.mode == "merge")):
        return [_listed(place)]
    if place:
        return [_filled(place)]
    advice = f"To count the pair and see why, use “covisit explain --list {facts.definition.name} A B”."
    return [*broken(method, item, other)] or [Reason("not counted", f"The two items break no rule as a pair. {advice}")]


def _listed(place: Listed, among: int = 0) -> Reason:
    return Reason("listed", f"{_scores(place, among)}.")


def _filled(place: Listed) -> Reason:
    return Reason("fill", f"The list was short, and {place.source} fill added it ({place.score:.4g}).")


def _scores(place: Listed, among: int) -> str:
    number = f", number {place.rank:,} of the {among:,} that the rules allow" if among else ""
    return f"It scores {place.score:.4g} by {place.source}{number}"


@dataclass
class _Case:
    facts: Counts
    pairs: Neighbourhood
    item: Item
    other: Item
    #: As it was published. Whatever a reason says of the list comes from here, and not from counting again.
    listed: list[Listed]
    items: dict[str, Item]

    def __post_init__(self) -> None:
        self.method, self.grouping = self.facts.definition.method, grouping_of(self.facts.definition)
        self.pair = self.pairs.pairs.get(self.other.id)
        self.shared = self.pair.co if self.pair else 0
        self.candidate = find(self.pairs.candidates, self.other.id)

    def why(self, place: Listed) -> Iterator[Reason]:
        if self.candidate and self.candidate.source == place.source:
            ranking = self.pairs.allowed(self.pairs.candidates)
            is_same = (ranked := find(ranking, self.other.id)) and ranked.rank == place.rank
            yield _listed(place, len(ranking) if is_same else 0)
        else:
            yield _filled(place)
            yield from [self._missed(self.candidate, "It is a candidate")] if self.candidate else self._too_few()

    def why_not(self) -> Iterator[Reason]:
        """Every rule that the pair breaks, since lifting one would not be enough. Failing those, the cut."""
        rules = list(broken(self.method, self.item, self.other))
        yield from rules
        yield from () if self.candidate else self._too_few()
        yield from () if rules else self._cut()

    def _too_few(self) -> Iterator[Reason]:
        unit, pair = self.grouping.within, self.pair
        if pair is None:
            limit = self.method.max_user_items if self.facts.definition.recipe else None
            large = f", nor does any {unit} of more than {limit:,} items" if limit else ""
            unscored = " The SVD does not score the pair either." if self.method.svd.mode == "merge" else ""
            none = f"No {unit} has {self._meeting()} in the window. Bots and returns do not count{large}."
            yield Reason(f"no shared {unit}s", none + unscored)
            return
        for rule, least, found, what in (
            ("min_co_count", self.method.min_co_count, pair.co, f"shared {unit}s"),
            ("min_users", self.grouping.min_users, pair.customers, "different customers"),
        ):
            if found < least:
                yield Reason(rule, f"A pair needs {least:,} {what}, and this one has {found:,}.")

    def _meeting(self) -> str:
        """What a group must have to count for the pair."""
        grouping = self.grouping
        if not (grouping.types or grouping.is_ordered):
            return "both"
        first, second = (
            f"{'a ' + ' or '.join(types) if types else 'an'} event on {label(item.id)}"
            for types, item in ((grouping.from_, self.item), (grouping.to, self.other))
        )
        apart = f", with places at most {grouping.reach:,} apart," if grouping.reach else ""
        return f"{first} and {'then ' * (grouping.direction == 'forward')}{second}{apart}"

    def _cut(self) -> Iterator[Reason]:
        """The cap is to blame if the item would be listed without it, or if the list has room."""
        pairs, top_n, fill = self.pairs, self.method.top_n, ", ".join(self.method.fill)
        # Against the listed items alone, fill gives a rank that is exact within the list and too good past its end.
        places = pairs.candidates if self.candidate else pairs.filled(self.items)
        ranking, free = pairs.allowed(places), pairs.allowed(places, capped=False)
        capped, uncapped = find(ranking, self.other.id), find(free, self.other.id)
        is_full = len(self.listed) >= top_n
        if uncapped is None:
            yield Reason("fill", f"No kind of fill ({fill}) gives it a score." if fill else "Fill is off.")
        elif capped and capped.rank > top_n and is_full:
            yield Reason("top_n", f"{self._scored(capped, len(ranking))}. {self._ending(capped)}")
        elif capped:
            yield self._missed(capped, self._scored(capped, len(ranking)))
        else:
            if not self.candidate and uncapped.rank <= top_n:
                uncapped = find(pairs.allowed(pairs.filled(None), capped=False), self.other.id) or uncapped
            yield from self._capped(uncapped, is_full)

    def _capped(self, uncapped: Listed, is_full: bool) -> Iterator[Reason]:
        cap, top_n = self.method.cap, self.method.top_n
        assert cap
        value = self.other.attributes[cap.column]
        holders = [place for place in self.listed if self.items[place.item_id].attributes[cap.column] == value]
        rule = f"holds at most {cap.at_most} with {cap.column} {quoted(value)}"
        if uncapped.rank > top_n:
            number = f"number {uncapped.rank:,}" if self.candidate else "past the end"
            even = f"Even without the cap it would be {number}, and a list has {top_n:,} places."
            yield Reason("top_n", f"{self._scored(uncapped)}. {even} A longer list still {rule}.")
            if is_full:
                return
        if len(holders) < cap.at_most:
            yield self._missed(uncapped, self._scored(uncapped))
            return
        taken = ", ".join(f"{self.items[place.item_id]} at number {place.rank:,}" for place in holders)
        without = f" Without the cap it would be number {uncapped.rank:,}." if uncapped.rank <= top_n else ""
        yield Reason("cap", f"A list {rule}, and that went to {taken}.{without}")

    def _missed(self, place: Listed, scored: str) -> Reason:
        """Why the published list is not what counting again gives."""
        search = self.method.svd.search
        if place.source == "svd" and self.facts.size > search:
            return Reason("svd.search", f"{scored}. But the search stops after about {search:,} items, and missed it.")
        if place.source == "attributes" and self.facts.size > PER_VALUE:
            return Reason("fill", f"{scored}. But it tries only the {PER_VALUE:,} most popular items with each value.")
        if self.facts.is_refresh:
            stale = "these lists are a refresh, which ranks only the pairs that the last full build kept"
            return Reason("refresh", f"{scored}. But {stale}. The next build will count them all.")
        changed = "the build's tables, or covisit itself, have changed since the list was published"
        return Reason("changed", f"{scored}. But {changed}. Build it again.")

    def _scored(self, place: Listed, among: int = 0) -> str:
        if not self.candidate:
            return f"Only fill could list it, and {place.source} fill scores it {place.score:.4g}"
        return _scores(place, among)

    def _ending(self, place: Listed) -> str:
        last = self.listed[-1]
        if last.source != place.source:
            return f"The list ends at number {last.rank:,}, which is there by {last.source}."
        ending = f"The list ends at number {last.rank:,}, which scores {last.score:.4g}."
        if np.float32(last.score) != np.float32(place.score):
            return ending
        more = "more" if place.source == "attributes" else "fewer"
        first = "" if place.source == "popular" else f"the item with {more} {self.grouping.within}s, then to "
        return f"{ending} A tie goes to {first}the smaller id."
