"""Hands the sources to the `seen` script, which looks in them for items' events before the window."""

from airflow.sdk import Context
from pyspark.sql import SparkSession

from covisit.steps import upstream
from covisit.steps.events import opener
from covisit.warehouse import hive
from covisit.warehouse.build import Build
from covisit.warehouse.erasures import Erasures
from covisit_spark.steps import seen
from covisit_spark.steps.earlier_events import Lookback
from covisit_spark.steps.events import Window


def run(spark: SparkSession, build: Build, context: Context) -> None:
    settings, job = build.settings, build.job(upstream.figures(build, context))
    if not (settings.window_days and job.needs_dates):
        seen.run(spark, job, None)
        return
    window = Window.ending(build.day, settings.window_days, settings.late_days)
    with hive.connect(settings) as warehouse:
        forgotten = Erasures(warehouse).forgotten()
    with opener(settings.timezone) as open_source:
        seen.run(spark, job, Lookback(window, open_source, context["params"]["reload"], forgotten))
