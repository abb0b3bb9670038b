"""Starting and stopping the daily service on this machine."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from covisit import config
from covisit.cli import configs, options
from covisit.cli.console import progress, results
from covisit.settings.home import folder, home, locked
from covisit_spark.errors import CovisitError

_USUAL_PORT = 8080


def up(
    config_file: options.Config = None,
    port: Annotated[int | None, typer.Option(help="The UI's port. By default 8080, or any free one.")] = None,
    warehouse_only: Annotated[
        bool, typer.Option("--warehouse-only", help="Start no Airflow. Commands then skip the JVM's start.")
    ] = False,
) -> None:
    """Start the warehouse, the scheduler and the Airflow UI, on loopback. Again, it restarts what has died."""
    from covisit.embedded import airflow, processes, session, warehouse

    path = (configs.config_path(config_file) or configs.last_config()).resolve()
    if path == configs.last_config() and not path.exists() and not warehouse_only:
        raise CovisitError("Give --config, or use `covisit run` first. `covisit init DIR` writes a config.")
    served = list(config.load_all(path).values()) if path.exists() or not warehouse_only else [config.load()]
    with locked("command"):
        server = processes.find(warehouse.NAME)
        connections: dict[str, str] = {}
        embedded = [settings for settings in served if not session.has_connections(settings)]
        ui = processes.find("api-server")
        if embedded and not server:
            progress.print("Starting the warehouse")
            # A running Airflow has the earlier ports in its connections.
            server = warehouse.start(tethered=False, ports=processes.last_ports(warehouse.NAME) if ui else None)
        for settings in embedded:
            assert server
            connections |= warehouse.connections(server.ports, settings.hive.conn_id, settings.spark.conn_id)

        running = all(map(processes.find, airflow.SERVICES)) and _served().read_text() == str(path)
        if not warehouse_only and not (running and ui and port in (None, ui.ports["ui"])):
            progress.print("Starting Airflow")
            _stop(*airflow.SERVICES)
            env = airflow.prepare(path, connections, _choose_port(port))
            _served().write_text(str(path))
            if server:
                warehouse.wait(server)
            airflow.start(env)
        if server:
            warehouse.wait(server)
    if path.is_file() and path != configs.last_config():
        config.save(served[0], configs.last_config())
    if server:
        results.print(f"HiveServer2    jdbc:hive2://{processes.LOOPBACK}:{server.ports['hive']}")
        results.print(f"Spark Connect  sc://{processes.LOOPBACK}:{server.ports['spark']}")
    if ui := processes.find("api-server"):
        results.print(f"Airflow        http://{processes.LOOPBACK}:{ui.ports['ui']}")
        results.print(f"Login          {airflow.USER} / {airflow.password()}")


def down() -> None:
    """Stop everything that `covisit up` started. The lists stay."""
    from covisit.embedded import airflow, warehouse

    stopped = _stop(*airflow.SERVICES, warehouse.NAME)
    results.print(f"Stopped the {', '.join(stopped)}." if stopped else f"Nothing is running in {home()}.")


def _stop(*names: str) -> list[str]:
    from covisit.embedded import processes

    servers = [server for server in map(processes.find, names) if server]
    for server in servers:
        server.stop()
    return [server.name for server in servers]


def _choose_port(port: int | None) -> int:
    from covisit.embedded import processes

    if port and processes.is_open(port):
        raise CovisitError(f"Port {port} is in use. Choose another with --port.")
    return port or (processes.free_ports("ui")["ui"] if processes.is_open(_USUAL_PORT) else _USUAL_PORT)


def airflow(context: typer.Context) -> None:
    """Run an Airflow command, such as `backfill create`, against the Airflow of `covisit up`."""
    from covisit.embedded import airflow, processes

    if not processes.find("scheduler"):
        raise CovisitError("Airflow is not running. Start it with `covisit up`.")
    env = os.environ | airflow.environment("airflow", Path(_served().read_text()))
    os.execve(sys.executable, [*airflow.COMMAND, *context.args], env)


def _served() -> Path:
    """Holds the path of the config that the running Airflow was given."""
    return folder("run") / "served-config"
