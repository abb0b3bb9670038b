"""The erasure log: a salted hash of each forgotten user, and whether the tables have been erased since."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from covisit.drafts import replacing
from covisit.settings import Settings
from covisit.settings.home import home, locked
from covisit.warehouse.hive import Hive, Row, connect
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


def hashes_of(settings: Settings, has_tables: bool) -> Hashes:
    """Without tables they are from the home's copy of the log, which is all that a local run can read."""
    if not has_tables:
        return _hashes(_noted(settings.database))
    with connect(settings) as warehouse:
        return Erasures(warehouse).hashes()


def note(database: str, users: Sequence[str], unmatched: Sequence[str], salt: str | None = None) -> None:
    """Add users to the home's copy."""
    with locked("erasures"):
        rows = _noted(database)
        _add_to_copy(database, rows, _lacking(rows, users, unmatched, salt or _salt(rows)))


def adopt(database: str, elsewhere: Forgotten) -> None:
    """Add to the home's copy those whom another home has forgotten."""
    with locked("erasures"):
        rows = _noted(database)
        _add_to_copy(database, rows, elsewhere - _hashes(rows).forgotten)


def _add_to_copy(database: str, rows: list[Row], new: Forgotten) -> None:
    if added := [{"salt": salt, "digest": each} for salt, digests in new.digests.items() for each in sorted(digests)]:
        with replacing(_copy(database)) as draft:
            draft.write_text(json.dumps(rows + added))


class Erasures:
    def __init__(self, hive: Hive) -> None:
        self.hive, self.rows = hive, _read(hive)

    @property
    def mark(self) -> str:
        """The last entry's id. A later entry's sorts after it."""
        return str(self.rows[-1]["entry_id"]) if self.rows else ""

    @property
    def is_unfinished(self) -> bool:
        return bool(self.rows and self.rows[-1]["digest"])

    def overlap(self, mark: str) -> bool:
        """Whether any erasure has been unfinished since the log had that mark."""
        return self.is_unfinished or self.mark != mark

    def has_begun_since(self, mark: str) -> bool:
        return any(row["digest"] and row["entry_id"] > mark for row in self.rows)

    def hashes(self) -> Hashes:
        return _hashes(self._with_copies())

    def forgotten(self) -> Forgotten:
        return self.hashes().forgotten

    def begin(self, users: Sequence[str], unmatched: Sequence[str]) -> None:
        salt = _salt(self._with_copies())
        note(self.hive.db, users, unmatched, salt)
        self._add(_lacking(self.rows, users, unmatched, salt))

    def adopt(self, elsewhere: Forgotten) -> None:
        """Begin to erase those whom another home has forgotten."""
        if elsewhere.digests:
            self._add(elsewhere - _hashes(self.rows).forgotten)

    def finish(self) -> None:
        if self.is_unfinished:
            self._append(self.rows[-1]["salt"], [""])

    def _with_copies(self) -> list[Row]:
        twin = Hive(self.hive.cursor, replace(self.hive.settings, database=twin_of(self.hive.db)))
        return [*self.rows, *_read(twin), *_noted(self.hive.db)]

    def _add(self, new: Forgotten) -> None:
        if new.digests:
            self.hive.run("erasure_table.sql")
        for salt, digests in new.digests.items():
            self._append(salt, sorted(digests))

    def _append(self, salt: str, digests: list[str]) -> None:
        # Numbered, since clocks differ; and random, so that two written at once are both kept.
        entry_id = f"{len({row['entry_id'] for row in self.rows}):09}_{secrets.token_hex(4)}"
        self.hive.run("erasure_entry.sql", entry_id=entry_id, salt=salt, digests=digests)
        self.rows += [{"salt": salt, "digest": each, "entry_id": entry_id} for each in digests]


def _lacking(rows: list[Row], users: Sequence[str], unmatched: Sequence[str], salt: str) -> Forgotten:
    """The hashes that the rows lack. The unmatched come first, or a kill could leave them looking erased."""
    known = _hashes(rows)
    new = Forgotten.of(_UNMATCHED + salt, [user for user in unmatched if user not in known.unmatched])
    return new | Forgotten.of(salt, [user for user in users if user not in known.forgotten])


def _salt(rows: list[Row]) -> str:
    return next(iter(_hashes(rows).forgotten.digests), None) or secrets.token_hex(16)


def _noted(database: str) -> list[Row]:
    return json.loads(file.read_bytes()) if (file := _copy(database)).exists() else []


def _copy(database: str) -> Path:
    return home() / "erasures" / f"{database.removesuffix('_scratch')}.json"


def _read(hive: Hive) -> list[Row]:
    if "erasure_log" not in hive.tables():
        return []
    return sorted(hive.query(f"SELECT * FROM {hive.db}.erasure_log"), key=lambda row: row["entry_id"])


def _hashes(rows: list[Row]) -> Hashes:
    rows = [row for row in rows if row["digest"]]
    salts = dict.fromkeys(row["salt"] for row in rows)
    by_salt = {salt: frozenset(row["digest"] for row in rows if row["salt"] == salt) for salt in salts}
    unmatched = Forgotten({salt: digests for salt, digests in by_salt.items() if salt.startswith(_UNMATCHED)})
    return Hashes(Forgotten(by_salt) - unmatched, unmatched)
