"""Scores the previous day's lists against this day's events, so that drift shows without another build."""

from airflow.sdk import Context

from covisit.warehouse import hive
from covisit.warehouse.build import Build
from covisit.warehouse.ledger import Ledger
from covisit_spark.figures import HitRates


def run(build: Build, context: Context) -> HitRates:
    if build.settings.scratch:
        return HitRates()
    with hive.connect(build.settings) as warehouse:
        baseline = Ledger.read(warehouse).before(build.ds)
        if baseline is None:
            return HitRates()
        loads = context["ti"].xcom_pull("events")["loads"]
        (rows,) = warehouse.run("hit_rate.sql", build=build, baseline=baseline, loads=loads)
    cases = {row["kind"]: (row["cases"], row["hits"] / row["cases"] if row["cases"] else None) for row in rows}
    return HitRates(baseline.ds, *cases["user"], *cases["item"])
