"""Telling whoever is on call that a task has failed, or that a run is late."""

import html
import logging
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from airflow.sdk import BaseHook, Context
from airflow.sdk.definitions.callback import SyncCallback
from airflow.sdk.definitions.deadline import DeadlineAlert

from covisit.plugin import RunCreated
from covisit.settings import Notify
from covisit.warehouse import hive

log = logging.getLogger(__name__)


def on_failure(notify: Notify, context: Context) -> None:
    task, error = context["ti"], context.get("exception")
    cause = hive.reason(error) if isinstance(error, BaseException) else error or "it was killed"
    send(notify, "failure", f"{task.dag_id}: {task.task_id} failed in run {task.run_id}: {cause}")


def deadline(notify: Notify) -> DeadlineAlert | None:
    """The scheduler keeps this clock, so it fires even when no task of the run ever starts."""
    if notify.deadline_minutes is None:
        return None
    callback = SyncCallback(on_deadline, {"notify": vars(notify) | {"emails": list(notify.emails)}})
    return DeadlineAlert(RunCreated(), timedelta(minutes=notify.deadline_minutes), callback)


def on_deadline(notify: Mapping[str, Any], context: Mapping[str, Any]) -> None:
    run = context["dag_run"]
    late = f"has not published and served its lists within {notify['deadline_minutes']:g} minutes"
    send(Notify(**notify), "deadline", f"{run['dag_id']}: run {run['dag_run_id']} {late}.")


def send(notify: Notify, kind: str, message: str) -> None:
    log.error(message)
    try:
        if notify.webhook_conn_id:
            _post(notify.webhook_conn_id, {"kind": kind, "text": message})
    finally:  # one channel being down must not silence the other
        if notify.emails:
            _mail(notify, f"covisit {kind}", message)


def _post(conn_id: str, body: dict[str, str]) -> None:
    """The connection's host is the URL. Its password, if any, is the secret end of the path, as in Slack's."""
    from airflow.providers.http.hooks.http import HttpHook

    secret = BaseHook.get_connection(conn_id).password
    HttpHook(http_conn_id=conn_id).run(secret and secret.strip("/"), json=body, extra_options={"timeout": 30})


def _mail(notify: Notify, subject: str, message: str) -> None:
    from airflow.providers.smtp.hooks.smtp import SmtpHook

    with SmtpHook(notify.smtp_conn_id) as smtp:
        smtp.send_email_smtp(to=list(notify.emails), subject=subject, html_content=html.escape(message))
