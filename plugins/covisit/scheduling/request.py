"""What an Airflow run asks for, in the steps' own terms."""

from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from airflow.providers.common.compat.sdk import conf
from airflow.sdk import Context

from covisit.settings import Settings
from covisit.steps.context import RunRequest


def request_of(context: Context, settings: Settings) -> RunRequest:
    params = context["params"]
    run = context["dag_run"]
    return RunRequest(
        run_id=f"{run.dag_id}/{run.run_id}",
        mode=params["mode"],
        day=params["day"],
        scheduled_day=run_day(run, ZoneInfo(settings.timezone)),
        is_backfill=run.run_type == "backfill",
        reload=params["reload"],
        users=tuple(params["users"] or ()),
        task_logs=Path(conf.get("logging", "base_log_folder"), f"dag_id={run.dag_id}"),
    )


def run_day(dag_run: Any, zone: ZoneInfo) -> date:
    """A scheduled run builds the day that has just ended. Any other builds its logical date, once that is over."""

    def last_day_ended_by(time: datetime) -> date:
        return time.astimezone(zone).date() - timedelta(1)

    if dag_run.run_type in ("scheduled", "backfill") and dag_run.data_interval_end:
        return last_day_ended_by(dag_run.data_interval_end)
    if dag_run.logical_date:
        logical_day: date = dag_run.logical_date.astimezone(zone).date()
        return min(logical_day, last_day_ended_by(datetime.now(zone)))
    return last_day_ended_by(dag_run.run_after)
