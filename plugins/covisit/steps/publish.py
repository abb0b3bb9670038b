"""Publishing and rollback. Each writes to the build log, and then makes the views agree with the log.

A try that dies before it writes has changed nothing. One that dies after it leaves the rest to the next.
"""

import logging
import uuid
from dataclasses import replace

from covisit.settings.home import locked
from covisit.steps import clean, rollback
from covisit.steps.baseline import newer_release
from covisit.steps.context import StepContext
from covisit.steps.erasure import tables
from covisit.stores import lag
from covisit.warehouse import records, views
from covisit.warehouse.base import Warehouse
from covisit.warehouse.build import Build, Published
from covisit.warehouse.build_log import BuildLog, LogEntry
from covisit.warehouse.choice import note_publisher
from covisit_spark.errors import CovisitError
from covisit_spark.figures import Bots, Figures
from covisit_spark.settings.lists import PER_USER

log = logging.getLogger(__name__)


def run(context: StepContext) -> Published:
    build = context.build
    warehouse = context.warehouse
    # Airflow runs one of these at a time. The lock adds the runs that commands start beside the scheduler.
    with locked(f"{warehouse.db}.publish"):
        was_erased = build.mode != "rollback" and tables.catch_up(warehouse, build)
        build_log = BuildLog.read(warehouse)
        undoing = rollback.undoing_entry(build_log, build)
        entries = [undoing] if undoing else []
        if _has_lists_to_release(build_log, build, is_undoing=bool(undoing)):
            entries.append(_release(context, build_log, was_erased))
        outcome = _record(warehouse, build_log, build, entries)
        if build.mode != "rollback":
            clean.expire(warehouse, build_log)
    context.announce(outcome)
    return outcome


def switch(warehouse: Warehouse, build_log: BuildLog) -> LogEntry:
    """Make the views and the home's notes agree with the log. Returns the live release."""
    live = build_log.require_live(warehouse.db)
    views.switch(warehouse, build_log)
    note_publisher(warehouse.db, warehouse.name)
    lag.note_live(warehouse.db, live.release_id)
    return live


def _record(warehouse: Warehouse, build_log: BuildLog, build: Build, entries: list[LogEntry]) -> Published:
    status = entries[0].status if entries else "unchanged"
    if status in ("published", "rolled_back"):
        note_publisher(warehouse.db, warehouse.name)
        lag.note_live(warehouse.db, None)
    for entry in entries:
        build_log.append(warehouse, entry)
    if status == "archived" and (newer := newer_release(build.settings, build_log, build.ds)):
        views.switch(warehouse, build_log, views.HISTORY)
        return Published(status, newer.ds, newer.build_id)
    live = switch(warehouse, build_log)
    return Published(status, live.ds, live.build_id)


def _has_lists_to_release(build_log: BuildLog, build: Build, is_undoing: bool) -> bool:
    """A retry must not undo what has happened since its last try."""
    if build.mode == "rollback":
        return False
    if build.rollback:
        return is_undoing or build_log.published[-1].build_id == build.rollback.restored_id
    if {build.build_id, build.model_id} & build_log.rolled_back:
        log.warning("Build %s was rolled back and stays so. A new run can publish the day again.", build.model_id)
        return False
    if build.build_id in build_log.restored:
        return False
    was_live = build.build_id in {earlier.build_id for earlier in build_log.published[:-1]}
    has_been_refreshed = was_live and build_log.published[-1].recency == (build.ds, build.started_at)
    return not has_been_refreshed


def _release(context: StepContext, build_log: BuildLog, was_erased: bool) -> LogEntry:
    """Copy the build's lists to a release, and give the entry that records it."""
    build = context.build
    known = build_log.latest.get(build.build_id)
    if known and known.status == "expired":  # `clean` may be dropping it now
        raise CovisitError(f"Build {build.build_id} is past retention.days. Start a new run of {build.ds}.")
    checked = context.xcom_pull("check")
    if checked is None:
        raise CovisitError("This build has not passed `check`. Clear that task, whose log says what stops it.")
    figures = records.parse(Figures, checked)
    release_id = f"{build.build_id}_{uuid.uuid4().hex[:6]}"
    rows = _copy_lists(context.warehouse, build, release_id, figures.rows, was_erased)
    figures = replace(figures, rows=rows, bots=_with_names(figures.bots, context.warehouse, build))
    if build.rollback:
        return LogEntry.of(build, "published", replace(figures, restored_id=build.rollback.restored_id), release_id)
    is_newest = build_log.would_go_live(build) and not newer_release(build.settings, build_log, build.ds)
    return LogEntry.of(build, "published" if build.settings.scratch or is_newest else "archived", figures, release_id)


def _copy_lists(
    warehouse: Warehouse, build: Build, release_id: str, checked: dict[str, int], was_erased: bool
) -> dict[str, int]:
    """Returns the rows of each list, having made sure that they are those which `check` passed."""
    *copies, counting = warehouse.render("publish.sql", build=build, release_id=release_id)
    warehouse.query_together(copies)
    copied = {row["name"]: row["row_count"] for row in warehouse.query(counting)}
    expected = dict(checked)
    if was_erased:  # so users' lists may have fewer rows than `check` found
        for name in (each.name for each in build.settings.definitions if each.shape == PER_USER):
            expected[name] = min(checked[name], copied[name])
    if copied != expected:
        raise CovisitError(f"`check` passed {expected} rows, but {copied} were copied. Clear `check` and rerun.")
    return expected


def _with_names(bots: Bots, warehouse: Warehouse, build: Build) -> Bots:
    """Read under the publishing lock, so that an erasure either precedes this or finds the names in the log."""
    if not bots.count:
        return bots
    (rows,) = warehouse.run("bots.sql", build=build, most=Bots.NAMED)
    return replace(bots, busiest=tuple((row["user_id"], row["user_items"]) for row in rows))
