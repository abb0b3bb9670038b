"""What every store promises."""

import json
import logging
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple

from covisit.settings import Settings
from covisit.settings.formats import Format
from covisit.stores.errors import StoreUnavailable
from covisit.stores.live.base import LiveData
from covisit_spark.errors import CovisitError
from covisit_spark.runtime.forgotten import LISTS_BY_USER, NOBODY, Forgotten
from covisit_spark.settings.lists import Definition

log = logging.getLogger(__name__)

#: The kinds of record that every store has, which in format 1 were the only ones.
KINDS = ("similar_items", "user_recommendations", "items")
#: The recommender that makes lists on request, split over several records.
MODEL = "_model"
#: Each user's history, from which that recommender makes their list.
HISTORIES = "_histories"
#: `serving.attributes` as the release was loaded with it.
SHOWN = "_shown"
#: The hashes of the users who have been erased, by salt.
FORGOTTEN = "_forgotten"
#: The release's figures, with which the gate compares a build from another home.
BASELINE = "_baseline"
#: For each item that the log has and no list offers, the reason.
LEFT_OUT = "_left_out"
#: What the page and the API say of the build: its figures, which name no user.
ABOUT = "_about"
#: What the lists had earned when the release was built.
OUTCOMES = "_outcomes"
#: The kinds that are not lists or items. No list can have these names.
PARTS = (MODEL, HISTORIES, SHOWN, BASELINE, LEFT_OUT, ABOUT, OUTCOMES, FORGOTTEN)
#: The kinds whose keys are users.
PERSONAL = (*LISTS_BY_USER, HISTORIES)
#: Each step brings the fields of a `release` record up to date. A load writes the latest format.
#: Format 3 has FORGOTTEN, which an earlier covisit must not load over.
FORMAT = Format[Callable[[dict[str, Any]], dict[str, Any]]](
    {2: lambda fields: fields | {"kinds": " ".join(KINDS)}, 3: lambda fields: fields}
)
#: For each kind of record, pairs of a key and its JSON text.
Records = Mapping[str, Iterable[tuple[str, str]]]
_KEYS_PER_READ = 1000
_LIST_NAME = re.compile(r"[a-z][a-z0-9_]*")


class Release(NamedTuple):
    """Names one published set of lists. `ds` is the day of its build."""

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
        """Whether loading `coming` would add nothing. An earlier covisit loaded a release without its PARTS."""
        has_parts = all(kind in self.kinds for kind in PARTS if kind in coming.kinds)
        return self.release == coming.release and has_parts and not self.damaged


def shown_record(settings: Settings) -> list[tuple[str, str]]:
    """The records of the kind SHOWN for these settings."""
    return [("attributes", json.dumps(settings.serving.attributes))]


def flat_batches(pairs: Iterable[tuple[str, str]], size: int) -> Iterator[list[str]]:
    """Up to so many records at a time, as keys and values in turn."""
    flat = chain.from_iterable(pairs)
    while batch := list(islice(flat, 2 * size)):
        yield batch


