"""The build log, which alone decides what is published. The views and the serving store follow it."""

import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Literal

from covisit import config
from covisit.warehouse import migrations, records
from covisit.warehouse.build import Build
from covisit.warehouse.hive import Hive
from covisit_spark.errors import CovisitError
from covisit_spark.figures import Figures

Status = Literal["started", "rejected", "published", "archived", "rolled_back", "expired"]
_STAMP = "%Y%m%dT%H%M%S.%fZ"


def stamp(time: datetime | None = None) -> str:
    """A time in UTC as text that sorts, and is safe in a folder's name."""
    return (time or datetime.now(UTC)).strftime(_STAMP)


@dataclass(frozen=True)
class Entry:
    build_id: str
    ds: str
    status: Status
    started_at: str
    model_id: str
    release_id: str
    run_id: str
    #: As they were stored. `build` has them as today's settings.
    settings: dict[str, Any]
    #: Empty until `check` has run.
    figures: Figures
    #: When it was written.
    entry_id: str = ""

    @classmethod
    def of(cls, build: Build, status: Status, figures: Figures, release_id: str = "") -> "Entry":
        where = (build.model_id, release_id, build.build_id)
        return cls(build.build_id, build.ds, status, build.started_at, *where, config.stored(build.settings), figures)

    @cached_property
    def build(self) -> Build:
        return Build(self.build_id, self.model_id, self.ds, "build", self.started_at, config.restore(self.settings))

    @property
    def recency(self) -> tuple[str, str]:
        return self.ds, self.started_at


class Ledger:
    def __init__(self, entries: list[Entry]) -> None:
        self.entries = sorted(entries, key=lambda entry: entry.entry_id)

    @classmethod
    def read(cls, hive: Hive) -> "Ledger":
        rows = hive.query(f"SELECT * FROM {hive.db}.build_log")
        values = [row | {name: json.loads(row[name]) for name in ("settings", "figures")} for row in rows]
        return cls([records.parse(Entry, entry) for entry in values])

    @classmethod
    def open(cls, hive: Hive) -> "Ledger":
        """Read the log of a database that may not have been built yet."""
        return cls.read(hive) if migrations.version_of(hive) else cls([])

    def append(self, hive: Hive, entry: Entry) -> None:
        # After the last entry, even if that came from a machine whose clock is ahead.
        last = [datetime.strptime(e.entry_id, _STAMP) + timedelta(microseconds=1) for e in self.entries[-1:]]
        entry = replace(entry, entry_id=max([stamp(), *map(stamp, last)]))
        hive.run("log_entry.sql", entry=entry, figures=records.dump(entry.figures) if entry.figures.rows else {})
        self.entries.append(entry)

    @property
    def latest(self) -> dict[str, Entry]:
        """Each build's last entry."""
        return {entry.build_id: entry for entry in self.entries}

    @property
    def rolled_back(self) -> set[str]:
        return {entry.build_id for entry in self.entries if entry.status == "rolled_back"}

    @property
    def published(self) -> list[Entry]:
        """The builds that a rollback can return to, ending with the live one."""
        return self._standing("published")

    @property
    def live(self) -> Entry | None:
        return next(reversed(self.published), None)

    def require_live(self, database: str) -> Entry:
        if self.live is None:
            raise CovisitError(f"Nothing is published in {database} yet. Run a build first.")
        return self.live

    @property
    def history(self) -> list[Entry]:
        """The release that stands for each day, oldest day first."""
        released = sorted(self._standing("published", "archived"), key=lambda entry: entry.recency)
        by_day = {entry.ds: entry for entry in [*released, *self.published[-1:]]}
        return list(by_day.values())

    def before(self, ds: str) -> Entry | None:
        """The release of the nearest earlier day."""
        return next((entry for entry in reversed(self.history) if entry.ds < ds), None)

    def _standing(self, *statuses: Status) -> list[Entry]:
        standing: dict[str, Entry] = {}
        for entry in self.entries:
            if entry.status in (*statuses, "rolled_back", "expired"):
                standing.pop(entry.build_id, None)
            if entry.status in statuses:
                standing[entry.build_id] = entry
        return list(standing.values())
