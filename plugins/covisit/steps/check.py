"""The quality gate: measures a build's lists, and stops one that should not be published."""

import logging
from collections import Counter

from covisit.steps.baseline import baseline_of
from covisit.steps.context import StepContext
from covisit.warehouse import gate
from covisit.warehouse.build_log import BuildLog, LogEntry
from covisit_spark.errors import CovisitError
from covisit_spark.figures import Figures

log = logging.getLogger(__name__)


def run(context: StepContext) -> Figures:
    build = context.build
    warehouse = context.warehouse
    warehouse.release_engine(build.build_id)  # every script is upstream
    build_log = BuildLog.read(warehouse)
    baseline = baseline_of(build, build_log)
    compared_release = baseline.release_id if baseline and not build.settings.scratch else None
    figures, refusal = gate.judge(build, context.figures(), _count(context, compared_release), baseline)
    if refusal:
        build_log.append(warehouse, LogEntry.of(build, "rejected", figures))
        raise CovisitError(refusal)
    for fault in figures.faults:
        log.warning("Publishing although %s", fault)
    return figures


def _count(context: StepContext, compared_release: str | None) -> gate.Counts:
    statements = context.warehouse.render("check.sql", build=context.build, compared_release=compared_release)
    names = [*(each.name for each in context.build.settings.definitions), "items"]
    return {
        name: Counter({column: value or 0 for column, value in row.items()})
        for name, (row,) in zip(names, context.warehouse.query_together(statements), strict=True)
    }