class Store(ABC):
    """Holds one release: for each list, and for `items`, JSON text by key."""

    #: Whether a read takes microseconds, and waits for no server.
    is_local = False
    #: What damages a store of this type, and how to prevent it.
    cause_of_damage = ""
    #: What lies beside the releases, and outlasts them.
    live: LiveData

    def __init__(self, name: str, lists: Sequence[Definition]) -> None:
        """`name` is for messages, and `lists` are those that it can be loaded with."""
        self.name = name
        self.lists = lists
        self.kinds = [*(each.name for each in lists), "items"]
        self.stays_connected = False

    def stay_connected(self) -> None:
        """Keep connections from one read to the next, for a process that reads all day. Threads may share it."""
        self.stays_connected = True

    def load(self, release: Release, records: Records, again: bool = False, forgotten: Forgotten = NOBODY) -> None:
        """Stream the kinds in, one after another, then switch to all at once. A kind that is not given is empty.

        However this ends, readers have one whole release. If `release` is live already, `records` are not read,
        unless `again` says that they have changed. The `forgotten` users are left out of this load and of every later
        one, whoever makes it.
        """
        if unknown := set(records) - {*self.kinds, *PARTS}:
            raise ValueError(f"{min(unknown)!r} is not one of {self.kinds}")

        @cache
        def all_forgotten() -> Forgotten:
            """Read only once this load has its turn, since the one before it may have been an erasure."""
            return self.forgotten() | forgotten

        def without_forgotten(pairs: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
            hashes = all_forgotten()
            if hashes.digests:
                yield from (pair for pair in pairs if pair[0] not in hashes)
            else:
                yield from pairs

        def hashes_by_salt() -> Iterator[tuple[str, str]]:
            for salt, digests in all_forgotten().digests.items():
                yield salt, json.dumps(sorted(digests))

        kept = {kind: without_forgotten(pairs) if kind in PERSONAL else pairs for kind, pairs in records.items()}
        self._load(release, kept | {FORGOTTEN: hashes_by_salt()}, again)

    def records(self, held: Held) -> dict[str, Iterable[tuple[str, str]]]:
        """All that the live release holds, each kind read only as it is used."""

        def pairs(kind: str) -> Iterator[tuple[str, str]]:
            keys = self._keys(kind)
            for first in range(0, max(len(keys), 1), _KEYS_PER_READ):
                now, found = self._read(kind, keys[first : first + _KEYS_PER_READ])
                if now != held:
                    raise StoreUnavailable(f"{self.name} was loaded with other lists meanwhile. Try again.")
                yield from found.items()

        return {kind: pairs(kind) for kind in held.kinds}

    def reload(self, held: Held, records: Records, forgotten: Forgotten) -> None:
        """Load the live release again, with its own lists, whichever the settings have now."""
        same = copy(self)
        same.kinds = [kind for kind in held.kinds if kind not in PARTS]
        same.load(held.release, records, again=True, forgotten=forgotten)

    def forgotten(self) -> Forgotten:
        """The users who have been erased from this store."""
        held = self.held()
        if held is None or FORGOTTEN not in held.kinds:
            return NOBODY
        if FORGOTTEN not in held.damaged:
            with suppress(CovisitError):  # it is damaged, which only a load can mend
                by_salt = self._read(FORGOTTEN, self._keys(FORGOTTEN))[1]
                return Forgotten({salt: frozenset(json.loads(text)) for salt, text in by_salt.items()})
        log.warning("%s has lost its record of who was forgotten. Repeat any erasure of another home.", self.name)
        return NOBODY

    def discard_drafts(self) -> None:  # noqa: B027
        """Delete what a killed load has left, as the next load would. A store that loads in a transaction has none."""

    def held(self) -> Held | None:
        """What the store says of its live release; None before the first load."""
        return self._read("items", [])[0]

    def release(self) -> Release | None:
        """What is live; None before the first load."""
        return self.read("items", [])[0]

    def held_lists(self) -> list[str]:
        """The names of the live release's lists."""
        held = self.held()
        return held.lists if held else []

    def size(self, kind: str) -> int:
        """How many records of this kind the live release has."""
        return len(self.keys(kind))

    def keys(self, kind: str) -> list[str]:
        """Every key of this kind in the live release."""
        held = self.held()
        return self._keys(kind) if held and kind in held.kinds else []

    def count(self, keys: Sequence[str]) -> Counter[str]:
        """How many of the keys each kind has."""
        held = self.held()
        counts = Counter[str]()
        if held is None:
            return counts
        for kind in held.kinds:
            _, found = self._read(kind, keys)
            if found:
                counts[kind] = len(found)
        return counts

    def get(self, kind: str, keys: Iterable[str]) -> dict[str, Any]:
        """The records of those keys that exist, all from one release. A list that it lacks has none."""
        return self.read(kind, keys)[1]

    def read(self, kind: str, keys: Iterable[str]) -> tuple[Release | None, dict[str, Any]]:
        """As `get`, with the release that the records are from."""
        wanted = list(dict.fromkeys(keys))
        held, found = self.read_text(kind, wanted)
        if held and wanted and kind in held.damaged:
            raise CovisitError(self.describe_damage(held))
        release = held.release if held else None
        return release, {key: json.loads(found[key]) for key in wanted if key in found}

    def read_text(self, kind: str, keys: Sequence[str]) -> tuple[Held | None, dict[str, str]]:
        """As `read`, with the JSON as it is stored."""
        if not _LIST_NAME.fullmatch(kind) and kind not in PARTS:  # kinds become table names
            raise ValueError(f"{kind!r} is not the name of a list")
        return self._read(kind, keys)

    def describe_damage(self, held: Held) -> str:
        """A message that says which records are lost, why, and how to get them back."""
        return (
            f"{self.name} has lost records of {', '.join(held.damaged)}. {self.cause_of_damage} "
            "`covisit catch-up` loads them again, and so does a new run."
        )

    def _coming(self, release: Release, records: Records) -> Held:
        """What the store will hold once these records are loaded."""
        return Held(release, [*self.kinds, *(kind for kind in PARTS if kind in records)])

    @abstractmethod
    def _load(self, release: Release, records: Records, again: bool) -> None:
        """Write the records, and switch to them all at once, as `load` promises."""

    @abstractmethod
    def _read(self, kind: str, keys: Sequence[str]) -> tuple[Held | None, dict[str, str]]:
        """The live release, and from that same release the JSON text of those keys that exist."""

    @abstractmethod
    def _keys(self, kind: str) -> list[str]:
        """Every key of this kind in the live release."""

    def _held(self, fields: dict[str, Any]) -> Held:
        """From a `release` record of any format up to today's."""
        for step in FORMAT.pending(int(fields["format"]), self.name).values():
            fields = step(fields)
        return Held(Release(*(fields[name] for name in Release._fields)), fields["kinds"].split())
