"""Calls the Spark script that makes a further list, whose name ends the task's id."""

from dataclasses import replace
from functools import partial

from airflow.sdk import Context
from pyspark.sql import SparkSession

from covisit.settings import cost
from covisit.steps import upstream
from covisit.warehouse.build import Build
from covisit_spark.settings.lists import PER_GROUP, PER_ITEM, PER_USER
from covisit_spark.steps import chart, item_list, reorder


def run(spark: SparkSession, build: Build, context: Context) -> None:
    definition = build.settings.definition(context["ti"].task_id.removeprefix("lists."))
    afford = partial(cost.require_affordable, replace(build.settings, **vars(definition.method)))
    scripts = {PER_ITEM: partial(item_list.run, afford=afford), PER_USER: reorder.run, PER_GROUP: chart.run}
    scripts[definition.shape](spark, build.job(upstream.figures(build, context)), definition)  # type: ignore[operator]
