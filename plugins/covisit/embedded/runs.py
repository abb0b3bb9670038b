"""The last runs in this home, read straight from Airflow's two databases, since importing Airflow takes seconds."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime

from filelock import FileLock, Timeout

from covisit.settings.home import folder, home

_LAST = """
    SELECT id, dag_id, run_id, state, MAX(start_date) FROM dag_run WHERE start_date IS NOT NULL GROUP BY dag_id"""
_TASKS = "SELECT task_id, state FROM task_instance WHERE dag_id = ? AND run_id = ? ORDER BY task_id"
_PLAN = "SELECT value FROM xcom WHERE dag_run_id = ? AND task_id = 'plan' AND key = 'return_value'"
_BUSY_STATES = ("running", "up_for_retry", "up_for_reschedule")


@dataclass(frozen=True)
class Run:
    #: The scheduler's DAG, or None for a command.
    dag_id: str | None
    started: datetime
    #: Such as "build of 2024-03-01 in covisit". Empty until `plan` has run.
    work: str
    outcome: str


def last_runs() -> list[Run]:
    """The last run of each of the scheduler's DAGs, and the last that a command made, newest first."""
    runs = _read_runs("airflow", by_command=False) + _read_runs("airflow-run", by_command=True)
    return sorted(runs, key=lambda run: run.started, reverse=True)


def _read_runs(airflow_folder: str, by_command: bool) -> list[Run]:
    file = home() / airflow_folder / "airflow.db"
    if not file.exists():
        return []
    runs = []
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=rw", uri=True, timeout=5)) as db:
        has_tables = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'xcom'").fetchone()
        if not has_tables:
            return []
        for row_id, dag_id, run_id, state, start in db.execute(_LAST).fetchall():
            task_states = db.execute(_TASKS, (dag_id, run_id)).fetchall()
            outcome = _describe_outcome(state, task_states, by_command)
            started = datetime.fromisoformat(start).replace(tzinfo=UTC)
            runs.append(Run(None if by_command else dag_id, started, _describe_work(db, row_id), outcome))
    return runs


def _describe_outcome(state: str, task_states: list[tuple[str, str]], by_command: bool) -> str:
    """Such as "success" or "failed at publish"."""
    failed = [task for task, task_state in task_states if task_state == "failed"]
    busy = [task for task, task_state in task_states if task_state in _BUSY_STATES]
    if state == "running" and by_command and not _command_is_running():
        state = "failed" if failed else "stopped"  # a command leaves its run at the first failure
    tasks = failed if state == "failed" else busy
    return f"{state} at {', '.join(tasks)}" if tasks else state


def _describe_work(db: sqlite3.Connection, row_id: int) -> str:
    rows = db.execute(_PLAN, (row_id,)).fetchall()
    if not rows:
        return ""
    (plan,) = rows[-1]
    while isinstance(plan, str):  # XCom may be JSON within JSON
        plan = json.loads(plan)
    day = f" of {plan['ds']}" if plan["mode"] in ("build", "refresh") else ""
    return f"{plan['mode']}{day} in {plan['settings'].get('database', 'covisit')}"


def _command_is_running() -> bool:
    try:
        with FileLock(folder("locks") / "command", blocking=False):
            return False
    except Timeout:
        return True
