"""Calls the script of the step's name with what the earlier steps have found."""

from importlib import import_module
from typing import Any

from covisit.steps.context import StepContext
from covisit_spark.runtime.engine import Engine


def run(context: StepContext, engine: Engine) -> Any:
    script = import_module(f"covisit_spark.steps.{context.step}")
    return script.run(engine, context.job())
