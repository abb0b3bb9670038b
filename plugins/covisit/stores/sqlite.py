"""The embedded store: one SQLite file, built aside and renamed into place."""

import os
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from covisit.settings.home import acquire
from covisit.stores.base import Held, Records, Release, Store, flat_batches
from covisit.stores.errors import StoreUnavailable
from covisit.stores.live.sqlite import SqliteLiveData
from covisit_spark.errors import CovisitError
from covisit_spark.runtime.file_access import with_access_of
from covisit_spark.settings.lists import Definition

APPLICATION_ID = int.from_bytes(b"covi")
_RECORDS_PER_INSERT = 200


class _OpenFile(NamedTuple):
    #: The file's inode, times and size, which change when another file takes its place.
    identity: tuple[int, ...]
    db: sqlite3.Connection
    held: Held


class SqliteStore(Store):
    is_local = True
    cause_of_damage = "The file is damaged: check its disk."

    def __init__(self, path: Path, lists: Sequence[Definition]) -> None:
        super().__init__(f"The store {path}", lists)
        self.path = path.resolve()
        self._draft = self.path.with_name(f"{self.path.name}.loading")
        self._read_lock = Lock()
        self._open: _OpenFile | None = None
        self.live = SqliteLiveData(self.path)

    def discard_drafts(self) -> None:
        if self._draft.exists():
            with self._load_lock():
                self._draft.unlink(missing_ok=True)

    def _load(self, release: Release, records: Records, again: bool) -> None:
        draft = self._draft
        with self._load_lock():
            draft.unlink(missing_ok=True)  # left by a killed load
            live = self.held()
            coming = self._coming(release, records)
            if live and live.covers(coming) and not again and _is_undamaged(self.path):
                return
            try:
                with with_access_of(self.path, draft):
                    _write_database(draft, coming, records)
                _sync(draft)
                draft.replace(self.path)
                _sync(self.path.parent)
            except sqlite3.OperationalError as error:
                raise StoreUnavailable(f"{self.name} could not be written: {error}. Check its disk.") from error
            finally:
                draft.unlink(missing_ok=True)

    def _read(self, kind: str, keys: Sequence[str]) -> tuple[Held | None, dict[str, str]]:
        with self._read_lock:
            try:
                self._open_current_file()
                if self._open is None:
                    return None, {}
                held = self._open.held
                if not keys or kind not in held.kinds:
                    return held, {}
                return held, self._read_or_mark_damaged(self._open, kind, keys)
            except sqlite3.DatabaseError as error:
                self._close()
                raise self._unreadable(error) from None
            finally:
                if not self.stays_connected:
                    self._close()

    def _read_or_mark_damaged(self, file: _OpenFile, kind: str, keys: Sequence[str]) -> dict[str, str]:
        """Once a kind is found to be damaged, every read reports that, until the file changes."""
        try:
            return _select_values(file.db, kind, keys)
        except sqlite3.OperationalError:  # a fault of the disk, which may pass
            raise
        except sqlite3.DatabaseError:
            held = file.held._replace(damaged=tuple(sorted({*file.held.damaged, kind})))
            self._open = file._replace(held=held)
            raise CovisitError(self.describe_damage(held)) from None

    def _keys(self, kind: str) -> list[str]:
        with closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True)) as db:
            try:
                return [key for (key,) in db.execute(f"SELECT key FROM {kind}_json")]
            except sqlite3.DatabaseError as error:
                raise self._unreadable(error) from None

    def _unreadable(self, error: sqlite3.DatabaseError) -> CovisitError:
        return CovisitError(
            f"{self.name} cannot be read: {error}. Check serving.path; if the file is damaged, delete it and run again."
        )

    def _open_current_file(self) -> None:
        """Open the file that is at the path now. It is never written again, so it stays one release while open."""
        try:
            stat = os.stat(self.path)
        except (FileNotFoundError, NotADirectoryError):
            return self._close()
        identity = (stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size)
        if self._open and self._open.identity == identity:
            return
        self._close()
        if not stat.st_size:
            return
        with ExitStack() as on_failure:
            db = sqlite3.connect(f"{self.path.as_uri()}?immutable=1&mode=ro", uri=True, check_same_thread=False)
            on_failure.callback(db.close)
            self._open = _OpenFile(identity, db, self._read_release(db))
            on_failure.pop_all()

    def _read_release(self, db: sqlite3.Connection) -> Held:
        if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise CovisitError(f"{self.path} is not covisit's, and a load would replace it. Change serving.path.")
        cursor = db.execute("SELECT * FROM release")
        held = self._held(dict(sqlite3.Row(cursor, cursor.fetchone())))
        damaged = tuple(kind for kind in held.kinds if not _can_read_last_record(db, kind))
        return held._replace(damaged=damaged)

    def _close(self) -> None:
        if self._open:
            self._open.db.close()
        self._open = None

    def _load_lock(self) -> AbstractContextManager[object]:
        """Loads take turns. The lock is beside the file, since several homes may share a path."""
        try:
            return acquire(Path(f"{self.path}.lock"), "another load of the store")
        except OSError as error:
            raise StoreUnavailable(f"{self.name} could not be written: {error.strerror}. Check serving.path.") from None


def _select_values(db: sqlite3.Connection, kind: str, keys: Sequence[str]) -> dict[str, str]:
    query = f"SELECT value FROM {kind}_json WHERE key = ?"
    found = {key: row[0] for key in keys if (row := db.execute(query, [key]).fetchone())}
    if any("\0" in value for value in found.values()):  # SQLite does not check a long value's last page
        raise sqlite3.DatabaseError("a record holds NUL, which JSON never does")
    return found


def _can_read_last_record(db: sqlite3.Connection, kind: str) -> bool:
    """This finds a file whose end is lost, without reading all of it."""
    try:
        last = db.execute(f"SELECT key FROM {kind}_json ORDER BY rowid DESC LIMIT 1").fetchone()
        return last is None or bool(_select_values(db, kind, last))
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError:
        return False


def _is_undamaged(file: Path) -> bool:
    """Check the whole file, which takes long."""
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as db:
        try:
            if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                return False
            tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB '*_json'").fetchall()
            zeroed = "SELECT 1 FROM {} WHERE instr(value, char(0))"
            return not any(db.execute(zeroed.format(table)).fetchone() for (table,) in tables)
        except sqlite3.DatabaseError:
            return False


def _write_database(file: Path, held: Held, records: Records) -> None:
    with closing(sqlite3.connect(file)) as db:
        # A draft that fails is deleted, so it needs no journal.
        db.executescript(
            f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA application_id = {APPLICATION_ID}"
        )
        db.execute("CREATE TABLE release (format INTEGER, release_id TEXT, build_id TEXT, ds TEXT, kinds TEXT)")
        db.execute("INSERT INTO release VALUES (:format, :release_id, :build_id, :ds, :kinds)", held.fields)
        for kind in held.kinds:
            db.execute(f"CREATE TABLE {kind}_json (key TEXT PRIMARY KEY, value TEXT NOT NULL)")
        for kind, pairs in records.items():
            _insert(db, kind, pairs)
        db.commit()


def _insert(db: sqlite3.Connection, kind: str, pairs: Iterable[tuple[str, str]]) -> None:
    """Insert many records with each statement, since after each one this thread must wait to get the GIL back."""
    for values in flat_batches(pairs, _RECORDS_PER_INSERT):
        rows = ", ".join(["(?, ?)"] * (len(values) // 2))
        db.execute(f"INSERT OR REPLACE INTO {kind}_json VALUES {rows}", values)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
