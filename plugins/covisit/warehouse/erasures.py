"""The erasure log: a salted hash of each forgotten user, and whether the tables have been erased since.

Each warehouse has its own log. The home keeps a copy of the hashes, so that a user stays out whichever one builds.
"""

import json
import secrets
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from covisit.drafts import replacing
from covisit.settings.home import home, locked
from covisit.warehouse.base import Row, Warehouse
from covisit_spark.runtime.forgotten import Forgotten

#: Starts the salt of the rows that mark an id as unmatched.
_UNMATCHED = "unmatched_"


class Hashes(NamedTuple):
    forgotten: Forgotten
    #: Those of them that were nobody's id. Forgetting one again fails again, where an erased user's does not.
    unmatched: Forgotten


def twin_of(database: str) -> str:
    """The database of a config's trials on INPUT files, or the other way round. The two forget the same users."""
    return database.removesuffix("_scratch") if database.endswith("_scratch") else f"{database}_scratch"


class ErasureLog:
    """An entry with hashes begins an erasure, and one without says that the tables have been erased."""

    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse = warehouse
        self._rows = _read_table(warehouse)

    @property
    def mark(self) -> str:
        """The last entry's id. A later entry's sorts after it."""
        return str(self._rows[-1]["entry_id"]) if self._rows else ""

    @property
    def is_unfinished(self) -> bool:
        return bool(self._rows and self._rows[-1]["digest"])

    def was_unfinished_since(self, mark: str) -> bool:
        """Whether any erasure has been unfinished at some time since the log had that mark."""
        return self.is_unfinished or self.mark != mark

    def has_begun_since(self, mark: str) -> bool:
        return any(row["digest"] and row["entry_id"] > mark for row in self._rows)

    def hashes(self) -> Hashes:
        return _hashes(self._with_other_logs())

    def forgotten(self) -> Forgotten:
        return self.hashes().forgotten

    def begin(self, users: Sequence[str], unmatched: Sequence[str]) -> None:
        """Record these users. `unmatched` are those of them that were nobody's id."""
        salt = _salt(self._with_other_logs())
        with locked("erasures"):
            copied = _read_copy(self.warehouse.db)
            if added := _as_rows(_new_hashes(copied, users, unmatched, salt)):
                with replacing(_copy_file(self.warehouse.db)) as draft:
                    draft.write_text(json.dumps(copied + added))
        self._add(_new_hashes(self._rows, users, unmatched, salt))

    def adopt(self, elsewhere: Forgotten) -> None:
        """Begin to erase those whom another home has forgotten."""
        self._add(elsewhere - _hashes(self._rows).forgotten)

    def finish(self) -> None:
        if self.is_unfinished:
            self._append(self._rows[-1]["salt"], [""])

    def _with_other_logs(self) -> list[Row]:
        database = self.warehouse.db
        twin = self.warehouse.with_settings(replace(self.warehouse.settings, database=twin_of(database)))
        return [*self._rows, *_read_table(twin), *_read_copy(database)]

    def _add(self, new: Forgotten) -> None:
        if new.digests:
            self.warehouse.run("erasure_table.sql")
        for salt, digests in new.digests.items():
            self._append(salt, sorted(digests))

    def _append(self, salt: str, digests: list[str]) -> None:
        # Numbered, since clocks differ; and random, so that two written at once are both kept.
        number = len({row["entry_id"] for row in self._rows})
        entry_id = f"{number:09}_{secrets.token_hex(4)}"
        self.warehouse.run("erasure_entry.sql", entry_id=entry_id, salt=salt, digests=digests)
        self._rows += [{"salt": salt, "digest": digest, "entry_id": entry_id} for digest in digests]


def _new_hashes(rows: list[Row], users: Sequence[str], unmatched: Sequence[str], salt: str) -> Forgotten:
    """The hashes that the rows lack. The unmatched come first, or a kill could leave them looking erased."""
    known = _hashes(rows)
    new_unmatched = Forgotten.of(_UNMATCHED + salt, [user for user in unmatched if user not in known.unmatched])
    return new_unmatched | Forgotten.of(salt, [user for user in users if user not in known.forgotten])


def _salt(rows: list[Row]) -> str:
    return next(iter(_hashes(rows).forgotten.digests), None) or secrets.token_hex(16)


def _hashes(rows: list[Row]) -> Hashes:
    by_salt: dict[str, set[str]] = {}
    for row in rows:
        if row["digest"]:
            by_salt.setdefault(row["salt"], set()).add(row["digest"])
    everyone = Forgotten({salt: frozenset(digests) for salt, digests in by_salt.items()})
    unmatched = Forgotten({salt: digests for salt, digests in everyone.digests.items() if salt.startswith(_UNMATCHED)})
    return Hashes(everyone - unmatched, unmatched)


def _as_rows(hashes: Forgotten) -> list[Row]:
    return [{"salt": salt, "digest": digest} for salt, digests in hashes.digests.items() for digest in sorted(digests)]


def _read_table(warehouse: Warehouse) -> list[Row]:
    if "erasure_log" not in warehouse.tables():
        return []
    return sorted(warehouse.query(f"SELECT * FROM {warehouse.db}.erasure_log"), key=lambda row: row["entry_id"])


def _read_copy(database: str) -> list[Row]:
    file = _copy_file(database)
    return json.loads(file.read_bytes()) if file.exists() else []


def _copy_file(database: str) -> Path:
    return home() / "erasures" / f"{database.removesuffix('_scratch')}.json"
