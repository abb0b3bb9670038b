"""Running the real DAG and the real commands against a real warehouse."""

import os
import subprocess
import sys
import time
from dataclasses import replace
from datetime import UTC, datetime

from covisit.embedded import dag_run
from covisit.warehouse import hive
from covisit.warehouse.build_log import BuildLog

#: The five users of the worked example in docs/method.md.
EXAMPLE = [(f"u{n}", item) for n, items in enumerate(["ab", "abc", "a", "cd", "a"], 1) for item in items]


def write_pairs(path, pairs):
    path.write_text("".join(f"{user}\t{item}\n" for user, item in pairs))
    return str(path)


def until(found, what, seconds=600, pause=0.5):
    deadline = time.monotonic() + seconds
    while not (result := found()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return result


def command_environment(home=None, **extra):
    """A user's shell: none of the variables with which the tests reach Airflow and the warehouse."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "COVISIT_", "SPARK_"))}
    return env | {"COVISIT_HOME": str(home or os.environ["COVISIT_HOME"])} | extra


def covisit(*arguments, home=None, check=True, **env):
    """Run a command. In the tests' own home, it finds the `warehouse` fixture's server."""
    command = [sys.executable, "-m", "covisit", *map(str, arguments)]
    done = subprocess.run(command, env=command_environment(home, **env), capture_output=True, text=True, timeout=1200)
    assert not check or done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def dag_of(settings):
    from covisit.dags.item_similarity import create_dag

    tasks = replace(settings.tasks, retries=0, wait_minutes=0)
    notify = replace(settings.notify, deadline_minutes=None)  # Airflow's dag.test fails at the end of a run with one
    return create_dag("item_similarity", replace(settings, tasks=tasks, notify=notify))


def run_dag(settings, **conf):
    """One run in this process. Returns each task's XCom, or raises CovisitError with the failed task's message."""
    return dag_run.run(dag_of(settings), conf, lambda task: None, lambda task, seconds: None, datetime.now(UTC)).xcoms


def read_build_log(settings):
    with hive.HiveWarehouse(settings) as session:
        return BuildLog.open(session)


def rerun(settings, xcoms, *task_ids, changed=None):
    """Run tasks of a finished run again, as clearing them does, after changing some of the run's XComs."""
    from airflow.models import DagRun
    from airflow.models.xcom import XComModel
    from airflow.sdk.definitions.dag import _run_task
    from airflow.utils.session import create_session

    dag = dag_of(settings)
    with create_session() as session:
        plans = session.query(XComModel).filter_by(task_id="plan", key="return_value")
        (run_id,) = [plan.run_id for plan in plans if xcoms["plan"]["build_id"] in str(plan.value)[:60]]
        for task_id, value in (changed or {}).items():
            session.query(XComModel).filter_by(run_id=run_id, task_id=task_id).update({"value": value})
        instances = {ti.task_id: ti for ti in session.query(DagRun).filter_by(run_id=run_id).one().task_instances}
        for task_id in task_ids:
            instances[task_id].try_number += 1
            instances[task_id].state = None
    for task_id in task_ids:
        result = _run_task(ti=instances[task_id], task=dag.get_task(task_id))
        assert result.state == "success", result.error
