"""Telling whoever is on call that a task has failed, a run is late or an experiment is broken."""

import html
import logging
from collections.abc import Mapping
from copy import copy
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from airflow.sdk import BaseHook, Connection, Context
from airflow.sdk.definitions.deadline import DeadlineAlert

from covisit.plugin import RunCreated
from covisit.settings import Notify
from covisit.versions import AsyncCallback, SyncCallback, deadline_reference
from covisit.warehouse import hive

log = logging.getLogger(__name__)


def on_failure(notify: Notify, context: Context) -> None:
    """Airflow's callback for a task that has failed."""
    task = context["ti"]
    error = context.get("exception")
    cause = hive.reason(error) if isinstance(error, BaseException) else error or "it was killed"
    send(notify, "failure", f"{task.dag_id}: {task.task_id} failed in run {task.run_id}: {cause}")


def on_outcomes(notify: Notify, context: Context) -> None:
    """Airflow's callback for the task `outcomes`, which succeeds even if it finds an experiment broken."""
    task = context["ti"]
    for name in task.xcom_pull(task.task_id)["broken_experiments"]:
        advice = f"Its arms do not have their shares of the visitors. See `covisit experiment {name}`."
        send(notify, "experiment", f"{task.dag_id}: the experiment {name} is broken. {advice}")


def deadline(notify: Notify) -> DeadlineAlert | None:
    """The alert for a late run, if one is set. The scheduler keeps its clock, so it fires even if no task starts."""
    if notify.deadline_minutes is None:
        return None
    values = {"notify": vars(notify) | {"emails": list(notify.emails)}}
    in_executor = _executor_runs_callbacks()
    callback = SyncCallback(on_deadline, values) if in_executor else AsyncCallback(on_deadline_in_triggerer, values)
    return DeadlineAlert(deadline_reference(RunCreated()), timedelta(minutes=notify.deadline_minutes), callback)


def _executor_runs_callbacks() -> bool:
    """An executor that does not, such as an older KubernetesExecutor, crashes the scheduler when handed one."""
    from airflow.executors.executor_loader import ExecutorLoader

    try:
        return bool(ExecutorLoader.import_default_executor_cls()[0].supports_callbacks)
    except Exception:  # only the scheduler is sure to have the executor's package, and the database that names teams
        return False


def on_deadline(notify: Mapping[str, Any], context: Mapping[str, Any]) -> None:
    """Airflow's callback for a late run. `notify` has the fields of `Notify`, since Airflow stores it as JSON."""
    run = context["dag_run"]
    if run.get("run_type") == "backfill":
        return  # its runs are all created at once, and then wait their turn
    late = f"has not published and served its lists within {notify['deadline_minutes']:g} minutes"
    send(Notify(**notify), "deadline", f"{run['dag_id']}: run {run['dag_run_id']} {late}.")


async def on_deadline_in_triggerer(notify: Mapping[str, Any], context: Mapping[str, Any]) -> None:
    """As `on_deadline`, for an executor that runs no callbacks."""
    from asgiref.sync import sync_to_async

    await sync_to_async(on_deadline)(notify, context)


def send(notify: Notify, kind: str, message: str) -> None:
    """Log the message, and send it to the webhook and the addresses that are set."""
    log.error(message)
    try:
        if notify.webhook_conn_id:
            _post_to_webhook(notify.webhook_conn_id, {"kind": kind, "text": message})
    finally:  # one channel being down must not silence the other
        if notify.emails:
            _send_email(notify, f"covisit {kind}", message)


def _post_to_webhook(conn_id: str, body: dict[str, str]) -> None:
    """The connection's password, if any, is the secret end of the path, as in Slack's."""
    from airflow.providers.http.hooks.http import HttpHook

    connection = copy(BaseHook.get_connection(conn_id))
    connection.host = _webhook_url(connection)
    connection.port = None

    class Hook(HttpHook):
        @classmethod
        def get_connection(cls, conn_id: str) -> Connection:
            return connection

    secret = connection.password
    Hook(http_conn_id=conn_id).run(secret and secret.strip("/"), json=body, extra_options={"timeout": 30})


def _webhook_url(connection: Connection) -> str:
    """HttpHook alone would send https://HOST in the clear, take a URI's path for its scheme, and put a port last."""
    host = connection.host or ""
    schema = connection.schema or ""
    if schema in ("http", "https"):
        scheme = schema
        path = ""
    else:
        scheme = "https" if connection.conn_type == "https" else "http"
        path = schema
    url = urlsplit(host if "://" in host else f"{scheme}://{host}")
    port = f":{connection.port}" if connection.port and not url.port else ""
    return url._replace(netloc=url.netloc + port, path=url.path or path).geturl()


def _send_email(notify: Notify, subject: str, message: str) -> None:
    from airflow.configuration import conf
    from airflow.providers.smtp.hooks.smtp import SmtpHook

    with SmtpHook(notify.smtp_conn_id) as smtp:
        login = smtp.smtp_user if "@" in (smtp.smtp_user or "") else None
        sender = smtp.from_email or conf.get("email", "from_email", fallback=None) or login
        smtp.send_email_smtp(
            to=list(notify.emails),
            subject=subject,
            html_content=html.escape(message),
            from_email=sender or conf.get("smtp", "smtp_mail_from"),
        )
