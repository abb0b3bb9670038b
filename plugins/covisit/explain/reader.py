"""Looking up single items and users in one release of the lists."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from covisit.warehouse.hive import Hive, Row
from covisit.warehouse.ledger import Entry
from covisit_spark.errors import CovisitError
from covisit_spark.settings.lists import PER_ITEM, Definition, Shape


class UnknownItem(CovisitError):
    def __init__(self, item_id: str) -> None:
        super().__init__(
            f"There is no item {item_id!r}: it is not in the catalogue, and no user but a bot met it in the window. "
            "Ids are exact: 007 is not 7."
        )


@dataclass(frozen=True)
class Item:
    id: str
    #: None for an item without events.
    number: int | None
    users: int
    #: None for an item that is not in the catalogue.
    eligible: bool | None
    attributes: Mapping[str, str | None]

    @classmethod
    def of(cls, row: Row, columns: Sequence[str]) -> "Item":
        attributes = {column: row[f"a{n}"] for n, column in enumerate(columns)}
        return cls(row["item_id"], row["item_no"], row["users"], row["eligible"], attributes)

    @property
    def name(self) -> str:
        return (self.attributes.get("name") or "").strip()

    def __str__(self) -> str:
        return f"{self.id} ({self.name})" if self.name else self.id


@dataclass(frozen=True)
class Listed:
    """One place in a list."""

    rank: int
    item_id: str
    score: float
    source: str
    co: int | None = None
    because_id: str | None = None

    @classmethod
    def of(cls, row: Row) -> "Listed":
        """From a row of a published list."""
        item_id = row["similar_id" if "similar_id" in row else "item_id"]
        return cls(row["rank"], item_id, row["score"], row["source"], row.get("co_count"), row.get("because_id"))


def mentioned(*lists: Iterable[Listed]) -> set[str]:
    return {item for places in lists for place in places for item in (place.item_id, place.because_id) if item}


class ReleaseReader:
    """Arrays and maps are unpacked in SQL, because HiveServer2 sends them as text that it does not escape."""

    def __init__(self, hive: Hive, entry: Entry) -> None:
        self.hive, self.entry, self.settings = hive, entry, entry.build.settings
        self.columns: list[str] = [column.name for column in entry.figures.attributes]

    def rows(self, query: str, **values: Any) -> list[Row]:
        return self.hive.run(f"explain/sql/{query}.sql", release=self.entry, **values)[0]

    def items(self, ids: Iterable[str]) -> dict[str, Item]:
        """Those of the ids that are known."""
        wanted = sorted(ids)
        rows = self.rows("items", ids=wanted, columns=self.columns) if wanted else []
        return {row["item_id"]: Item.of(row, self.columns) for row in rows}

    def search(self, words: str, limit: int) -> list[Item]:
        """Items whose id or name holds every word: the one with just that id, and then the most popular."""
        rows = self.rows("items", ids=None, words=words, limit=limit, columns=self.columns)
        return [Item.of(row, self.columns) for row in rows]

    def lists(self, shape: Shape) -> list[Definition]:
        return [each for each in self.settings.definitions if each.shape == shape]

    def listed(self, definition: Definition, key: str) -> list[Listed]:
        return sorted(map(Listed.of, self.rows("entries", list=definition, key=key)), key=lambda place: place.rank)

    def similar(self, item_id: str) -> list[Listed]:
        return self.listed(self.lists(PER_ITEM)[0], item_id)

    def expected(self, item: Item, others: Iterable[Item]) -> dict[str, float]:
        """E by id, for those of the pairs that the `sim` step stored."""
        ids = {other.number: other.id for other in others if other.number is not None}
        if not self.settings.steps.sim or item.number is None or not ids:
            return {}
        rows = self.rows("expected", item_no=item.number, others=list(ids))
        return {ids[row["other_no"]]: row["expected"] for row in rows}


def require(items: Mapping[str, Item], item_id: str) -> Item:
    if item_id not in items:
        raise UnknownItem(item_id)
    return items[item_id]
