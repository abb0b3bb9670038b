"""The API of `covisit up`: one for each scheduled recommender that has a serving store."""

import sys
from collections.abc import Mapping
from pathlib import Path

from covisit.embedded import processes, supervisor
from covisit.embedded.processes import Server
from covisit.settings import Settings
from covisit.settings.home import folder

_PREFIX = "lists-api-"


def name_of(database: str) -> str:
    """The service name of a database's API."""
    return _PREFIX + database


def names() -> list[str]:
    """The service names of the APIs that were started and not stopped."""
    records = folder("run").glob(f"*{_PREFIX}*.json")
    return sorted({record.stem.removeprefix(supervisor.PREFIX) for record in records})


def is_outdated(server: Server, settings: Settings) -> bool:
    """Whether `serving` has changed in the config since the API started. It uses no other setting from there."""
    file = _serving_file(server.name)
    return not file.exists() or file.read_text() != repr(settings.serving)


def start(settings: Settings, config: Path, dag_id: str, env: Mapping[str, str], port: int) -> Server:
    """Start a DAG's API under a supervisor. `env` is Airflow's, so that it finds the connection that `serve` does."""
    name = name_of(settings.database)
    command = [sys.executable, "-m", "covisit", "--airflow", "api", "--config", str(config)]
    if config.is_dir():
        command += ["--name", dag_id.removeprefix("item_similarity_")]
    command.append(f"--port={port}")
    _serving_file(name).write_text(repr(settings.serving))
    server = processes.start(name, command, env, {"api": port}, tethered=False)
    server.wait_until(lambda: processes.is_open(port))
    supervisor.keep(server, env, command)
    return server


def _serving_file(name: str) -> Path:
    """Holds the `serving` settings that an API was started with."""
    return folder("run") / f"{name}.store"
