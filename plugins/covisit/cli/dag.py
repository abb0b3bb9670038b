"""Running the DAG from a command, with progress."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from rich.live import Live
from rich.spinner import Spinner

from covisit.cli.console import progress
from covisit.embedded import dag_run, processes, session, warehouse
from covisit.settings import Notify, Settings
from covisit.settings.home import folder
from covisit_spark.errors import CovisitError


@contextmanager
def ready(settings: Settings, light: bool = True) -> Iterator[None]:
    """Start Airflow and the warehouse. Someone is watching, so a fault is shown at once and not retried or mailed."""
    if os.environ.get(session.OWN_AIRFLOW):
        raise CovisitError("With your own Airflow, trigger the DAG there, so that its scheduler orders the runs.")
    tasks = replace(settings.tasks, retries=0, wait_minutes=0, queue=None, pool=None)
    attended = replace(settings, tasks=tasks, schedule=None, notify=Notify(deadline_minutes=None))
    progress.print("Starting Airflow and the warehouse")
    with session.connected(attended, meanwhile=dag_run.prepare, light=light):
        if (server := processes.find(warehouse.NAME)) and server.tethered:
            from covisit.embedded import warm_up

            warm_up.start(server)
        yield


def run(**conf: Any) -> dag_run.Outcome:
    spinner = Spinner("dots", "plan")
    with Live(spinner, console=progress, transient=True, redirect_stdout=False, redirect_stderr=False):
        outcome = dag_run.run(
            dag_run.configured_dag(),
            conf,
            on_start=lambda task: spinner.update(text=task),
            on_end=lambda task, seconds: progress.print(f"  {task:<17}{seconds:6.1f} s"),
        )
    (folder("logs") / "seconds.json").write_text(json.dumps(outcome.seconds))
    return outcome
