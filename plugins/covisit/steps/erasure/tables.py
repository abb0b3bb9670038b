"""Erasing users from the warehouse, also from what a build that was running meanwhile has written."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

from pyspark.sql import SparkSession

from covisit.settings import Settings
from covisit.settings.home import locked
from covisit.steps.erasure.scope import Database, Report
from covisit.warehouse import erasures, hive
from covisit.warehouse.build import Build
from covisit.warehouse.erasures import Erasures
from covisit.warehouse.ledger import Ledger
from covisit.warehouse.migrations import migrate
from covisit.warehouse.shuffles import drop_shuffles
from covisit.warehouse.spark import on_spark
from covisit_spark.runtime.forgotten import Forgotten
from covisit_spark.steps import forget

log = logging.getLogger(__name__)


def erase(
    database: Database, users: Sequence[str], unmatched: Sequence[str], report: Report, is_alone: bool = False
) -> None:
    """Record the users' hashes, and then remove their rows. `is_alone` says that no build can be running."""
    settings = database.settings
    if database.ledger is None:
        erasures.note(settings.database, users, unmatched)
        return
    with hive.connect(settings) as warehouse:
        if database.ledger.entries:
            migrate(warehouse, ())
        with locked(f"{settings.database}.publish"):
            log_of_erasures = Erasures(warehouse)
            log_of_erasures.begin(users, unmatched)
            erased = on_spark(settings, _eraser(settings, log_of_erasures.forgotten(), is_alone))
            if is_alone or not (erased.busy or Ledger.open(warehouse).running):
                log_of_erasures.finish()
    report.removed |= {f"{settings.database}.{table}": rows for table, rows in sorted(erased.rows.items())}
    report.not_reached += [f"{settings.database}.{table}, which covisit did not make." for table in erased.foreign]


def after_step(build: Build) -> None:
    """A step that read before users were forgotten may have written them again, whether or not it then failed."""
    with hive.connect(build.settings) as warehouse:
        if Erasures(warehouse).has_begun_since(build.erasure_mark):
            with locked(f"{build.settings.database}.publish"):
                _erase_again(Erasures(warehouse), build, None)


def catch_up(warehouse: hive.Hive, build: Build, spark: SparkSession | None = None) -> bool:
    """Erase the tables again if an erasure was unfinished at any time in this build, and say whether one was.

    It stays unfinished while another build may be running, so that the next build erases what a killed one leaves.
    The caller holds the publishing lock.
    """
    log_of_erasures = Erasures(warehouse)
    if not log_of_erasures.overlap(build.erasure_mark):
        return False
    erased = _erase_again(log_of_erasures, build, spark)
    if not (erased.busy or Ledger.read(warehouse).running - {build.build_id}):
        log_of_erasures.finish()
    return True


def _erase_again(log_of_erasures: Erasures, build: Build, spark: SparkSession | None) -> forget.Erased:
    log.info("Users were forgotten while a build ran, so the tables are erased again.")
    erase_rows = _eraser(build.settings, log_of_erasures.forgotten())
    erased = erase_rows(spark) if spark else on_spark(build.settings, erase_rows)
    drop_shuffles()
    return erased


def _eraser(
    settings: Settings, forgotten: Forgotten, is_alone: bool = False
) -> Callable[[SparkSession], forget.Erased]:
    longest_write = 0 if is_alone else settings.tasks.timeout_minutes * 60
    return partial(forget.run, database=settings.database, forgotten=forgotten, longest_write=longest_write)
