"""Calls a Spark script with what the tasks upstream put in XCom."""

from importlib import import_module
from typing import Any

from airflow.sdk import Context
from pyspark.sql import SparkSession

from covisit.steps import upstream
from covisit.warehouse.build import Build


def run(spark: SparkSession, build: Build, context: Context) -> Any:
    """Run the script of the task's name."""
    script = import_module(f"covisit_spark.steps.{context['ti'].task_id}")
    return script.run(spark, build.job(upstream.figures(build, context)))
