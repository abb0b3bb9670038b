"""Erasing users from a warehouse, also from what a build that was running meanwhile has written."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

from covisit.settings import Settings
from covisit.settings.home import locked
from covisit.steps.erasure.scope import Database, Report
from covisit.warehouse.base import Warehouse
from covisit.warehouse.build import Build
from covisit.warehouse.build_log import BuildLog
from covisit.warehouse.erasures import ErasureLog
from covisit.warehouse.migrations import migrate
from covisit.warehouse.shuffles import drop_shuffles
from covisit_spark.runtime.engine import Engine
from covisit_spark.runtime.forgotten import Forgotten
from covisit_spark.steps import forget

log = logging.getLogger(__name__)


def erase(
    database: Database, users: Sequence[str], unmatched: Sequence[str], report: Report, is_alone: bool = False
) -> None:
    """Record the users' hashes, and then remove their rows. `is_alone` says that no build can be running."""
    warehouse = database.warehouse
    if database.build_log.entries:
        migrate(warehouse)
    with locked(f"{warehouse.db}.publish"):
        erasure_log = ErasureLog(warehouse)
        erasure_log.begin(users, unmatched)
        erased = warehouse.on_engine(_eraser(warehouse.settings, erasure_log.forgotten(), is_alone))
        if is_alone or not (erased.busy or BuildLog.open(warehouse).running):
            erasure_log.finish()
    for table, rows in sorted(erased.rows.items()):
        report.add(f"{warehouse.db}.{table}", rows)
    report.not_reached += [f"{warehouse.db}.{table}, which covisit did not make." for table in erased.foreign]


def after_step(warehouse: Warehouse, build: Build) -> None:
    """A step that read before users were forgotten may have written them again, whether or not it then failed."""
    if ErasureLog(warehouse).has_begun_since(build.erasure_mark):
        with locked(f"{warehouse.db}.publish"):
            _erase_again(ErasureLog(warehouse), None)


def catch_up(warehouse: Warehouse, build: Build, engine: Engine | None = None) -> bool:
    """Erase the tables again if an erasure was unfinished at any time in this build, and say whether one was.

    It stays unfinished while another build may be running, so that the next build erases what a killed one leaves.
    The caller holds the publishing lock, and gives its `engine` if it has one.
    """
    erasure_log = ErasureLog(warehouse)
    if not erasure_log.was_unfinished_since(build.erasure_mark):
        return False
    erased = _erase_again(erasure_log, engine)
    other_builds = BuildLog.read(warehouse).running - {build.build_id}
    if not (erased.busy or other_builds):
        erasure_log.finish()
    return True


def _erase_again(erasure_log: ErasureLog, engine: Engine | None) -> forget.Erased:
    log.info("Users were forgotten while a build ran, so the tables are erased again.")
    warehouse = erasure_log.warehouse
    erase_rows = _eraser(warehouse.settings, erasure_log.forgotten())
    erased = erase_rows(engine) if engine else warehouse.on_engine(erase_rows)
    drop_shuffles()
    return erased


def _eraser(settings: Settings, forgotten: Forgotten, is_alone: bool = False) -> Callable[[Engine], forget.Erased]:
    longest_write = 0 if is_alone else settings.tasks.timeout_minutes * 60
    return partial(forget.run, database=settings.database, forgotten=forgotten, longest_write=longest_write)
