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
    """The DAG of the config that COVISIT_CONFIG names. The first call imports it."""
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
    """Fork `count` processes, which `run` can then use to run the configured DAG's tasks in parallel."""
    from airflow import settings
    from airflow.sdk.execution_time.supervisor import in_process_api_server

    assert settings.Session and settings.engine
    settings.Session.remove()
    settings.engine.dispose()  # an open SQLite database must not cross a fork
    # Each fork must make its own transport, since this one's thread does not survive a fork. A reference is kept,
    # because a fork that garbage-collected it would wait for that thread.
    _transport = in_process_api_server().transport
    del in_process_api_server().transport
    with parallel_runner.forked(count, _run_task_in_fork) as forks:
        yield forks


def run(
    dag: "DAG",
    conf: dict[str, Any],
    on_start: Callable[[str], object],
    on_end: Callable[[str, float], object],
    logical_date: datetime | None = None,
    forks: parallel_runner.ParallelRunner | None = None,
) -> Outcome:
    """Run the DAG once, and return its tasks' durations and results. Raises at the first task that fails.

    `on_start` gets a task's id, and `on_end` its id and seconds. With `forks`, tasks run in parallel.
    Airflow first deletes the earlier run of this logical date, so by default only the last run is kept.
    """
    outcome = _record_outcome(dag, on_start, on_end)

    def merge_outcome(task_id: str, part: Outcome) -> None:
        outcome.seconds |= part.seconds
        outcome.xcoms |= part.xcoms
        if task_id in part.seconds:
            on_end(task_id, part.seconds[task_id])

    def run_all(ti: Any, **options: Any) -> None:
        """`dag.test` would wait for each task in turn. Asked for the first, this runs them all."""
        assert forks
        # By priority, and then by how many tasks wait for each.
        tasks = sorted(dag.tasks, key=lambda task: (-task.priority_weight, -len(task.get_flat_relative_ids())))
        upstream_ids = {task.task_id: task.upstream_task_ids for task in tasks}
        try:
            forks.run(upstream_ids, ti.run_id, on_start, merge_outcome)
        except Exception as error:
            raise _Failed(str(error)) from None

    try:
        with patch("airflow.sdk.definitions.dag._run_task", run_all) if forks else nullcontext():
            if dag.test(logical_date=logical_date, run_conf=conf).state != "success":
                raise _Failed(f"The run failed. Its log is {log_file()}")
    except _Failed as failure:
        raise CovisitError(str(failure)) from None
    return outcome


def _run_task_in_fork(run_id: str, task_id: str) -> Outcome:
    from airflow.models import TaskInstance
    from airflow.sdk.definitions.dag import _run_task
    from airflow.utils.session import create_session

    dag = configured_dag()
    outcome = _record_outcome(dag, lambda task_id: None, lambda task_id, seconds: None)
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
        raise CovisitError(_describe_failure(task_id, error)) from None
    if not result or result.state not in ("success", "skipped"):
        raise CovisitError(_describe_failure(task_id, result.error if result else None))
    return outcome


def _record_outcome(dag: "DAG", on_start: Callable[[str], object], on_end: Callable[[str, float], object]) -> Outcome:
    """Set the tasks' callbacks. Returns an empty outcome, which they fill in as tasks run in this process."""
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
        raise _Failed(_describe_failure(context["ti"].task_id, context.get("exception")))

    for task in dag.tasks:
        task.on_execute_callback = [start]
        task.on_success_callback = [succeed]
        task.on_failure_callback = [fail]
    return outcome


def _describe_failure(task_id: str, error: BaseException | None) -> str:
    if type(error).__name__ == "AirflowFailException":
        return str(error)
    cause = hive.reason(error) if error else "no cause was given"
    return f"The task {task_id} failed: {cause}\nThe log is {log_file()}"
