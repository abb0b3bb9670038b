"""What every store promises."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from covisit_spark.errors import CovisitError

FORMAT = 1
KINDS = ("similar_items", "user_recommendations", "items")
Records = Mapping[str, Iterable[tuple[str, str]]]


class Release(NamedTuple):
    release_id: str
    build_id: str
    ds: str


class StoreUnavailable(OSError):
    """The store is down, full or busy. Unlike a CovisitError, it may pass, so the task is tried again."""


class Store(ABC):
    """Holds one release: for each kind, JSON text by key."""

    name: str  # for messages

    def load(self, release: Release, records: Records) -> None:
        """Stream the kinds in, one after another, then switch to all at once. A kind that is not given is empty.

        However this ends, readers have one whole release. If `release` is live already, `records` are not read.
        """
        self._load(release, {_known(kind): pairs for kind, pairs in records.items()})

    def release(self) -> Release | None:
        """What is live; None before the first load."""
        return self._read(KINDS[0], [])[0]

    def get(self, kind: str, keys: Iterable[str]) -> dict[str, Any]:
        """The records of those keys that exist, all from one release."""
        return self.read(kind, keys)[1]

    def read(self, kind: str, keys: Iterable[str]) -> tuple[Release | None, dict[str, Any]]:
        """As `get`, with the release that the records are from."""
        wanted = list(dict.fromkeys(keys))
        release, found = self._read(_known(kind), wanted)
        return release, {key: json.loads(found[key]) for key in wanted if key in found}

    @abstractmethod
    def _load(self, release: Release, records: Records) -> None: ...

    @abstractmethod
    def _read(self, kind: str, keys: Sequence[str]) -> tuple[Release | None, dict[str, str]]: ...

    def _check_format(self, version: int) -> None:
        if version > FORMAT:
            raise CovisitError(
                f"{self.name} holds format {version}, from a newer covisit; this one knows format {FORMAT}. "
                "Upgrade covisit, or use another store."
            )


def _known(kind: str) -> str:
    # Kinds become table names, so no other text may pass.
    if kind not in KINDS:
        raise ValueError(f"{kind!r} is not one of {KINDS}")
    return kind
