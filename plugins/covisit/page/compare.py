"""Two lists of one item: each as a build published it, or as a measure ranks the live build's counts."""

from typing import NamedTuple

from covisit.explain.reader import Item, Listed, ReleaseReader, mentioned
from covisit.warehouse.ledger import Ledger
from covisit_spark.errors import CovisitError


class Side(NamedTuple):
    #: A build's id or a measure's name.
    choice: str
    title: str
    listed: list[Listed]
    items: dict[str, Item]

    @property
    def ranks(self) -> dict[str, int]:
        return {place.item_id: place.rank for place in self.listed}


def common(left: Side, right: Side) -> int:
    return len(left.ranks.keys() & right.ranks.keys())


class Choices:
    def __init__(self, live: ReleaseReader, ledger: Ledger) -> None:
        from covisit.explain.neighbourhood import measures  # numba stays out of the API server until someone asks

        kept = [entry for entry in ledger.latest.values() if entry.release_id and entry.status != "expired"]
        kept.sort(key=lambda entry: (entry.build_id == live.entry.build_id, entry.recency), reverse=True)
        self.live = live
        #: The live one first, and then the newest.
        self.builds = {entry.build_id: entry for entry in kept} | {live.entry.build_id: live.entry}
        self.measures = measures(live.settings)

    def title(self, build_id: str) -> str:
        entry = self.builds[build_id]
        status = "live" if entry is self.live.entry else entry.status.replace("_", " ")
        return f"{entry.ds}, {entry.settings['measure']}, {status} ({build_id[-6:]})"

    def lists(self, item: Item, left: str | None, right: str | None) -> tuple[Side, Side]:
        """By default, the live list beside another measure's."""
        from covisit.explain.neighbourhood import Neighbourhood

        left = left or self.live.entry.build_id
        right = right or next(name for name in self.measures if name != self.live.settings.measure)
        if unknown := {left, right} - {*self.builds, *self.measures}:
            raise CovisitError(f"{min(unknown)} is neither a measure of this build nor a build that is still kept.")
        sides = {choice: self._published(choice, item) for choice in {left, right} & self.builds.keys()}
        if wanted := [name for name in self.measures if name in (left, right)]:
            pairs = Neighbourhood(self.live, item)
            ranked = {name: pairs.ranking(name)[: self.live.settings.top_n] for name in wanted}
            items = self.live.items(mentioned(*ranked.values()))
            sides |= {name: Side(name, f"{name}, without fill", listed, items) for name, listed in ranked.items()}
        return sides[left], sides[right]

    def _published(self, build_id: str, item: Item) -> Side:
        release = ReleaseReader(self.live.hive, self.builds[build_id])
        listed = release.similar(item.id)
        return Side(build_id, self.title(build_id), listed, release.items(mentioned(listed)))
