"""Runs the DAG with each try of a task in a fork, which can be killed. A try then costs no imports, and no waiting.

Airflow's own `dag.test` orders the tasks, and its own runner and execution API run each try.
"""

import gc
import multiprocessing
import os
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib import import_module
from importlib.resources import files
from pkgutil import walk_packages
from typing import NamedTuple

_PROVIDERS = ("apache.hive.hooks.hive", "apache.spark.hooks.spark_connect", "standard.operators.python")
_LIBRARIES = ("pyhive.hive", "pyspark.sql.connect.session", "covisit.stores.postgres", "covisit.stores.redis")


class Working(NamedTuple):
    task_id: str
    pid: int


class Ended(NamedTuple):
    """To be answered with "next", "retry" or "abandon". A try that was killed at its work is still `running`."""

    task_id: str
    state: str
    error: str


class _Abandoned(BaseException):
    pass


@contextmanager
def forking_airflow(env):
    """A pipe that takes (settings, conf), and gives `Working` and `Ended` for each try, and then None."""
    context = multiprocessing.get_context("spawn")  # the tests' own process has threads and gRPC, so it cannot fork
    ours, theirs = context.Pipe()
    (process := context.Process(target=_serve, args=(theirs, env))).start()
    theirs.close()
    try:
        yield ours
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, 9)
        process.kill()
        process.join()


def _serve(pipe, env):
    os.setsid()
    os.environ.clear()
    os.environ.update(env)
    from covisit import config
    from covisit.embedded import dag_run, session
    from covisit.settings import Notify

    file = session.choose_airflow()
    file.touch()
    with open(session.log_file(), "w") as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
    dag_run.prepare()
    _warm()
    from airflow.sdk.definitions import dag

    from support.harness import dag_of

    dag._run_task = _in_forks(dag._run_task, pipe)
    while True:
        settings, conf = pipe.recv()
        config.save(settings := replace(settings, schedule=None, notify=Notify(deadline_minutes=None)), file)
        with suppress(_Abandoned):
            started, ended = lambda task_id: pipe.send(Working(task_id, os.getpid())), lambda *_: None
            dag_run.run(dag_of(settings), conf, started, ended, datetime.now(UTC))
        pipe.send(None)


def _warm():
    from airflow.sdk.providers_manager_runtime import ProvidersManagerTaskRuntime

    from covisit.warehouse import hive, templates

    for package in map(import_module, ("covisit.steps", "covisit_spark.steps")):
        for module in walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)
    for name in (*_LIBRARIES, *(f"airflow.providers.{name}" for name in _PROVIDERS)):
        import_module(name)
    assert ProvidersManagerTaskRuntime().hooks
    for file in files("covisit.sql").glob("*.sql"):
        templates._environment(hive.HiveWarehouse.dialect).get_template(file.name)
    gc.freeze()


def _in_forks(run_task, pipe):
    from airflow import settings
    from airflow.models import TaskInstance
    from airflow.sdk.execution_time.supervisor import in_process_api_server
    from airflow.utils.session import create_session

    from covisit.warehouse.build import Build

    def run(ti, task, **options):
        if task.task_id != "plan" and not task.step.when(Build.from_xcom(ti.xcom_pull("plan"))):
            task.on_execute_callback = []
            return run_task(ti=ti, task=task, **options)  # it skips itself, which warms this process
        while True:
            settings.Session().commit()
            settings.engine.dispose()  # an open SQLite database must not cross a fork
            errors, error = os.pipe()
            if not (pid := os.fork()):
                try:
                    _kept = (api := in_process_api_server()).transport  # whose end would wait for its thread
                    del api.transport  # which is not here, so it is made anew
                    run_task(ti=ti, task=task, **options)
                except BaseException as failure:
                    os.write(error, str(failure)[:2000].encode())
                finally:
                    os._exit(0)
            os.close(error)
            os.waitpid(pid, 0)
            with open(errors) as said, create_session(scoped=False) as session:
                row = session.get(TaskInstance, ti.id)
                pipe.send(Ended(ti.task_id, str(row.state), said.read()))
                if (answer := pipe.recv()) == "retry":
                    row.state, row.try_number = "scheduled", row.try_number + 1
            if answer == "abandon":
                raise _Abandoned
            ti.refresh_from_db()
            if answer == "next":
                return

    return run
