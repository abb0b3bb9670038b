"""The quality gate: measures a build's lists, and stops one that should not be published."""

import logging
from typing import Any

from airflow.sdk import Context

from covisit.settings import Limits
from covisit.steps.figures import so_far
from covisit.warehouse import hive
from covisit.warehouse.build import Build
from covisit.warehouse.ledger import Entry, Ledger
from covisit_spark.errors import CovisitError

log = logging.getLogger(__name__)
_RULES = {
    "own_item": "hold their own item",
    "already_seen": "hold an item that the user has seen",
    "repeated": "repeat an item",
    "ineligible": "hold an ineligible item",
    "other_group": "break the `same` rule",
    "not_finite": "have no finite score",
    "misranked": "have a wrong rank",
}


def run(build: Build, context: Context) -> dict[str, Any]:
    pull = context["ti"].xcom_pull
    figures = so_far(build, context)
    if build.mode == "build":
        figures |= {"pi": pull("pi"), "singular_values": pull("svd"), **pull("hit_rate")}
    with hive.connect(build.settings) as warehouse:
        ledger = Ledger.read(warehouse)
        baseline = ledger.before(build.ds) if build.mode == "build" else ledger.live
        baseline = None if build.settings.scratch else baseline
        rows = warehouse.run("check.sql", build=build, baseline=baseline)
        similar, users, items = ({name: value or 0 for name, value in row.items()} for (row,) in rows)
        figures |= {
            "rows": {
                "similar_items": similar["row_count"],
                "user_recommendations": users["row_count"],
                "items": items["row_count"],
            },
            "coverage": similar["covered"] / max(items["eligible"], 1),
            "fill_share": similar["filled"] / max(similar["warm"], 1),
            "churn": similar["changed"] / similar["compared"] if similar["compared"] else None,
        }
        broken = _broken_rules("similar_items", similar) + _broken_rules("user_recommendations", users)
        figures["faults"] = broken + past_limits(figures, baseline, build.settings.check)
        if figures["faults"] and build.settings.check.enforce:
            ledger.append(warehouse, Entry.of(build, "rejected", figures))
            raise CovisitError(
                f"The lists of {build.ds} were not published: {'; '.join(figures['faults'])}. If this is expected, "
                "run again with a wider limit, or with check.enforce set to false."
            )
    for fault in figures["faults"]:
        log.warning("Publishing although %s", fault)
    return figures


def past_limits(figures: dict[str, Any], baseline: Entry | None, limits: Limits) -> list[str]:
    if not figures["rows"]["similar_items"]:
        return ["the build is empty: no item has a list"]
    measured = {"max_fill_share": (figures["fill_share"], "fill makes up {:.1%} of the lists")}
    if baseline:
        before, since = baseline.figures, f"since {baseline.ds}"
        # A window that is still growing gains events without its days changing, and the other way round.
        ratio = figures["events"] / before["events"]
        change = min(abs(ratio - 1), abs(ratio * before["days"] / figures["days"] - 1)) if ratio > 1 else 1 - ratio
        measured |= {
            "max_events_change": (
                change,
                f"events changed by {{:.1%}} {since}, from {before['events']:,} to {figures['events']:,}",
            ),
            "max_coverage_change": (
                abs(figures["coverage"] - before["coverage"]),
                f"coverage changed by {{:.1%}} {since}, from {before['coverage']:.1%} to {figures['coverage']:.1%}",
            ),
            "max_churn": (figures["churn"] or 0, f"churn is {{:.1%}} {since}"),
        }
    return [
        f"{wording.format(value)} (check.{name} is {getattr(limits, name):g})"
        for name, (value, wording) in measured.items()
        if value > getattr(limits, name)
    ]


def _broken_rules(table: str, counts: hive.Row) -> list[str]:
    return [f"{counts[rule]:,} rows of {table} {wording}" for rule, wording in _RULES.items() if counts.get(rule)]
