"""Calls the script that makes a further list, whose name ends the step's."""

from dataclasses import replace
from functools import partial

from covisit.settings import cost
from covisit.steps.context import StepContext
from covisit_spark.runtime.engine import Engine
from covisit_spark.settings.lists import PER_ITEM, PER_USER
from covisit_spark.steps import chart, item_list, reorder


def run(context: StepContext, engine: Engine) -> None:
    settings = context.build.settings
    definition = settings.definition(context.step.removeprefix("lists."))
    if definition.shape == PER_ITEM:
        require_affordable = partial(cost.require_affordable, replace(settings, **vars(definition.method)))
        item_list.run(engine, context.job(), definition, require_affordable)
    elif definition.shape == PER_USER:
        reorder.run(engine, context.job(), definition)
    else:
        chart.run(engine, context.job(), definition)
