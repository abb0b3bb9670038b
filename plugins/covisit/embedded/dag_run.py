"""One run of the real DAG with no scheduler, in this process or in forks of it.

Airflow's only public way is `dag.test`, which runs one task at a time. To run several, this file uses its private
`_run_task`, its in-process API and its ORM. tests/cli/test_private_airflow.py fails when any of them changes.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from covisit.embedded import parallel_runner
from covisit.embedded.session import log_file
from covisit.pipeline.outcome import Outcome
from covisit.warehouse import hive
from covisit_spark.errors import CovisitError

if TYPE_CHECKING:
    from airflow.sdk import DAG


class _Failed(BaseException):
    """Leaves the run at the first failure. Airflow would catch an Exception, and spend a second on each later task."""


def configured_dag() -> "DAG":
    dag: DAG = import_module("covisit.dags.item_similarity").item_similarity
    return dag


def prepare() -> None:
    """Import the DAG and create Airflow's database, which holds nothing of value between runs."""
    state = Path(os.environ["AIRFLOW_HOME"])
    ready = state / f"ready-{version('apache-airflow-core')}"
    if not ready.exists():
        for stale in (*state.glob("airflow.db*"), *state.glob("ready-*")):
            stale.unlink()
        from airflow.utils.db import initdb

        initdb()
        ready.touch()
    from airflow.sdk.execution_time.supervisor import InProcessTestSupervisor

    from covisit.versions import give_callbacks_the_error, keep_the_execution_api

    give_callbacks_the_error()
    keep_the_execution_api()
    configured_dag()

    # The first request builds every version of Airflow's execution API, which takes seconds that the JVM needs anyway.
    InProcessTestSupervisor._api_client().get("health")


@contextmanager
def side_by_side(count: int) -> Iterator[parallel_runner.ParallelRunner]:
    """A ParallelRunner for runs of the configured DAG."""
    from airflow import settings
    from airflow.sdk.execution_time.supervisor import in_process_api_server

    assert settings.Session and settings.engine
    settings.Session.remove()
    settings.engine.dispose()  # an open SQLite database must not cross a fork
    # Each lane makes its own, since this one's thread stays behind. Were it collected there, it would wait for it.
    _transport = in_process_api_server().transport
    del in_process_api_server().transport
    with parallel_runner.forked(count, _run_in_lane) as forks:
        yield forks


def run(
    dag: "DAG",
    conf: dict[str, Any],
    on_start: Callable[[str], object],
    on_end: Callable[[str, float], object],
    logical_date: datetime | None = None,
    forks: parallel_runner.ParallelRunner | None = None,
) -> Outcome:
    """Airflow first deletes the earlier run of this logical date, so by default only the last run is kept."""
    outcome = _watch(dag, on_start, on_end)

    def note(task_id: str, part: Outcome) -> None:
        outcome.seconds |= part.seconds
        outcome.xcoms |= part.xcoms
        if task_id in part.seconds:
            on_end(task_id, part.seconds[task_id])

    def run_all(ti: Any, **options: Any) -> None:
        """`dag.test` would wait for each task in turn. Asked for the first, this runs them all."""
        assert forks
        tasks = sorted(dag.tasks, key=lambda task: (-task.priority_weight, -len(task.get_flat_relative_ids())))
        try:
            forks.run({task.task_id: task.upstream_task_ids for task in tasks}, ti.run_id, on_start, note)
        except Exception as error:
            raise _Failed(str(error)) from None

    try:
        with patch("airflow.sdk.definitions.dag._run_task", run_all) if forks else nullcontext():
            if dag.test(logical_date=logical_date, run_conf=conf).state != "success":
                raise _Failed(f"The run failed. Its log is {log_file()}")
    except _Failed as failure:
        raise CovisitError(str(failure)) from None
    return outcome


def _run_in_lane(run_id: str, task_id: str) -> Outcome:
    from airflow.models import TaskInstance
    from airflow.sdk.definitions.dag import _run_task
    from airflow.utils.session import create_session

    dag = configured_dag()
    outcome = _watch(dag, lambda task_id: None, lambda task_id, seconds: None)
    try:
        with create_session() as session:
            ti = session.query(TaskInstance).filter_by(run_id=run_id, task_id=task_id).one()
            if ti.state == "skipped":  # by an earlier task
                return outcome
            ti.try_number += 1
        result = _run_task(ti=ti, task=dag.get_task(task_id))
    except _Failed as failure:
        raise CovisitError(str(failure)) from None
    except Exception as error:
        raise CovisitError(_describe(task_id, error)) from None
    if not result or result.state not in ("success", "skipped"):
        raise CovisitError(_describe(task_id, result.error if result else None))
    return outcome


def _watch(dag: "DAG", on_start: Callable[[str], object], on_end: Callable[[str, float], object]) -> Outcome:
    """The outcome, which the tasks that run in this process then fill in."""
    outcome = Outcome()
    started = {}

    def start(context: Any) -> None:
        started[context["ti"].task_id] = time.monotonic()
        on_start(context["ti"].task_id)

    def succeed(context: Any) -> None:
        task_id = context["ti"].task_id
        outcome.seconds[task_id] = round(time.monotonic() - started[task_id], 2)
        outcome.xcoms[task_id] = context["ti"].xcom_pull(task_id)
        on_end(task_id, outcome.seconds[task_id])

    def fail(context: Any) -> None:
        raise _Failed(_describe(context["ti"].task_id, context.get("exception")))

    for task in dag.tasks:
        task.on_execute_callback = [start]
        task.on_success_callback = [succeed]
        task.on_failure_callback = [fail]
    return outcome


def _describe(task_id: str, error: BaseException | None) -> str:
    if type(error).__name__ == "AirflowFailException":
        return str(error)
    cause = hive.reason(error) if error else "no cause was given"
    return f"The task {task_id} failed: {cause}\nThe log is {log_file()}"
