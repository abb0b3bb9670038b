"""π = V / (U·A − V), from the totals in XCom."""

from covisit.steps.context import StepContext
from covisit_spark.figures import Totals


def run(context: StepContext) -> float:
    given = context.build.settings.pi
    return Totals(**context.xcom_pull("totals")).derived_pi if given is None else given
