"""Erasing users from the home: its logs, its Airflow's database, remembered settings and what killed runs left."""

import json
import mmap
import re
import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus

from covisit import config
from covisit.settings.home import home
from covisit.text import visible
from covisit.warehouse import hive, staging
from covisit.warehouse.shuffles import drop_shuffles
from covisit_spark.errors import CovisitError
from covisit_spark.runtime.forgotten import redacted

_LOG_FILES = ("logs/**/*", "airflow*/logs/**/*")
_SETTINGS_FILES = ("last.yaml", "recommenders/*.yaml", "run/*.yaml", "airflow-run/*.yaml")
_WAIT_SECONDS = 60
_MATCHES_NOTHING = b"(?!)"


def erase(users: Sequence[str], databases: Collection[str], task_logs: Path | None = None) -> dict[str, int]:
    """Remove the users' ids from the home and from `task_logs`. Returns how many went from each place.

    Only the settings of `databases` are changed. Airflow's database is last, since a retry needs the run's conf.
    """
    root = home()
    mentions = Mentions(users)

    def redact(record: Any) -> Any:
        settings = record.get("settings", record) if isinstance(record, dict) else None
        if isinstance(settings, dict) and "sources" in settings and settings.get("database") not in databases:
            return record  # another recommender must go on ignoring its placeholder of the same id
        return redacted(record, mentions.users.__contains__)

    logs = set(_files(root, *_LOG_FILES))
    if task_logs:
        logs.update(_files(task_logs, "**/*"))
    removed = {"mentions in logs": sum(mentions.mask_file(file) for file in logs)}
    removed["remembered settings"] = sum(_redact_settings(file, redact) for file in _files(root, *_SETTINGS_FILES))
    removed["files that killed runs had staged"] = staging.clear_abandoned()
    drop_shuffles()
    airflow_databases = _files(root, "airflow*/airflow.db")
    removed["Airflow's records"] = sum(_scrub_database(file, mentions, redact) for file in airflow_databases)
    return {place: count for place, count in removed.items() if count}


class Mentions:
    """Finds ids in free text, however they were escaped, and not as parts of longer words, numbers or times."""

    def __init__(self, users: Sequence[str]) -> None:
        self.users = set(users)
        # A source's own messages give an id without its namespace.
        bare_ids = {re.sub(r"^\w+:(?=.)", "", user) for user in users}
        spellings = {spelling for user in self.users | bare_ids for spelling in _spellings(user)}
        longest_first = sorted(spellings, key=len, reverse=True)
        alternatives = "|".join(re.escape(spelling) for spelling in longest_first)
        self.pattern = re.compile(alternatives.encode() or _MATCHES_NOTHING)

    def spans(self, text: bytes | mmap.mmap) -> Iterator[tuple[int, int]]:
        """Yield the start and the end of each mention in the text."""
        for match in self.pattern.finditer(text):
            start, end = match.span()
            before = text[max(start - 3, 0) : start]
            after = text[end : end + 2]
            is_escape = re.search(rb"(\\[nrt]|%[0-9A-F]{2})$", before)
            in_word = (before[-1:].isalnum() and not is_escape) or after[:1].isalnum()
            in_number = re.search(rb"\d[-.:]$", before) or re.match(rb"[-.:]\d", after)
            if not in_word and not (in_number and match[0].isdigit()):
                yield start, end

    def mask(self, text: bytearray | mmap.mmap) -> int:
        """Overwrite each mention with asterisks. Returns how many there were."""
        spans = list(self.spans(text if isinstance(text, mmap.mmap) else bytes(text)))
        for start, end in spans:
            text[start:end] = b"*" * (end - start)
        return len(spans)

    def mask_file(self, file: Path) -> int:
        """As `mask`, in place and at the same length, so that a process can go on writing to the file."""
        with suppress(FileNotFoundError):
            if file.stat().st_size:
                with file.open("r+b") as log, mmap.mmap(log.fileno(), 0) as text:
                    return self.mask(text)
        return 0


def _spellings(user: str) -> set[str]:
    """The id as Python, SQL, a terminal, a URL or JSON would write it. `[1:-1]` drops the quotes around it."""
    found = {user, repr(user)[1:-1], hive.text(user)[1:-1], visible(user), quote(user, safe=""), quote_plus(user)}
    found.add(hive.text(json.dumps(user)[1:-1])[1:-1])  # as the statement that writes the build log has a bot
    for _ in range(2):  # within JSON, and within JSON that is within JSON
        for text in list(found):
            found.add(json.dumps(text, ensure_ascii=True)[1:-1])
            found.add(json.dumps(text, ensure_ascii=False)[1:-1])
    return found


def _files(root: Path, *patterns: str) -> list[Path]:
    return [file for pattern in patterns for file in root.glob(pattern) if file.is_file() and not file.is_symlink()]


def _redact_settings(file: Path, redact: Callable[[Any], Any]) -> bool:
    """Returns whether the file named any of the users."""
    try:
        values = config.dump(config.load(file))
    except CovisitError:  # one that no longer loads
        return False
    kept = redact(values)
    if kept != values:
        config.save(config.parse(kept), file)
    return bool(kept != values)


def _scrub_database(file: Path, mentions: Mentions, redact: Callable[[Any], Any]) -> int:
    """Remove the users from Airflow's SQLite database. Returns how many values were changed.

    It covers every JSON value of every table and the audit log's text, and then the free pages and the write-ahead log.
    """
    try:
        with closing(sqlite3.connect(file, timeout=_WAIT_SECONDS, isolation_level=None)) as db:
            db.create_function("scrubbed", 2, partial(_scrub_value, mentions, redact), deterministic=True)
            columns = db.execute(
                "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
                "WHERE t.type = 'table' AND c.type IN ('JSON', 'TEXT', 'BLOB')"
            ).fetchall()
            for table, column in columns:
                is_free_text = (table, column) == ("log", "extra")
                scrubbed = f'scrubbed("{column}", {is_free_text})'
                db.execute(f'UPDATE "{table}" SET "{column}" = {scrubbed} WHERE "{column}" != {scrubbed}')
            changed = db.total_changes
            db.execute("VACUUM")
            is_blocked = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            if is_blocked:
                raise sqlite3.OperationalError("a reader holds its write-ahead log")
            return changed
    except sqlite3.OperationalError as error:
        raise OSError(f"Airflow's database {file} could not be erased: {error}. Forget again.") from None


def _scrub_value(mentions: Mentions, redact: Callable[[Any], Any], value: Any, is_free_text: bool) -> Any:
    """A database value without the users. One that does not name them comes back exactly as it was."""
    if not isinstance(value, str) or not mentions.pattern.search(value.encode()):
        return value
    if is_free_text:
        text = bytearray(value.encode())
        mentions.mask(text)
        return text.decode()
    with suppress(ValueError):  # it is not JSON
        record = json.loads(value)
        is_nested_json = isinstance(record, str)  # as XCom may be
        kept = _scrub_value(mentions, redact, record, is_free_text=False) if is_nested_json else redact(record)
        if kept != record:
            return json.dumps(kept)
    return value
