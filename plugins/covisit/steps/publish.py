"""Publishing and rollback. Each writes to the build log, and then makes the views agree with the log.

A try that dies before it writes has changed nothing. One that dies after it leaves the rest to the next.
"""

import logging
import uuid
from dataclasses import replace
from typing import Any

from airflow.sdk import Context

from covisit.settings.home import locked
from covisit.steps import clean, rollback
from covisit.steps.erasure import tables
from covisit.stores import lag
from covisit.warehouse import hive, records, views
from covisit.warehouse.build import Build, Published
from covisit.warehouse.ledger import Entry, Ledger
from covisit_spark.errors import CovisitError
from covisit_spark.figures import Bots, Figures
from covisit_spark.settings.lists import PER_USER

log = logging.getLogger(__name__)


def run(build: Build, context: Context) -> Published:
    # Airflow runs one of these at a time. The lock adds the runs that `covisit run` starts beside the scheduler.
    with hive.connect(build.settings) as warehouse, locked(f"{build.settings.database}.publish"):
        is_erased = build.mode != "rollback" and tables.catch_up(warehouse, build)
        ledger = Ledger.read(warehouse)
        undoing = rollback.undoing_entry(ledger, build)
        entries = [undoing] if undoing else []
        if _is_due(ledger, build, is_undoing=bool(undoing)):
            entries.append(_release(warehouse, ledger, build, context["ti"].xcom_pull("check"), is_erased))
        if entries:
            lag.note_live(build.settings.database, None)
        for entry in entries:
            ledger.append(warehouse, entry)
        live = switch(warehouse, ledger)
        if build.mode != "rollback":
            clean.expire(warehouse, ledger)
    outcome = Published(entries[0].status if entries else "unchanged", live.ds, live.build_id)
    context["outlet_events"][context["outlets"][0]].extra = records.dump(outcome)
    return outcome


def switch(warehouse: hive.Hive, ledger: Ledger) -> Entry:
    """Make the views agree with the log. Returns the live release."""
    live = ledger.require_live(warehouse.db)
    views.switch(warehouse, ledger)
    lag.note_live(warehouse.db, live.release_id)
    return live


def _is_due(ledger: Ledger, build: Build, is_undoing: bool) -> bool:
    """Whether the build has lists to release. A retry must not undo what has happened since its last try."""
    if build.mode == "rollback":
        return False
    if build.rollback:
        return is_undoing or ledger.published[-1].build_id == build.rollback.restored_id
    if {build.build_id, build.model_id} & ledger.rolled_back:
        log.warning("Build %s was rolled back and stays so. A new run can publish the day again.", build.model_id)
        return False
    if build.build_id in ledger.restored:
        return False
    was_live = build.build_id in {earlier.build_id for earlier in ledger.published[:-1]}
    return not (was_live and _is_refreshed(build, ledger))


def _release(
    warehouse: hive.Hive, ledger: Ledger, build: Build, checked: dict[str, Any] | None, is_erased: bool
) -> Entry:
    """Copy the build's lists to a release, and give the entry that records it."""
    if (known := ledger.latest.get(build.build_id)) and known.status == "expired":  # `clean` may be dropping it now
        raise CovisitError(f"Build {build.build_id} is past retention.days. Start a new run of {build.ds}.")
    if checked is None:
        raise CovisitError("This build has not passed `check`. Clear that task, whose log says what stops it.")
    figures, release_id = records.parse(Figures, checked), f"{build.build_id}_{uuid.uuid4().hex[:6]}"
    *copies, counting = hive.render("publish.sql", warehouse.settings, build=build, release_id=release_id)
    warehouse.together(copies)
    copied = {row["name"]: row["row_count"] for row in warehouse.query(counting)}
    if is_erased:  # so users' lists may have fewer rows than `check` found
        personal = (each.name for each in build.settings.definitions if each.shape == PER_USER)
        figures = replace(
            figures, rows=figures.rows | {name: min(figures.rows[name], copied[name]) for name in personal}
        )
    if copied != figures.rows:
        raise CovisitError(f"`check` passed {figures.rows} rows, but {copied} were copied. Clear `check` and rerun.")
    figures = replace(figures, bots=_named(warehouse, build, figures.bots))
    if build.rollback:
        return Entry.of(build, "published", replace(figures, restored_id=build.rollback.restored_id), release_id)
    goes_live = build.settings.scratch or ledger.live is None or ledger.would_replace(build)
    return Entry.of(build, "published" if goes_live else "archived", figures, release_id)


def _named(warehouse: hive.Hive, build: Build, bots: Bots) -> Bots:
    """Read under the publishing lock, so that an erasure either precedes this or finds the names in the log."""
    if not bots.count:
        return bots
    (rows,) = warehouse.run("bots.sql", build=build, most=Bots.NAMED)
    return replace(bots, busiest=tuple((row["user_id"], row["user_items"]) for row in rows))


def _is_refreshed(build: Build, ledger: Ledger) -> bool:
    return ledger.published[-1].recency == (build.ds, build.started_at)
