"""Running the pipeline from a command, with progress: as the DAG, or locally."""

import json
import os
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING

from rich.live import Live
from rich.spinner import Spinner

from covisit.cli import configs, warehouses
from covisit.cli.console import print_step, progress
from covisit.embedded import demo_logs, remembered, session
from covisit.pipeline.outcome import Outcome
from covisit.settings import Notify, Settings
from covisit.settings.home import folder
from covisit.steps.context import LATEST, RunRequest
from covisit.warehouse import choice
from covisit.warehouse.base import Warehouse
from covisit.warehouse.build import Build, Mode
from covisit_spark.errors import CovisitError

if TYPE_CHECKING:
    from covisit.embedded.parallel_runner import ParallelRunner


@dataclass
class Runner(ABC):
    warehouse: Warehouse
    #: It says what Ctrl-C would leave behind.
    command: session.Session

    def build(self, day: date | None, reload: bool, meanwhile: Callable[[Build], object] | None = None) -> Outcome:
        """Build a day; by default, that of the last event. `meanwhile` may be called as soon as it is published."""
        demo_logs.supply(self.warehouse.settings, day)
        return self.run("build", day.isoformat() if day else LATEST, reload, meanwhile)

    def run(
        self,
        mode: Mode,
        day: str | None = None,
        reload: bool = False,
        meanwhile: Callable[[Build], object] | None = None,
    ) -> Outcome:
        watcher = _Watcher(self.warehouse.settings, self.command, mode)
        request = RunRequest(secrets.token_hex(16), mode, day, reload=reload)
        try:
            with Live(watcher.spinner, console=progress, transient=True, redirect_stdout=False, redirect_stderr=False):
                outcome = self._run(request, watcher, meanwhile)
        except (CovisitError, OSError) as error:
            if watcher.step == "serve":
                raise CovisitError(f"{error}\n{self.command.if_stopped}") from error
            raise
        (folder("logs") / "seconds.json").write_text(json.dumps(outcome.seconds))
        return outcome

    @abstractmethod
    def _run(
        self, request: RunRequest, watcher: "_Watcher", meanwhile: Callable[[Build], object] | None
    ) -> Outcome: ...


@dataclass
class _DagRunner(Runner):
    forks: "ParallelRunner | None"

    def _run(self, request: RunRequest, watcher: "_Watcher", meanwhile: Callable[[Build], object] | None) -> Outcome:
        """It has no use for `meanwhile`, since a process can have only one Spark session."""
        from covisit.embedded import dag_run

        conf = {"mode": request.mode, "day": request.day, "reload": request.reload}
        return dag_run.run(dag_run.configured_dag(), conf, watcher.on_start, watcher.on_end, forks=self.forks)


class _LocalRunner(Runner):
    def _run(self, request: RunRequest, watcher: "_Watcher", meanwhile: Callable[[Build], object] | None) -> Outcome:
        with session.importing():
            from covisit.pipeline import runner

        def on_end(step: str, outcome: Outcome) -> None:
            watcher.on_end(step, outcome.seconds[step])
            if step == "publish" and meanwhile:
                meanwhile(outcome.build)

        return runner.run(request, self.warehouse, watcher.on_start, on_end)


class _Watcher:
    """Shows the steps as they run, and keeps track of what stopping now would leave behind."""

    def __init__(self, settings: Settings, command: session.Session, mode: Mode) -> None:
        self._settings = settings
        self._command = command
        self._mode = mode
        self.step = "plan"
        self.spinner = Spinner("dots", self.step)

    def on_start(self, step: str) -> None:
        self.step = step
        self.spinner.update(text=step)
        if step == "publish":
            if self._mode == "build":
                remembered.remember(self._settings)  # now, so that commands find these lists however this one ends
            self._note_behind("Publishing was cut short, so the views and the store may be")

    def on_end(self, step: str, seconds: float) -> None:
        if step == "publish" and self._settings.serving.store != "none":
            self._note_behind("The warehouse has the new lists, and the serving store is")
        elif step in ("publish", "serve"):
            self._command.if_stopped = session.WHOLE
        print_step(step, seconds)

    def _note_behind(self, what: str) -> None:
        self._command.if_stopped = f"{what} behind. {configs.how_to_catch_up(self._settings)}"


@contextmanager
def ready(settings: Settings, local: bool | None, is_small: bool = True) -> Iterator[Runner]:
    """A runner, once this command has its turn. `local` is as `warehouses.chosen` takes it.

    `is_small` says that the log is, so that the DAG's JVM need not compile for speed.
    """
    is_local = warehouses.chosen(settings, local) == choice.LOCAL
    with _locally(settings) if is_local else _with_airflow(settings, is_small) as runner:
        yield runner


@contextmanager
def _locally(settings: Settings) -> Iterator[Runner]:
    command = session.Session()
    with session.turn(), session.interruptible(command):
        with session.importing():
            warehouse = choice.open_warehouse(settings, choice.LOCAL)
        if settings.serving.store in ("postgres", "redis"):  # which are reached through an Airflow connection
            session.choose_airflow()
        with warehouse:
            yield _LocalRunner(warehouse, command)


@contextmanager
def _with_airflow(settings: Settings, is_small: bool) -> Iterator[Runner]:
    """Start Airflow and the warehouse. Someone is watching, so a fault is shown at once and not retried or mailed."""
    from covisit.embedded import dag_run, parallel_runner, warehouse
    from covisit.warehouse.spark import by_connect

    if os.environ.get(session.OWN_AIRFLOW):
        raise CovisitError("With your own Airflow, trigger the DAG there, so that its scheduler orders the runs.")
    tasks = replace(settings.tasks, retries=0, wait_minutes=0, queue=None, pool=None)
    attended = replace(settings, tasks=tasks, schedule=None, notify=Notify(deadline_minutes=None))
    progress.print("Starting Airflow")
    with session.connected(attended, meanwhile=dag_run.prepare, light=is_small, runs_dag=True) as command:
        # By a master URL, each fork would start a driver of its own.
        count = parallel_runner.count(warehouse.cores()) if by_connect(settings) else 1
        if command.own_server or count > 1:
            from covisit.embedded import warm_up  # and with it Spark's client, once for all forks
        forking = dag_run.side_by_side(count) if count > 1 else nullcontext()
        with forking as forks, choice.open_warehouse(settings, choice.HIVE) as hive:
            if command.own_server:
                warm_up.start(command.own_server)
            yield _DagRunner(hive, command, forks)
