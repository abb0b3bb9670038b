"""Publishing and rollback. Each writes one entry to the build log, and then makes the views agree with the log.

A try that dies before the entry has changed nothing. One that dies after it leaves the rest to the next.
"""

import logging
import uuid
from dataclasses import replace
from typing import Any

from airflow.sdk import Context

from covisit.settings.home import locked
from covisit.steps import clean, forget
from covisit.stores import lag
from covisit.warehouse import hive, records, views
from covisit.warehouse.build import Build, Published
from covisit.warehouse.ledger import Entry, Ledger
from covisit_spark.errors import CovisitError
from covisit_spark.figures import Figures
from covisit_spark.runtime.forgotten import Forgotten

log = logging.getLogger(__name__)


def run(build: Build, context: Context) -> Published:
    # Airflow runs one of these at a time. The lock adds the runs that `covisit run` starts beside the scheduler.
    with hive.connect(build.settings) as warehouse, locked(f"{build.settings.database}.publish"):
        forgotten = None if build.mode == "rollback" else forget.catch_up(warehouse, build)
        ledger = Ledger.read(warehouse)
        if build.mode == "rollback":
            entry = _rollback(ledger, build)
        else:
            entry = _release(warehouse, ledger, build, context["ti"].xcom_pull("check"), forgotten)
        if entry:
            lag.note_live(build.settings.database, None)
            ledger.append(warehouse, entry)
        live = switch(warehouse, ledger)
        if build.mode != "rollback":
            clean.expire(warehouse, ledger)
    outcome = Published(entry.status if entry else "unchanged", live.ds, live.build_id)
    context["outlet_events"][context["outlets"][0]].extra = records.dump(outcome)
    return outcome


def switch(warehouse: hive.Hive, ledger: Ledger) -> Entry:
    """Make the views agree with the log. Returns the live release."""
    live = ledger.require_live(warehouse.db)
    views.switch(warehouse, ledger)
    lag.note_live(warehouse.db, live.release_id)
    return live


def _rollback(ledger: Ledger, build: Build) -> Entry | None:
    if any(entry.run_id == build.build_id for entry in ledger.entries):
        return None  # an earlier try of this run did it
    if len(ledger.published) < 2:
        raise CovisitError(f"{build.settings.database} keeps no earlier published build to return to.")
    return replace(ledger.published[-1], status="rolled_back", run_id=build.build_id)


def _release(
    warehouse: hive.Hive, ledger: Ledger, build: Build, checked: dict[str, Any] | None, forgotten: Forgotten | None
) -> Entry | None:
    if {build.build_id, build.model_id} & ledger.rolled_back:
        log.warning("Build %s was rolled back and stays so. A new run can publish the day again.", build.model_id)
        return None
    if build.build_id in {earlier.build_id for earlier in ledger.published[:-1]} and _is_refreshed(build, ledger):
        return None  # a retry must not displace a refresh that came after it
    if (known := ledger.latest.get(build.build_id)) and known.status == "expired":  # `clean` may be dropping it now
        raise CovisitError(f"Build {build.build_id} is past retention.days. Start a new run of {build.ds}.")
    if checked is None:
        raise CovisitError("This build has not passed `check`. Clear that task, whose log says what stops it.")
    figures, release_id = records.parse(Figures, checked), f"{build.build_id}_{uuid.uuid4().hex[:6]}"
    *copies, counting = hive.render("publish.sql", warehouse.settings, build=build, release_id=release_id)
    warehouse.together(copies)
    copied = {row["name"]: row["row_count"] for row in warehouse.query(counting)}
    if forgotten:
        figures = forget.figures_after(build, figures, forgotten, copied)
    if copied != figures.rows:
        raise CovisitError(f"`check` passed {figures.rows} rows, but {copied} were copied. Clear `check` and rerun.")
    entry = Entry.of(build, "published", figures, release_id)
    goes_live = build.settings.scratch or ledger.live is None or ledger.would_replace(build)
    return entry if goes_live else replace(entry, status="archived")


def _is_refreshed(build: Build, ledger: Ledger) -> bool:
    return ledger.published[-1].recency == (build.ds, build.started_at)
