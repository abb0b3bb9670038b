"""The kinds of task. Each reads the build from XCom, and is skipped where the build does not need it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from graphlib import TopologicalSorter
from importlib import import_module
from types import ModuleType
from typing import Any, cast

from airflow.providers.apache.spark.operators.spark_pyspark import PySparkOperator
from airflow.providers.common.compat.sdk import (
    AirflowFailException,
    AirflowSensorTimeout,
    AirflowSkipException,
    DownstreamTasksSkipped,
)
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import BaseOperator, BaseSensorOperator, Context
from airflow.sdk.log import mask_secret

from covisit.scheduling.conditions import When, counting, listing, waiting
from covisit.scheduling.params import with_params
from covisit.settings import Settings
from covisit.settings.secrets import secrets_in
from covisit.warehouse import hive, records
from covisit.warehouse import spark as sessions
from covisit.warehouse.build import Build
from covisit_spark.errors import CovisitError

log = logging.getLogger(__name__)
#: The tasks that write a table with a `user_id`, but for `publish`, which an erasure waits for.
WRITE_USERS = ("events", "basic", "index", "log", "fu", "user_top_n", "lists.buy_again")


def _file(name: str) -> ModuleType:
    """A step's code, which is imported only when it runs: Airflow parses the DAG far more often."""
    return import_module(f"covisit.steps.{name}")


def build_of(context: Context) -> Build:
    """XCom has no conf, which comes from the DAG's own settings."""
    build, plan = Build.from_xcom(context["ti"].xcom_pull("plan")), context["dag"].get_task("plan")
    return replace(build, settings=build.settings.with_conf_of(_masked(cast(Plan, plan).settings)))


def _masked(settings: Settings) -> Settings:
    """Airflow then keeps the conf's secrets out of the task's log, even where an error quotes one."""
    for secret in (*secrets_in(settings.hive.conf).values(), *secrets_in(settings.spark.conf).values()):
        mask_secret(secret)
    return settings


@contextmanager
def _step(context: Context, when: When) -> Iterator[Build]:
    build = build_of(context)
    if not when(build):
        raise AirflowSkipException(f"This {build.mode} does not need the step.")
    with no_retry_of_user_errors():
        try:
            yield build
        except Exception:
            with suppress(Exception):  # the step's own error says more, and the next build erases too
                _keep_erased(context, build)
            raise
        _keep_erased(context, build)


def _keep_erased(context: Context, build: Build) -> None:
    if context["ti"].task_id in WRITE_USERS:
        _file("erasure.tables").after_step(build)


def unneeded_after(task: Any, build: Build) -> list[str]:
    """The tasks that would only skip themselves, and that have nothing else to wait for once this one has ended.

    One that stands between two needed tasks is left to skip itself. Skipped early, it would let the second start
    before the first has ended, or after it has failed.
    """
    ended = {task.task_id, *task.get_flat_relative_ids(upstream=True)}
    later = {each.task_id: each.upstream_task_ids for each in task.get_flat_relatives(upstream=False)}
    unneeded = []
    for task_id in TopologicalSorter(later).static_order():
        if task_id in later and later[task_id] <= ended and not task.dag.get_task(task_id).when(build):
            ended.add(task_id)
            unneeded.append(task_id)
    return unneeded


def _finish(task: BaseOperator, build: Build, context: Context, result: Any) -> Any:
    """End a task with this XCom, and skip at once what the build does not need, so that none of it takes a worker."""
    unneeded = unneeded_after(task, build)
    if not unneeded:
        return result
    if result is not None:
        context["ti"].xcom_push("return_value", result)
    log.info("This %s does not need %s.", build.mode, ", ".join(unneeded))
    raise DownstreamTasksSkipped(tasks=unneeded)


@contextmanager
def no_retry_of_user_errors() -> Iterator[None]:
    try:
        yield
    except CovisitError as error:
        log.error("%s", error)  # on a line of its own: Airflow puts any exception in a traceback
        raise AirflowFailException(str(error)) from None


