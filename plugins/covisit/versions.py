"""All that differs between Airflow 3.1 and the newest, beyond what Airflow's own `common.compat` provider covers."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import airflow.sdk

#: The task SDK has the minor version of its Airflow.
_MINOR = int(airflow.sdk.__version__.split(".")[1])

if TYPE_CHECKING or _MINOR >= 2:
    from airflow.sdk.definitions.callback import AsyncCallback, SyncCallback
    from airflow.sdk.definitions.deadline import BaseDeadlineReference
    from airflow.sdk.plugins_manager import AirflowPlugin
else:
    from airflow.plugins_manager import AirflowPlugin
    from airflow.sdk.definitions.deadline import AsyncCallback, SyncCallback

    BaseDeadlineReference = object

__all__ = ["AirflowPlugin", "AsyncCallback", "BaseDeadlineReference", "SyncCallback"]


def timetable(cron: str, timezone: str) -> Any:
    """Imported only here, since every task loads the plugin and so this module."""
    module = import_module("airflow.sdk" if _MINOR >= 2 else "airflow.timetables.interval")
    return module.CronDataIntervalTimetable(cron, timezone)


def deadline_reference(own: BaseDeadlineReference) -> Any:
    """Airflow 3.1 takes no reference from a plugin. Its own does the same there, since clearing a run leaves it be."""
    from airflow.sdk.definitions.deadline import DeadlineReference

    return DeadlineReference.DAGRUN_QUEUED_AT if _MINOR < 2 else own


@cache
def give_callbacks_the_error() -> None:
    """Before Airflow 3.3, `dag.test` leaves a failed task's context without the exception."""
    if _MINOR >= 3:
        return
    runner: Any = import_module("airflow.sdk.execution_time.task_runner")
    finalize = runner.finalize

    def with_error(ti: Any, state: Any, context: Any, log: Any, error: BaseException | None = None) -> None:
        context["exception"] = error
        finalize(ti, state, context, log, error)

    runner.finalize = with_error


@cache
def keep_the_execution_api() -> None:
    """Before Airflow 3.3, `dag.test` may build its API anew for each task, which takes seconds."""
    supervisor: Any = import_module("airflow.sdk.execution_time.supervisor")
    if not hasattr(supervisor.in_process_api_server, "cache_clear"):
        supervisor.in_process_api_server = cache(supervisor.in_process_api_server)
