"""The build log, which alone decides what is published. The views and the serving store follow it."""

import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Literal

from covisit import config
from covisit.settings import Settings
from covisit.warehouse import migrations, records
from covisit.warehouse.build import Build
from covisit.warehouse.hive import Hive
from covisit_spark.errors import CovisitError
from covisit_spark.figures import Counted, Figures

Status = Literal["started", "rejected", "published", "archived", "rolled_back", "expired"]
_SETTLED = ("published", "archived", "rolled_back")
#: A build that has started and not ended may still be running for this long.
RUNNING = timedelta(days=1)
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

    def refreshed(self, build_id: str, settings: Settings) -> Build:
        """A build that ranks this one's counts again, with those settings."""
        counted = records.parse(Counted, records.dump(self.figures))
        counted = replace(counted, bots=replace(counted.bots, busiest=()))
        return Build(build_id, self.model_id, self.ds, "refresh", self.started_at, settings, counted)

    @property
    def recency(self) -> tuple[str, str]:
        return self.ds, self.started_at

    @property
    def is_future(self) -> bool:
        """Whether its day has begun in no time zone. Format 1 let a misdated event choose such a day."""
        return self.ds > (datetime.now(UTC) + timedelta(1)).date().isoformat()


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
        known = self.latest.get(entry.build_id)
        if known and known.status in _SETTLED and entry.status in ("started", "rejected"):
            return  # a task that is run again does not change what became of its build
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
    def running(self) -> set[str]:
        """The builds that may be. The log does not tell them from those that have failed."""
        since = stamp(datetime.now(UTC) - RUNNING)
        return {build for build, entry in self.latest.items() if entry.status == "started" and entry.entry_id > since}

    @property
    def restored(self) -> set[str]:
        """The builds whose place a rollback has given to a refresh of them."""
        return {entry.figures.restored_id for entry in self.entries if entry.figures.restored_id}

    @property
    def published(self) -> list[Entry]:
        """The builds that a rollback can return to, ending with the live one."""
        last = [entry for entry in self.entries if entry.status == "published"][-1:]
        return [entry for entry in self._standing("published") if not entry.is_future or entry in last]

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
        by_day = {entry.ds: entry for entry in released if not entry.is_future}
        by_day |= {entry.ds: entry for entry in self.published[-1:]}
        return list(by_day.values())

    def before(self, ds: str) -> Entry | None:
        """The release of the nearest earlier day."""
        return next((entry for entry in reversed(self.history) if entry.ds < ds), None)

    def would_replace(self, build: Build) -> Entry | None:
        """The live release, if that build would take its place."""
        live = self.live
        if live is None or live.is_future or live.build_id == build.build_id:
            return live
        return live if (build.ds, build.started_at) >= live.recency else None

    def baseline(self, build: Build) -> Entry | None:
        """What a build is compared with: the lists that it would replace, or for an older day, the day before."""
        others = [entry for entry in self.published if entry.build_id != build.build_id and not entry.is_future]
        return others[-1] if others and self.would_replace(build) else self.before(build.ds)

    def _standing(self, *statuses: Status) -> list[Entry]:
        standing: dict[str, Entry] = {}
        for entry in self.entries:
            if entry.status in (*statuses, "rolled_back", "expired"):
                standing.pop(entry.build_id, None)
            if entry.status in statuses:
                standing.pop(entry.figures.restored_id or "", None)
                standing[entry.build_id] = entry
        return list(standing.values())
