"""Looks once for each source's partition of the day. In the DAG, a sensor repeats that until they have come."""

from covisit.steps.context import StepContext
from covisit_spark.errors import CovisitError


def run(context: StepContext) -> None:
    if late := late_sources(context):
        raise CovisitError(late)


def late_sources(context: StepContext) -> str:
    """A message that names the sources whose partition has not come, or an empty one."""
    build = context.build
    late = []
    for source in context.warehouse.sources_lacking(build.settings.awaited, build.day):
        assert source.partition
        partition = f"{source.partition.column}={build.day.strftime(source.partition.strftime)}"
        late.append(f"{source.name} ({source.table or source.path}, {partition})")
    fix = "Run again when they have come, or set `wait: false` on a source that has quiet days."
    return f"No logs for {build.ds} yet in {' and '.join(late)}. {fix}" if late else ""
