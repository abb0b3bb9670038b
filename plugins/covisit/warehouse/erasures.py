"""The erasure log: a salted hash of each forgotten user, and whether the tables have been erased since."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from covisit.files.write import replacing
from covisit.settings.home import home, locked
from covisit.warehouse.hive import Hive, Row
from covisit_spark.runtime.forgotten import Forgotten, digest


def twin_of(database: str) -> str:
    """The database of a config's trials on INPUT files, or the other way round. The two forget the same users."""
    return database.removesuffix("_scratch") if database.endswith("_scratch") else f"{database}_scratch"


def noted(database: str) -> Forgotten:
    """The home's copy of the log, which is all that a local run can read."""
    return _by_salt(_noted(database))


def note(database: str, users: Sequence[str], salt: str | None = None) -> None:
    with locked("erasures"):
        known = _by_salt(rows := _noted(database))
        salt = salt or _salt(known)
        if new := [{"salt": salt, "digest": digest(salt, user)} for user in users if user not in known]:
            with replacing(_copy(database)) as draft:
                draft.write_text(json.dumps(rows + new))


def _salt(known: Forgotten) -> str:
    return next(iter(known.digests), None) or secrets.token_hex(16)


def _noted(database: str) -> list[Row]:
    return json.loads(file.read_bytes()) if (file := _copy(database)).exists() else []


def _copy(database: str) -> Path:
    return home() / "erasures" / f"{database.removesuffix('_scratch')}.json"


class Erasures:
    def __init__(self, hive: Hive) -> None:
        self.hive, self.rows = hive, _read(hive)

    @property
    def mark(self) -> str | None:
        """Changes with each erasure, and is None while one is unfinished."""
        if not self.rows:
            return ""
        return None if self.rows[-1]["digest"] else str(self.rows[-1]["entry_id"])

    def overlap(self, mark: str | None) -> bool:
        """Whether any erasure has been under way since the log had that mark."""
        return self.mark is None or self.mark != mark

    def forgotten(self) -> Forgotten:
        twin = Hive(self.hive.cursor, replace(self.hive.settings, database=twin_of(self.hive.db)))
        return _by_salt([*self.rows, *_read(twin), *_noted(self.hive.db)])

    def begin(self, users: Sequence[str]) -> None:
        known, salt = _by_salt(self.rows), _salt(self.forgotten())
        note(self.hive.db, users, salt)
        if new := [user for user in users if user not in known]:
            self.hive.run("erasure_table.sql")
            self._append(salt, sorted(digest(salt, user) for user in new))

    def finish(self) -> None:
        if self.mark is None:
            self._append(self.rows[-1]["salt"], [""])

    def _append(self, salt: str, digests: list[str]) -> None:
        # Numbered, since clocks differ; and random, so that two written at once are both kept.
        entry_id = f"{len({row['entry_id'] for row in self.rows}):09}_{secrets.token_hex(4)}"
        self.hive.run("erasure_entry.sql", entry_id=entry_id, salt=salt, digests=digests)
        self.rows += [{"salt": salt, "digest": each, "entry_id": entry_id} for each in digests]


def _read(hive: Hive) -> list[Row]:
    if "erasure_log" not in hive.tables():
        return []
    return sorted(hive.query(f"SELECT * FROM {hive.db}.erasure_log"), key=lambda row: row["entry_id"])


def _by_salt(rows: list[Row]) -> Forgotten:
    rows = [row for row in rows if row["digest"]]
    salts = dict.fromkeys(row["salt"] for row in rows)
    return Forgotten({salt: frozenset(row["digest"] for row in rows if row["salt"] == salt) for salt in salts})