class HiveStep(SQLExecuteQueryOperator):
    """Runs the HiveQL file of the task's name. With `answers`, the Python file of that name makes XCom of its rows."""

    template_ext = ()
    ui_color = "#fdf0c2"

    def __init__(
        self, *, task_id: str, settings: Settings, when: When = counting, answers: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(task_id=task_id, sql=f"{task_id}.sql", conn_id=settings.hive.conn_id, **kwargs)
        self.when, self.answers, self.handler = when, answers, hive.fetch  # type: ignore[assignment]
        self.settings = settings

    def get_db_hook(self) -> Any:
        return hive.hook(self.settings)

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        # Rendered once, so that braces in a user's ids or query are never read as a template.
        build = build_of(context)
        if self.when(build):
            self.settings = build.settings
            self.sql = hive.render(f"{self.task_id}.sql", build.settings, build=build, ti=context["ti"])

    def execute(self, context: Context) -> Any:
        with _step(context, self.when) as build:
            rows = super().execute(context)[-1]  # type: ignore[no-untyped-call]
            return records.dump(_file(self.task_id).run(build, rows)) if self.answers else None


class SparkStep(PySparkOperator):
    """Runs the Spark script of the task's name, in a session from the Spark provider. `through` hands it its inputs.

    On Spark Connect, the first tries of a build's steps share a session, because a new one must start its own Python
    workers, which takes longer than most steps. `check` closes it.
    """

    ui_color = "#fbd5bd"

    def __init__(
        self,
        *,
        task_id: str,
        settings: Settings,
        through: str = "scripts",
        when: When = counting,
        **kwargs: Any,
    ) -> None:
        super().__init__(task_id=task_id, python_callable=lambda spark: None, conn_id=settings.spark.conn_id, **kwargs)
        self.through, self.when = through, when

    def execute(self, context: Context) -> Any:
        from pyspark.errors import PySparkException
        from pyspark.sql import SparkSession

        from covisit_spark.runtime.versions import condition

        def attempt(shared: bool) -> Any:
            self.config_kwargs = sessions.conf(build.settings, build.build_id if shared else None)
            run = _file(self.through).run
            self.python_callable = sessions.script(lambda spark: run(spark, build, context), shared)
            self.op_kwargs = {}
            return records.dump(super(SparkStep, self).execute(context))

        with _step(context, self.when) as build:
            if context["ti"].try_number == 1:
                try:
                    return attempt(shared=True)
                except PySparkException as error:
                    if not condition(error).startswith("INVALID_HANDLE"):
                        raise
                    self.log.info("The build's session was closed, so this step opens its own.")
                    if stale := SparkSession.getActiveSession():
                        stale.stop()
            return attempt(shared=False)


class PythonStep(BaseOperator):
    """Runs the Python file of the task's name: steps that must decide between one HiveQL statement and the next."""

    ui_color = "#d3e5f5"

    def __init__(self, *, when: When = listing, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.when = when

    def execute(self, context: Context) -> Any:
        with _step(context, self.when) as build:
            result = _file("forget" if build.mode == "forget" else self.task_id).run(build, context)
        return _finish(self, build, context, records.dump(result))


class Plan(BaseOperator):
    """Decides the build that the other tasks read."""

    ui_color = PythonStep.ui_color

    def __init__(self, *, settings: Settings, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.settings = settings

    def execute(self, context: Context) -> Any:
        with no_retry_of_user_errors():
            run, own = context["dag_run"], _masked(self.settings)
            settings = with_params(own, context["params"], run.conf or {}, run.run_type == "backfill")
            build = _file("plan").run(settings, context)
        return _finish(self, build, context, build.to_xcom())


class Wait(BaseSensorOperator):
    """Waits for each source's partition of the day, without holding a worker between looks."""

    ui_color = PythonStep.ui_color

    def __init__(self, *, settings: Settings, **kwargs: Any) -> None:
        timeout, pause = settings.tasks.wait_minutes * 60, settings.tasks.poll_seconds
        super().__init__(mode="reschedule", timeout=timeout, poke_interval=pause, **kwargs)
        self.when: When = waiting
        self.late = ""

    def poke(self, context: Context) -> bool:
        with _step(context, self.when) as build:
            self.late = _file("wait").late_sources(build)
        if self.late:
            self.log.info(self.late)
        return not self.late

    def execute(self, context: Context) -> Any:
        try:
            return super().execute(context)
        except AirflowSensorTimeout:
            raise AirflowFailException(self.late) from None
