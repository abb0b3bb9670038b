"""π = V / (U·A − V), from the totals in XCom."""

from airflow.sdk import Context

from covisit.warehouse.build import Build
from covisit_spark.figures import Totals


def run(build: Build, context: Context) -> float:
    given = build.settings.pi
    return Totals(**context["ti"].xcom_pull("totals")).derived_pi if given is None else given
