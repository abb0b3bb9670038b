"""Calls a Spark script with what upstream tasks put in XCom."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context

from covisit.steps.figures import so_far
from covisit.warehouse.build import Build

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def run(spark: "SparkSession", build: Build, context: Context) -> Any:
    """Run the script of the task's name."""
    task, settings = context["ti"], build.settings
    values = so_far(build, context) | {
        "sources": settings.sources,
        "min_catalogue_match": settings.min_catalogue_match if settings.catalogue else 0,
        "pi": task.xcom_pull("pi"),
    }
    return import_module(f"covisit_spark.steps.{task.task_id}").run(spark, build.job(**values))
