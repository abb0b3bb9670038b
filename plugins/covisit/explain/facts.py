"""What the reasoning needs to know of a list, wherever that is read from."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

from covisit.text import label
from covisit_spark.errors import CovisitError
from covisit_spark.settings.lists import Definition, Grouping


class UnknownItem(CovisitError):
    def __init__(self, item_id: str) -> None:
        super().__init__(
            f"There is no item '{label(item_id)}': it is not in the catalogue, and has no events in the window, bots "
            "and returns aside. Ids are exact: 007 is not 7."
        )


@dataclass(frozen=True)
class Item:
    """An item, with what the build counted for it and what the catalogue says of it."""

    id: str
    #: None for an item without users.
    number: int | None = None
    #: Its users when it is an entry in another item's list: L(b) in the formulas.
    users: int = 0
    #: Its users when it owns the list: L(a). The two differ only in a list whose `from` is not its `to`.
    origins: int = 0
    #: None for an item that is not in the catalogue.
    eligible: bool | None = None
    attributes: Mapping[str, str | None] = field(default_factory=dict)
    # The next three are known only where a setting needs them.
    #: Its users before its family's were pooled.
    own_users: int = 0
    #: The days since its first event, or NaN without any.
    age: float = math.nan
    #: The days since its last event, or NaN without any.
    idle: float = math.nan
    #: The variant that stands for its family, if that is another.
    head: str | None = None

    @property
    def name(self) -> str:
        return " ".join((self.attributes.get("name") or "").split())

    def __str__(self) -> str:
        return f"{label(self.id)} ({label(self.name)})" if self.name else label(self.id)


class Listed(NamedTuple):
    """One place in a list."""

    rank: int
    item_id: str
    score: float
    source: str
    co: int | None = None
    because_id: str | None = None


class Pair(NamedTuple):
    """An item that shares groups of events with the list's owner. For similar items, a group is a user."""

    other: Item
    #: How many groups they share.
    co: int
    #: How many different customers those groups belong to.
    customers: int
    #: The pair's score by each measure.
    scores: Mapping[str, float]


class Reason(NamedTuple):
    """One reason why an item is, or is not, in a list."""

    #: The setting that decides, where there is one.
    rule: str
    text: str


class Facts(Protocol):
    """One list of items, in one release."""

    definition: Definition
    #: How many items the release offers or withholds.
    size: int
    #: Whether it was ranked from the pairs that an earlier build kept.
    is_refresh: bool

    def items(self, ids: Iterable[str] | None) -> dict[str, Item]:
        """The known items among `ids`, by id. For None, all items."""

    def listed(self, key: str) -> list[Listed]:
        """The published list of an item, a chart's group or a user."""


@runtime_checkable
class Counts(Facts, Protocol):
    """The facts of a list, with the means to count an item's pairs again."""

    def pairs(self, item: Item) -> list[Pair]:
        """All the item's pairs, whatever the rules. Each other item has at least the attributes that rules name."""

    def chance(self, item: Item, other: Item) -> float | None:
        """How many groups the two would share by chance, where that is known."""

    def cosines(self, item: Item, ids: Iterable[str] | None) -> dict[str, float]:
        """The SVD's scores, by id. They cover at least those of `ids` that have one; for None, all items."""

    def stored(self, ids: Iterable[str]) -> dict[str, list[str]]:
        """The stored neighbours of those of the ids that have any, best first."""


def grouping_of(definition: Definition) -> Grouping:
    """How the list groups events. By default, each user's events are one group."""
    return definition.recipe if isinstance(definition.recipe, Grouping) else Grouping()


def find(places: Iterable[Listed], item_id: str) -> Listed | None:
    """The item's place in a list, or None if it is not there."""
    return next((place for place in places if place.item_id == item_id), None)


def mentioned(*lists: Iterable[Listed]) -> set[str]:
    """The ids that these lists name, as entries or as the reasons for entries."""
    return {item for places in lists for place in places for item in (place.item_id, place.because_id) if item}


def require(items: Mapping[str, Item], item_id: str) -> Item:
    """Give the item, or raise `UnknownItem`."""
    if item_id not in items:
        raise UnknownItem(item_id)
    return items[item_id]
