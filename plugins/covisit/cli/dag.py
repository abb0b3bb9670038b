"""Running the DAG from a command, with progress."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from rich.live import Live
from rich.spinner import Spinner

from covisit.cli import configs
from covisit.cli.console import print_step, progress
from covisit.embedded import dag_run, demo_logs, lanes, remembered, session, warehouse
from covisit.settings import Notify, Settings
from covisit.settings.home import folder
from covisit.warehouse.spark import by_connect
from covisit_spark.errors import CovisitError


@contextmanager
def ready(settings: Settings, light: bool = True) -> Iterator["Runner"]:
    """Start Airflow and the warehouse. Someone is watching, so a fault is shown at once and not retried or mailed."""
    if os.environ.get(session.OWN_AIRFLOW):
        raise CovisitError("With your own Airflow, trigger the DAG there, so that its scheduler orders the runs.")
    tasks = replace(settings.tasks, retries=0, wait_minutes=0, queue=None, pool=None)
    attended = replace(settings, tasks=tasks, schedule=None, notify=Notify(deadline_minutes=None))
    progress.print("Starting Airflow")
    with session.connected(attended, meanwhile=dag_run.prepare, light=light, runs_dag=True) as connection:
        # By a master URL, each lane would start a driver of its own.
        count = lanes.count(warehouse.cores()) if by_connect(settings) else 1
        if connection.own_server or count > 1:
            from covisit.embedded import warm_up  # and with it Spark's client, once for all lanes
        with dag_run.side_by_side(count) if count > 1 else nullcontext() as forks:
            if connection.own_server:
                warm_up.start(connection.own_server)
            yield Runner(settings, connection, forks)


@dataclass
class Runner:
    settings: Settings
    connection: session.Session
    forks: lanes.Lanes | None

    def build(self, day: date | None, reload: bool) -> dag_run.Outcome:
        """Without a day, that of the last event."""
        demo_logs.supply(self.settings, day)
        return self.run(mode="build", day=day.isoformat() if day else "latest", reload=reload)

    def run(self, **conf: Any) -> dag_run.Outcome:
        spinner, connection = Spinner("dots", "plan"), self.connection

        def on_start(task: str) -> None:
            spinner.update(text=task)
            if task == "publish":
                if conf["mode"] == "build":
                    remembered.remember(self.settings)  # now, so that commands find these lists however this one ends
                connection.if_stopped = self._behind("Publishing was cut short, so the views and the store may be")

        def on_end(task: str, seconds: float) -> None:
            if task == "publish" and self.settings.serving.store != "none":
                connection.if_stopped = self._behind("Hive has the new lists, and the serving store is")
            elif task in ("publish", "serve"):
                connection.if_stopped = session.WHOLE
            print_step(task, seconds)

        try:
            with Live(spinner, console=progress, transient=True, redirect_stdout=False, redirect_stderr=False):
                outcome = dag_run.run(dag_run.configured_dag(), conf, on_start, on_end, forks=self.forks)
        except CovisitError as error:
            if str(spinner.text) == "serve":
                raise CovisitError(f"{error}\n{connection.if_stopped}") from None
            raise
        (folder("logs") / "seconds.json").write_text(json.dumps(outcome.seconds))
        return outcome

    def _behind(self, what: str) -> str:
        return f"{what} behind. {configs.how_to_catch_up(self.settings)}"
