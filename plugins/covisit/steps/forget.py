"""The DAG's mode `forget`. `publish`, `serve` and `clean` each do a part, in turn with other runs'."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from airflow.sdk import Context

from covisit.steps.erasure import lookup, stores, tables, traces
from covisit.steps.erasure.lookup import Matches
from covisit.steps.erasure.scope import Database, Report, databases_of
from covisit.warehouse import records
from covisit.warehouse.build import Build, Published
from covisit_spark.errors import CovisitError

log = logging.getLogger(__name__)


def run(build: Build, context: Context) -> dict[str, Any]:
    """Gives the task's `Report`, and `matches`, which `publish` finds for all three."""
    task, report = context["ti"], Report()
    given, databases = context["params"]["users"], databases_of(build.settings)
    if task.task_id == "publish":
        matches = lookup.match(given, databases)
    else:
        matches = records.parse(Matches, task.xcom_pull("publish")["matches"])
    users = matches.ids(given, build.settings.sources)
    if task.task_id == "publish":
        for database in databases:
            tables.erase(database, users, matches.unmatched_ids(given, build.settings.sources), report)
        _announce(databases[0], context)
    elif task.task_id == "serve":
        for database in databases:
            stores.erase(database, users, report)
    else:
        report.removed |= _erase_traces([*users, *filter(str.strip, given)], databases, task.dag_id)
    for place, count in report.removed.items():
        log.info("Removed %d from %s", count, place)
    for place in report.not_reached:
        log.warning("Not reached: %s", place)
    if task.task_id == "clean" and matches.unmatched:
        lines = ", ".join(str(place + 1) for place in matches.unmatched)
        raise CovisitError(f"Nobody has the id on line {lines} of `users`. {lookup.CHECK_THE_IDS}")
    return vars(report) | {"matches": matches}


def _announce(database: Database, context: Context) -> None:
    live = database.ledger and database.ledger.live
    outcome = Published("forgotten", live.ds if live else "", live.build_id if live else "")
    context["outlet_events"][context["outlets"][0]].extra = records.dump(outcome)


def _erase_traces(users: Sequence[str], databases: Sequence[Database], dag_id: str) -> dict[str, int]:
    from airflow.providers.common.compat.sdk import conf

    task_logs = Path(conf.get("logging", "base_log_folder"), f"dag_id={dag_id}")
    return traces.erase(users, [database.settings.database for database in databases], task_logs)
