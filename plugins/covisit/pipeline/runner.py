"""One run with no Airflow: the steps of the table, side by side on this process's threads."""

import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from graphlib import TopologicalSorter
from threading import Thread
from typing import Any

from covisit.blas import one_blas_thread
from covisit.pipeline import execute
from covisit.pipeline.outcome import Outcome
from covisit.pipeline.table import Step, steps_of
from covisit.steps import plan
from covisit.steps.context import RunRequest, StepContext
from covisit.warehouse.base import Warehouse
from covisit.warehouse.build import Build

#: Most steps use every core by themselves. A second fills the gaps, and more would only take memory.
_STEPS_AT_ONCE = 2


def run(
    request: RunRequest,
    warehouse: Warehouse,
    on_start: Callable[[str], object] = lambda step: None,
    on_end: Callable[[str, Outcome], object] = lambda step, outcome: None,
) -> Outcome:
    """Run every step that the request needs. After a failure no step starts, and the first error is raised."""
    outcome = Outcome()
    on_start("plan")
    if request.mode in ("build", "refresh"):
        Thread(target=_load_kernels, name="loading kernels").start()
    started = time.monotonic()
    build = plan.run(request, warehouse)
    outcome.xcoms["plan"] = build.to_xcom()
    outcome.seconds["plan"] = _seconds_since(started)
    on_end("plan", outcome)

    def run_step(step: Step) -> tuple[Any, float]:
        started = time.monotonic()
        context = StepContext(step.name, request, build, warehouse.with_settings(build.settings), outcome.xcoms.get)
        return execute.run(step, context), _seconds_since(started)

    queue = _Queue(steps_of(build.settings), build)
    running: dict[Future[tuple[Any, float]], Step] = {}
    with one_blas_thread(), ThreadPoolExecutor(_STEPS_AT_ONCE) as pool:
        while True:
            while len(running) < _STEPS_AT_ONCE and (step := queue.take()):
                on_start(step.name)
                running[pool.submit(run_step, step)] = step
            if not running:
                return outcome
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                name = running.pop(future).name
                outcome.xcoms[name], outcome.seconds[name] = future.result()
                queue.finish(name)
                on_end(name, outcome)


class _Queue:
    """The steps that a build needs, each once all that it comes after have ended."""

    def __init__(self, steps: dict[str, Step], build: Build) -> None:
        self._steps = steps
        self._build = build
        self._ready: list[str] = []
        self._order = TopologicalSorter({step.name: step.after for step in steps.values()})
        self._order.prepare()

    def take(self) -> Step | None:
        """The first in the table of those that can start now."""
        while names := self._order.get_ready():
            for name in names:
                if name != "plan" and self._is_needed(self._steps[name]):
                    self._ready.append(name)
                else:
                    self.finish(name)
        self._ready.sort(key=list(self._steps).index)
        return self._steps[self._ready.pop(0)] if self._ready else None

    def finish(self, name: str) -> None:
        self._order.done(name)

    def _is_needed(self, step: Step) -> bool:
        return step.when(self._build) and (self._build.settings.needs_expected or not step.can_wait)


def _load_kernels() -> None:
    """The first kernel takes half a second to load, which the steps that only read files and run SQL can hide."""
    import pyarrow as pa

    from covisit_spark.kernels.core.fingerprints import fingerprints

    with suppress(Exception):  # the steps meet the same fault, and report it
        fingerprints(pa.array(["any"]))


def _seconds_since(started: float) -> float:
    return round(time.monotonic() - started, 2)
