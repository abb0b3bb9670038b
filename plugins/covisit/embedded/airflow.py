"""The Airflow of `covisit up`: the scheduler, the DAG processor and the UI, on loopback and behind a login."""

import json
import os
import secrets
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

from covisit.embedded import processes, remembered, supervisor
from covisit.embedded.processes import LOOPBACK, Server, ask
from covisit.settings.home import folder, require_usable
from covisit_spark.errors import CovisitError

USER = "admin"
#: Not `airflow standalone`, which opens its log server on every interface.
SERVICES = {"scheduler": ["--skip-serve-logs"], "dag-processor": [], "api-server": ["--host", LOOPBACK]}
COMMAND = [sys.executable, "-m", "airflow"]
_LOCAL_SETTINGS = "import covisit.embedded.sqlite_locks\nfrom covisit.embedded.demo_logs import task_policy\n"


def environment(name: str, config: Path) -> dict[str, str]:
    """The variables of an Airflow in a folder of the home. They win over any that point at the user's own Airflow."""
    require_usable()
    state = folder(name)
    escaped_state = str(state).replace("%", "%25").replace("?", "%3F")
    return {
        "COVISIT_CONFIG": str(config),
        "COVISIT_HOME": str(state.parent),
        "AIRFLOW_HOME": str(state),
        "AIRFLOW_CONFIG": str(state / "airflow.cfg"),
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{escaped_state}/airflow.db?timeout=60",
        # Airflow cannot make these defaults from a home that holds a %.
        "AIRFLOW__CORE__PLUGINS_FOLDER": str(state / "plugins"),
        "AIRFLOW__LOGGING__BASE_LOG_FOLDER": str(state / "logs"),
        "AIRFLOW__LOGGING__DAG_PROCESSOR_CHILD_PROCESS_LOG_DIRECTORY": str(state / "logs" / "dag_processor"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(files("covisit.dags")),
        "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
    }


def prepare(config: Path, connections: dict[str, str], port: int) -> dict[str, str]:
    """Create or upgrade Airflow's database, and return the environment of its services."""
    url = f"http://{LOOPBACK}:{port}"
    defaults = {
        "AIRFLOW__CORE__PARALLELISM": "4",
        "AIRFLOW__DAG_PROCESSOR__PARSING_PROCESSES": "1",
        # The tasks of a scheduler that died would wait five minutes for the next.
        "AIRFLOW__SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL": "10",
    }
    env = {
        **defaults,
        **connections,
        **os.environ,
        **environment("airflow", config),
        remembered.SHOWN: "1",
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__API__BASE_URL": url,
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "false",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USER}:admin",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(_passwords_file()),
        "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_urlsafe(64),
    }
    (folder("airflow/config") / "airflow_local_settings.py").write_text(_LOCAL_SETTINGS)
    log = folder("logs") / "migrate.log"
    with log.open("wb") as output:
        if subprocess.run([*COMMAND, "db", "migrate"], env=env, stdout=output, stderr=output).returncode:
            raise CovisitError(f"Airflow could not set up its database. The log is {log}")
    return env


def start(env: dict[str, str]) -> None:
    """Start the services, and wait until they are healthy. Tasks report to the API server, so it goes first."""
    port = int(env["AIRFLOW__API__PORT"])
    commands = {name: [*COMMAND, name, *options] for name, options in SERVICES.items()}

    def launch(name: str) -> Server:
        return processes.start(name, commands[name], env, {"ui": port}, tethered=False)

    def wait_until_healthy(server: Server) -> None:
        server.wait_until(lambda: server.name in healthy(port))

    api_server = launch("api-server")
    processor = launch("dag-processor")
    wait_until_healthy(api_server)
    scheduler = launch("scheduler")
    wait_until_healthy(scheduler)
    wait_until_healthy(processor)
    for server in (api_server, processor, scheduler):
        supervisor.keep(server, env, commands[server.name])


def password() -> str:
    """The password of the UI's one user."""
    return str(json.loads(_passwords_file().read_text())[USER])


def _passwords_file() -> Path:
    file = folder("airflow") / "passwords.json"
    if not file.exists():
        file.touch(0o600)
        file.write_text(json.dumps({USER: secrets.token_urlsafe(12)}))
    return file


def healthy(port: int) -> set[str]:
    """The names of the services that Airflow's API server reports as healthy."""
    parts = {"api-server": "metadatabase", "scheduler": "scheduler", "dag-processor": "dag_processor"}
    report = ask(port, "/api/v2/monitor/health") or {}
    return {name for name, part in parts.items() if report.get(part, {}).get("status") == "healthy"}
