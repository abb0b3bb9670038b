"""The quality gate: measures a build's lists, and stops one that should not be published."""

import logging
from collections import Counter

from airflow.sdk import Context

from covisit.steps import upstream
from covisit.warehouse import gate, hive, spark
from covisit.warehouse.build import Build
from covisit.warehouse.ledger import Entry, Ledger
from covisit_spark.errors import CovisitError
from covisit_spark.figures import Figures

log = logging.getLogger(__name__)


def run(build: Build, context: Context) -> Figures:
    settings = build.settings
    spark.close_shared(settings, build.build_id)  # every Spark script is upstream
    with hive.connect(settings) as warehouse:
        ledger = Ledger.read(warehouse)
        earlier = _to_compare_with(build, ledger)
        baseline = None if settings.scratch else earlier
        rows = warehouse.together(hive.render("check.sql", settings, build=build, baseline=baseline))
        names = [*(each.name for each in settings.definitions), "items"]
        counts = {name: Counter({k: v or 0 for k, v in row.items()}) for name, (row,) in zip(names, rows, strict=True)}
        figures, refusal = gate.judge(build, upstream.figures(build, context), counts, earlier)
        if refusal:
            ledger.append(warehouse, Entry.of(build, "rejected", figures))
            raise CovisitError(refusal)
    for fault in figures.faults:
        log.warning("Publishing although %s", fault)
    return figures


def _to_compare_with(build: Build, ledger: Ledger) -> Entry | None:
    if build.rollback:
        return None
    return ledger.live if build.settings.scratch else ledger.baseline(build)
