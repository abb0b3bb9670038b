"""The steps that a build has left until someone reads their tables."""

from covisit.pipeline import execute
from covisit.pipeline.table import steps_of
from covisit.settings.home import locked
from covisit.steps.context import RunRequest, StepContext
from covisit.warehouse import records
from covisit.warehouse.base import Warehouse
from covisit.warehouse.build_log import BuildLog, LogEntry


def complete(warehouse: Warehouse, release: LogEntry) -> None:
    """Run those of them that the release's counts still lack. After a run of the DAG there are none."""
    waiting = [step for step in steps_of(release.build.settings).values() if step.can_wait and step.when(release.build)]
    if not waiting or release.model_id in warehouse.builds_in(f"{waiting[-1].name}_by_build"):
        return
    counted = BuildLog.read(warehouse).latest[release.model_id]
    build = counted.build
    xcoms = {"totals": records.dump(counted.figures), "pi": counted.figures.pi}
    with locked(f"{warehouse.db}.steps"):
        for step in waiting:
            if build.build_id not in warehouse.builds_in(f"{step.name}_by_build"):
                context = StepContext(step.name, RunRequest(build.build_id), build, warehouse, xcoms.get)
                execute.run(step, context)
