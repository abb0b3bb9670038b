"""Two lists of one item: each as a build published it, or as a measure ranks the live build's counts."""

from typing import NamedTuple

from covisit.explain.facts import Counts, Item, Listed, mentioned
from covisit.explain.families import pooled
from covisit.explain.neighbourhood import Neighbourhood
from covisit.explain.reader import ListReader, ReleaseReader
from covisit.explain.users import UserCounts
from covisit.text import label
from covisit.warehouse.build_log import BuildLog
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
    def __init__(self, live: ListReader, build_log: BuildLog) -> None:
        self.live = live
        entry = live.release.entry
        self.measures = live.measures if isinstance(live, UserCounts) else []
        kept = [each for each in build_log.latest.values() if each.release_id and each.status != "expired"]
        kept.sort(key=lambda each: each.recency, reverse=True)
        releases = [
            live.release,
            *(ReleaseReader(live.release.warehouse, e) for e in kept if e.build_id != entry.build_id),
        ]
        #: Those that have the list: the live one first, and then the newest.
        self.builds = {
            release.entry.build_id: ListReader(release, definition)
            for release in releases
            for definition in release.lists(live.definition.shape)
            if definition.name == live.definition.name
        }

    def title(self, build_id: str) -> str:
        build = self.builds[build_id]
        entry = build.release.entry
        status = "live" if build.release is self.live.release else entry.status.replace("_", " ")
        return f"{entry.ds}, {build.definition.method.measure}, {status} ({build_id[-6:]})"

    def lists(self, item: Item, left: str | None, right: str | None) -> tuple[Side, Side]:
        """By default, the live list beside another measure's, or else beside another build's."""
        method = self.live.definition.method
        left = left or self.live.release.entry.build_id
        right = right or next(
            (name for name in (*self.measures, *self.builds) if name not in (method.measure, left)), left
        )
        if unknown := {left, right} - {*self.builds, *self.measures}:
            raise CovisitError(f"{label(min(unknown))} is neither a measure of this build nor a kept build.")
        sides = {choice: self._published(choice, item) for choice in {left, right} & self.builds.keys()}
        if isinstance(self.live, UserCounts) and (wanted := {left, right} - sides.keys()):
            counts = pooled(self.live)
            assert isinstance(counts, Counts)
            pairs = Neighbourhood(counts, counts.items([item.id])[item.id])
            ranked = {name: pairs.allowed(pairs.measured(name))[: method.top_n] for name in wanted}
            items = self.live.items(mentioned(*ranked.values()))
            sides |= {name: Side(name, f"{name}, without fill", listed, items) for name, listed in ranked.items()}
        return sides[left], sides[right]

    def _published(self, build_id: str, item: Item) -> Side:
        build = self.builds[build_id]
        listed = build.listed(item.id)
        return Side(build_id, self.title(build_id), listed, build.items(mentioned(listed)))
