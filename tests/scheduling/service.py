"""`covisit up` with a real scheduler, driven through Airflow's REST API as a user's tools would."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import httpx
import pandas as pd
import psutil
import pytest
import yaml

import covisit as library
from covisit import config
from covisit.embedded import warehouse
from scheduling.webhook import Webhook
from support.harness import covisit, until
from support.synthetic import day, visits

METHOD = {"top_n": 4, "neighbours": 8, "svd": {"rank": 4}}
DAG = "/api/v2/dags/item_similarity"


class Service:
    def __init__(self, folder, connections):
        self.folder, self.home, self.file = folder, folder / "home", folder / "covisit.yaml"
        self.webhook, self.days = Webhook(), []
        self.env = connections | {
            "AIRFLOW_CONN_ALERTS": self.webhook.connection,
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "120",
            # The daily schedule must not add a run of its own, and Airflow queues backfills of a DAG that has one.
            "AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE": "false",
        }
        self.values = METHOD | {
            "sources": [{"name": "app", "path": "logs", "partition": {"column": "dt", "format": "%Y-%m-%d"}}],
            "window_days": 3,
            "timezone": "Asia/Shanghai",
            "check": {"max_churn": 1},
            "tasks": {"retries": 30, "retry_seconds": 1, "wait_minutes": 0.05, "poll_seconds": 1},
            "notify": {"webhook_conn_id": "alerts", "deadline_minutes": 0.75},
            "serving": {"path": str(self.home / "serving" / "lists.sqlite")},
        }
        self.use_store("sqlite")

    def use_store(self, name):
        self.values["serving"]["store"] = name
        self.file.with_suffix(".new").write_text(yaml.safe_dump(self.values))
        self.file.with_suffix(".new").replace(self.file)
        self.settings = config.load(self.file)

    def log(self, number):
        folder = self.folder / "logs" / f"dt={day(number)}"
        folder.mkdir(parents=True)
        pd.DataFrame(visits(number), columns=["user", "item"]).to_csv(folder / "part.csv", index=False)
        self.days.append(number)

    def undisturbed(self, number):
        """A day's two lists, as (owner, rank, item) rows."""
        pairs = [pair for n in self.days if number - 3 < n <= number for pair in visits(n)]
        model = library.fit(pd.DataFrame(pairs, columns=["user", "item"]), **METHOD)
        frames = {"similar_items": model.similar_items(), "user_recommendations": model.user_recommendations()}
        return {name: sorted(frame.iloc[:, :3].itertuples(index=False, name=None)) for name, frame in frames.items()}

    def command(self, *arguments, check=True):
        return covisit(*arguments, home=self.home, check=check, **self.env)

    def processes(self):
        """The command lines of all that work in the home."""
        found = (process.info for process in psutil.process_iter(["cmdline", "cwd"]))
        return [each["cmdline"] for each in found if Path(each["cwd"] or "/").is_relative_to(self.home)]

    def up(self):
        printed = self.command("up", "--config", self.file).stdout
        self.url = re.search(r"Airflow +(\S+)", printed)[1]
        self.api_port = int(re.search(r"API +http://\S+:(\d+)", printed)[1])
        self.login = dict(
            zip(("username", "password"), re.search(r"Login +(\S+) / (\S+)", printed).groups(), strict=True)
        )
        token = httpx.post(f"{self.url}/auth/token", json=self.login, timeout=60).json()["access_token"]
        self.client = httpx.Client(base_url=self.url, headers={"Authorization": f"Bearer {token}"}, timeout=120)
        until(lambda: self.client.get(DAG).status_code == 200, "the DAG to be parsed")

    def server(self, name):
        return json.loads((self.home / "run" / f"{name}.json").read_text())

    def connections(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("COVISIT_HOME", str(self.home))  # whose password they get
            return warehouse.connections(self.server("warehouse")["ports"])

    def post(self, path, **body):
        response = self.client.post(path, json=body)
        assert response.is_success, response.text
        return response.json()

    def trigger(self, **conf):
        return self.post(f"{DAG}/dagRuns", logical_date=None, conf=conf)["dag_run_id"]

    def select(self, query, *values):
        """From Airflow's database, which unlike its API can be polled many times a second."""
        with closing(sqlite3.connect(self.home / "airflow" / "airflow.db", timeout=60)) as database:
            return database.execute(query, values).fetchall()

    def tasks(self, run_id):
        rows = self.select("SELECT task_id, state, try_number, pid FROM task_instance WHERE run_id = ?", run_id)
        return {task_id: {"state": state, "tries": tries, "pid": pid} for task_id, state, tries, pid in rows}

    def finished(self, run_id):
        def state():
            return self.select("SELECT state FROM dag_run WHERE run_id = ? AND state IN ('success', 'failed')", run_id)

        return until(state, f"{run_id} to end", seconds=1200)[0][0]

    def task_log(self, run_id, task_id, attempt=1):
        file = self.home / "airflow/logs/dag_id=item_similarity" / f"run_id={run_id}" / f"task_id={task_id}"
        file /= f"attempt={attempt}.log"
        return file.read_text() if file.exists() else ""
