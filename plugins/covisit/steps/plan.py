"""Resolves a run's day, settings and build id, once, and creates or migrates the tables."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from airflow.sdk import Context

from covisit import files
from covisit.settings import Settings
from covisit.settings.modes import REFRESHED
from covisit.steps import rollback, upgrade
from covisit.steps.days import last_event_day
from covisit.stores import StoreUnavailable, open_store
from covisit.warehouse import gate, hive, views
from covisit.warehouse.build import Build
from covisit.warehouse.erasures import Erasures
from covisit.warehouse.ledger import Entry, Ledger, stamp
from covisit.warehouse.migrations import migrate
from covisit_spark.errors import CovisitError
from covisit_spark.figures import Figures
from covisit_spark.runtime.forgotten import NOBODY, Forgotten
from covisit_spark.settings.prediction import PREDICTING

log = logging.getLogger(__name__)
_FIRST_DAY = date(1900, 1, 1)


def run(settings: Settings, context: Context) -> Build:
    params, dag_run = context["params"], context["dag_run"]
    # The same for every try and every clearing of the run, so that none of them can undo a rollback.
    run_hash = hashlib.sha256(f"{dag_run.dag_id}/{dag_run.run_id}".encode()).hexdigest()[:10]
    if params["mode"] == "build" and not settings.sources:
        raise CovisitError("No sources are set. Point COVISIT_CONFIG at a config; `covisit init` writes one.")
    forgotten = _forgotten_in_store(settings)
    upgrade.home()
    if params["mode"] == "forget":
        build_id = f"forget_{run_hash}"
        return Build(build_id, build_id, settings.today.isoformat(), "forget", stamp(), settings)
    with hive.connect(settings) as warehouse:
        ledger = Ledger.open(warehouse)
        if params["mode"] == "build":
            day = _day(settings, params["day"], dag_run)
            if params["day"] == "latest" and ledger.live and not ledger.live.is_future:
                gate.require_recent(settings, day, ledger.live.ds, ledger.live)
            build_id, rules = f"{day:%Y%m%d}_{run_hash}", _settled(settings.on(settings.today), warehouse)
            build = Build(build_id, build_id, day.isoformat(), "build", stamp(), rules)
        elif params["mode"] == "refresh":
            live = ledger.require_live(settings.database)
            build = _refresh(live, settings.on(settings.today), f"{live.build.day:%Y%m%d}_{run_hash}")
        else:
            build = rollback.plan(warehouse, ledger, settings, run_hash)
        if build.mode == "rollback":
            migrate(warehouse, ())
            return build
        migrate(warehouse, build.settings.definitions, ranks=not build.settings.prediction.is_plain)
        ledger.append(warehouse, Entry.of(build, "started", Figures()))
        erasures = Erasures(warehouse)
        erasures.adopt(forgotten)
        return replace(build, erasure_mark=erasures.mark)


def _forgotten_in_store(settings: Settings) -> Forgotten:
    """It refuses a newer store before anything is written. One that is only down may be back for `serve`."""
    if settings.serving.store != "none":
        with suppress(StoreUnavailable):
            return open_store(settings).forgotten()
    return NOBODY


def _settled(settings: Settings, warehouse: hive.Hive) -> Settings:
    """The settings, with no doubt left about which lists they give."""
    if not any("time" in source.carries for source in settings.sources):
        settings = files.with_times(settings)
    tables = warehouse.tables()
    for name in (each.name for each in settings.definitions if each.recipe):
        if tables & {name, name + views.HISTORY} and f"{name}_by_release" not in tables:
            clash = f"{settings.database} has a table {name} or {name}{views.HISTORY} that is not covisit's"
            if name in settings.asked:
                raise CovisitError(f"lists.{name}: {clash}. Rename the list or the table.")
            log.warning("The list %s is not built, since %s. Rename the table to get it.", name, clash)
            settings = settings.without(name)
    return settings


def _refresh(live: Entry, settings: Settings, build_id: str) -> Build:
    """The stored counts are ranked as they were, with only eligibility and merchandising taken from today's config."""
    counted = live.build.settings
    names = (*vars(counted.method), "steps", "sources", "lists", "event_weights", "session_gap_minutes")
    names += PREDICTING
    kept = replace(settings, **{name: getattr(counted, name) for name in names if name not in REFRESHED})
    if settings.text or settings.vectors:
        kept = replace(kept, text=settings.text, vectors=settings.vectors)
    if kept.max_idle_days:
        files.require_times(kept)
    configured = {each.name for each in settings.possible_definitions}
    if gone := [each.name for each in kept.definitions if each.name not in configured]:
        raise CovisitError(f"The live release has {', '.join(gone)}, which the config now lacks. Run a build instead.")
    return live.refreshed(build_id, kept)


def _day(settings: Settings, wanted: str | None, dag_run: Any) -> date:
    zone = ZoneInfo(settings.timezone)
    today = settings.today
    if wanted == "latest":
        return min(last_event_day(settings) or today, today)
    try:
        day = date.fromisoformat(wanted) if wanted else run_day(dag_run, zone)
    except ValueError:
        raise CovisitError(f"{wanted} is not a day. Write it as YYYY-MM-DD.") from None
    if not _FIRST_DAY <= day <= today:
        raise CovisitError(f"{day} cannot be built. Give a day from {_FIRST_DAY} to today, {today} in {zone}.")
    if settings.scratch and not wanted and dag_run.run_type != "backfill":
        return min(day, last_event_day(settings) or day)  # an old file's lists must not age away under the schedule
    return day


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
