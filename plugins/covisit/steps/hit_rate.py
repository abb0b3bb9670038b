"""Scores the previous day's lists against this day's events, so that drift shows without another build."""

from typing import Any

from airflow.sdk import Context

from covisit.warehouse import hive
from covisit.warehouse.build import Build
from covisit.warehouse.ledger import Ledger


def run(build: Build, context: Context) -> dict[str, Any]:
    if build.settings.scratch:
        return {}
    with hive.connect(build.settings) as warehouse:
        baseline = Ledger.read(warehouse).before(build.ds)
        if baseline is None:
            return {}
        loads = context["ti"].xcom_pull("events")["loads"]
        (rows,) = warehouse.run("hit_rate.sql", build=build, baseline=baseline, loads=loads)
    figures: dict[str, Any] = {"scored_ds": baseline.ds}
    for row in rows:
        figures[f"{row['kind']}_cases"] = row["cases"]
        figures[f"{row['kind']}_hit_rate"] = row["hits"] / row["cases"] if row["cases"] else None
    return figures
