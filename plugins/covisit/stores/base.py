"""What every store promises."""

import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

from covisit.settings.formats import Format
from covisit_spark.errors import CovisitError
from covisit_spark.settings.lists import Definition

#: The kinds of record that every store has, which in format 1 were the only ones.
KINDS = ("similar_items", "user_recommendations", "items")
#: What lists are made now from: the recommender in pieces, and each user's history. No list can have these names.
MODEL, HISTORIES = PARTS = ("_model", "_histories")
#: Each step brings the fields of a `release` record up to date. A load writes the latest format.
FORMAT = Format[Callable[[dict[str, Any]], dict[str, Any]]]({2: lambda fields: fields | {"kinds": " ".join(KINDS)}})
Records = Mapping[str, Iterable[tuple[str, str]]]
_AT_ONCE = 1000
_NAME = re.compile(r"[a-z][a-z0-9_]*")


class Release(NamedTuple):
    release_id: str
    build_id: str
    ds: str


class Held(NamedTuple):
    """What a store's `release` record says."""

    release: Release
    kinds: list[str]
    #: The kinds whose records are found to be lost or unreadable.
    damaged: tuple[str, ...] = ()

    @property
    def fields(self) -> dict[str, Any]:
        return {"format": FORMAT.version, **self.release._asdict(), "kinds": " ".join(self.kinds)}

    @property
    def lists(self) -> list[str]:
        return [kind for kind in self.kinds if kind not in ("items", *PARTS)]

    def covers(self, coming: "Held") -> bool:
        """Whether loading that would add nothing. An earlier covisit loaded a release without its PARTS."""
        has_parts = all(kind in self.kinds for kind in PARTS if kind in coming.kinds)
        return self.release == coming.release and has_parts and not self.damaged


class StoreUnavailable(OSError):
    """The store is down, full or busy. Unlike a CovisitError, it may pass, so the task is tried again."""


class Store(ABC):
    """Holds one release: for each list, and for `items`, JSON text by key."""

    #: Whether a read takes microseconds, and waits for no server.
    is_local = False
    #: What damages a store of this type, and how to prevent it.
    cause_of_damage = ""

    def __init__(self, name: str, lists: Sequence[Definition]) -> None:
        """`name` is for messages, and `lists` are those that it can be loaded with."""
        self.name, self.lists = name, lists
        self.kinds = [*(each.name for each in lists), "items"]
        self.stays_connected = False

    def stay_connected(self) -> None:
        """Keep connections from one read to the next, for a process that reads all day. Threads may share it."""
        self.stays_connected = True

    def load(self, release: Release, records: Records, again: bool = False) -> None:
        """Stream the kinds in, one after another, then switch to all at once. A kind that is not given is empty.

        However this ends, readers have one whole release. If `release` is live already, `records` are not read,
        unless `again` says that they have changed.
        """
        if unknown := set(records) - {*self.kinds, *PARTS}:
            raise ValueError(f"{min(unknown)!r} is not one of {self.kinds}")
        self._load(release, records, again)

    def remove(self, kinds: Collection[str], keys: Collection[str]) -> None:
        """Load the live release again from itself, without these keys of these kinds."""
        if (held := self._read("items", [])[0]) is None:
            return

        def kept(kind: str) -> Iterator[tuple[str, str]]:
            wanted = [key for key in self._keys(kind) if kind not in kinds or key not in keys]
            for first in range(0, len(wanted), _AT_ONCE):
                now, found = self._read(kind, wanted[first : first + _AT_ONCE])
                if now != held:
                    raise StoreUnavailable(f"{self.name} was loaded with other lists meanwhile. Try again.")
                yield from found.items()

        same = copy(self)
        same.kinds = [kind for kind in held.kinds if kind not in PARTS]
        same.load(held.release, {kind: kept(kind) for kind in held.kinds}, again=True)

    def release(self) -> Release | None:
        """What is live; None before the first load."""
        return self.read("items", [])[0]

    def held_lists(self) -> list[str]:
        """The names of the live release's lists."""
        held = self._read("items", [])[0]
        return held.lists if held else []

    def count(self, keys: Sequence[str]) -> Counter[str]:
        """How many of the keys each kind has."""
        held = self._read("items", [])[0]
        return +Counter({kind: len(self._read(kind, keys)[1]) for kind in (held.kinds if held else ())})

    def get(self, kind: str, keys: Iterable[str]) -> dict[str, Any]:
        """The records of those keys that exist, all from one release. A list that it lacks has none."""
        return self.read(kind, keys)[1]

    def read(self, kind: str, keys: Iterable[str]) -> tuple[Release | None, dict[str, Any]]:
        """As `get`, with the release that the records are from."""
        wanted = list(dict.fromkeys(keys))
        held, found = self.read_text(kind, wanted)
        if held and wanted and kind in held.damaged:
            raise CovisitError(self.describe_damage(held))
        return held.release if held else None, {key: json.loads(found[key]) for key in wanted if key in found}

    def read_text(self, kind: str, keys: Sequence[str]) -> tuple[Held | None, dict[str, str]]:
        """As `read`, with the JSON as it is stored."""
        if not _NAME.fullmatch(kind) and kind not in PARTS:  # kinds become table names
            raise ValueError(f"{kind!r} is not the name of a list")
        return self._read(kind, keys)

    def describe_damage(self, held: Held) -> str:
        return (
            f"{self.name} has lost records of {', '.join(held.damaged)}. {self.cause_of_damage} "
            "`covisit catch-up` loads them again, and so does a new run."
        )

    def _coming(self, release: Release, records: Records) -> Held:
        return Held(release, [*self.kinds, *(kind for kind in PARTS if kind in records)])

    @abstractmethod
    def _load(self, release: Release, records: Records, again: bool) -> None: ...

    @abstractmethod
    def _read(self, kind: str, keys: Sequence[str]) -> tuple[Held | None, dict[str, str]]: ...

    @abstractmethod
    def _keys(self, kind: str) -> list[str]: ...

    def _held(self, fields: dict[str, Any]) -> Held:
        """From a `release` record of any format up to today's."""
        for step in FORMAT.pending(int(fields["format"]), self.name).values():
            fields = step(fields)
        return Held(Release(*(fields[name] for name in Release._fields)), fields["kinds"].split())
