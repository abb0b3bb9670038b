"""Finds the sources whose partition of the day has not come."""

from covisit.steps.days import lacking
from covisit.warehouse.build import Build


def late_sources(build: Build) -> str:
    """A message that names them, or an empty one."""
    late = [
        f"{source.name} ({source.table or source.path}, "
        f"{source.partition.column}={build.day.strftime(source.partition.strftime)})"
        for source in lacking(build.settings, build.settings.awaited, build.day)
        if source.partition
    ]
    fix = "Run again when they have come, or set `wait: false` on a source that has quiet days."
    return f"No logs for {build.ds} yet in {' and '.join(late)}. {fix}" if late else ""
