"""Alerts by mail, to a real SMTP server. The scheduler's suite covers the webhook, and when alerts are sent."""

import email
import json

import pytest
import requests
from aiosmtpd.controller import Controller

from covisit import alerts
from covisit.embedded.processes import LOOPBACK, free_ports
from covisit.settings import Notify


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(envelope)
        return "250 OK"


def test_the_mail_goes_out_as_text_although_the_webhook_is_down(monkeypatch):
    ports, mailbox = free_ports("smtp", "closed"), Mailbox()
    extra = {"disable_ssl": True, "disable_tls": True, "from_email": "covisit@example.com"}
    smtp = {"conn_type": "smtp", "host": LOOPBACK, "port": ports["smtp"], "extra": extra}
    webhook = {"conn_type": "generic", "host": f"http://{LOOPBACK}:{ports['closed']}"}
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", json.dumps(smtp))
    monkeypatch.setenv("AIRFLOW_CONN_ALERTS", json.dumps(webhook))
    server = Controller(mailbox, hostname=LOOPBACK, port=ports["smtp"])
    server.start()
    try:
        with pytest.raises(requests.ConnectionError):
            alerts.send(Notify(emails=("on-call@example.com",), webhook_conn_id="alerts"), "failure", "no <b>茶壶")
    finally:
        server.stop()
    (envelope,) = mailbox
    message = email.message_from_bytes(envelope.content)
    assert (envelope.rcpt_tos, message["Subject"]) == (["on-call@example.com"], "covisit failure")
    assert message.get_payload(0).get_payload(decode=True).decode() == "no &lt;b&gt;茶壶"
