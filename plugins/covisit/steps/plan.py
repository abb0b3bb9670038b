"""Resolves a run's day, settings and build id, once, and creates the tables on the first run."""

import hashlib
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from airflow.sdk import Context

from covisit.settings import Settings
from covisit.settings.home import locked
from covisit.steps.days import last_event_day
from covisit.warehouse import hive, ledger
from covisit.warehouse.build import Build
from covisit.warehouse.ledger import Entry, Ledger
from covisit_spark.errors import CovisitError

#: What a refresh takes from the build that counted.
_INHERITED = ("users", "items", "pairs", "work", "pi", "cores", "events", "days", "dropped", "bots", "singular_values")


def run(settings: Settings, context: Context) -> Build:
    params, dag_run = context["params"], context["dag_run"]
    # The same for every try and every clearing of the run, so that none of them can undo a rollback.
    run_hash = hashlib.sha256(f"{dag_run.dag_id}/{dag_run.run_id}".encode()).hexdigest()[:10]
    with hive.connect(settings) as warehouse:
        if params["mode"] == "build":
            if not settings.sources:
                raise CovisitError("No sources are set. Point COVISIT_CONFIG at a config; `covisit init` writes one.")
            day = _day(settings, params["day"], dag_run)
            with locked(f"{settings.database}.tables"):
                if not ledger.has_tables(warehouse):
                    warehouse.run("tables.sql")
            build_id = f"{day:%Y%m%d}_{run_hash}"
            build, log = Build(build_id, build_id, day.isoformat(), "build", ledger.stamp(), settings), Ledger([])
        else:
            log = Ledger.open(warehouse)
            live = log.require_live(settings.database)
            if params["mode"] == "rollback":
                return replace(live.build, build_id=f"rollback_{run_hash}", mode="rollback", settings=settings)
            build = _refresh(live, settings, f"{live.build.day:%Y%m%d}_{run_hash}")
        log.append(warehouse, Entry.of(build, "started", {}))
    return build


def _refresh(live: Entry, settings: Settings, build_id: str) -> Build:
    """The stored counts are ranked as they were, with only what decides eligibility taken from today's config."""
    counted = live.build.settings
    kept = {name: getattr(counted, name) for name in (*vars(counted.method), "steps", "sources") if name != "block"}
    inherited = {name: live.figures[name] for name in _INHERITED}
    return Build(build_id, live.model_id, live.ds, "refresh", live.started_at, replace(settings, **kept), inherited)


def _day(settings: Settings, wanted: str | None, dag_run: Any) -> date:
    zone = ZoneInfo(settings.timezone)
    if wanted == "latest":
        return last_event_day(settings) or datetime.now(zone).date()
    if wanted:
        try:
            return date.fromisoformat(wanted)
        except ValueError:
            raise CovisitError(f"{wanted} is not a day. Write it as YYYY-MM-DD.") from None
    return run_day(dag_run, zone)


def run_day(dag_run: Any, zone: ZoneInfo) -> date:
    """A scheduled run builds the day that has just ended. Any other builds its logical date, once that is over."""

    def ended_by(time: datetime) -> date:
        return time.astimezone(zone).date() - timedelta(1)

    if dag_run.run_type in ("scheduled", "backfill") and dag_run.data_interval_end:
        return ended_by(dag_run.data_interval_end)
    if dag_run.logical_date:
        logical: date = dag_run.logical_date.astimezone(zone).date()
        return min(logical, ended_by(datetime.now(zone)))
    return ended_by(dag_run.run_after)
