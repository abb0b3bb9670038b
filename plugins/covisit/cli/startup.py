"""The work of `covisit up`: starting each service that is not running as it should be."""

import os
from pathlib import Path

from covisit import config
from covisit.cli.console import progress
from covisit.embedded import airflow, api, processes, remembered, scheduled_config, session, supervisor, warehouse
from covisit.embedded.processes import Server
from covisit.settings import Settings
from covisit_spark.errors import CovisitError

#: Settings by DAG id.
Dags = dict[str, Settings]
_USUAL_UI_PORT = 8080
_USUAL_API_PORT = 8000


def start_everything(
    given: Path | None, name: str | None, ui_port: int | None, api_port: int | None
) -> tuple[Dags, Server | None]:
    """Start the warehouse, Airflow and the APIs. Returns the scheduled DAGs, and the warehouse if one is running."""
    with session.turn():
        path = scheduled_config.choose(given, name)
        dags = config.load_all(path)
        embedded = _using_embedded_warehouse(dags)
        server = _start_warehouse(is_needed=bool(embedded))
        is_current = _airflow_is_current(path, needs_password=bool(embedded))
        if not is_current:
            supervisor.stop_services(*api.names())  # they may have read another config
        if not is_current or not _ui_is_on(ui_port):
            _restart_airflow(path, embedded, server, ui_port)
        _start_apis(path, dags, api_port)
        if server:
            _supervise_warehouse(server)
    return dags, server


def start_warehouse_only(given: Path | None) -> tuple[Dags, Server | None]:
    """Start the warehouse if the given config, or else the last run's, needs it. Returns as `start_everything` does."""
    with session.turn():
        path = given or remembered.last_file()
        dags = config.load_all(path) if given or path.exists() else {"": config.load()}
        is_needed = bool(_using_embedded_warehouse(dags))
        if is_needed and _airflow_is_running() and not scheduled_config.airflow_has_password():
            raise CovisitError(
                "The Airflow that is running lacks the warehouse's password. Leave out --warehouse-only."
            )
        server = _start_warehouse(is_needed)
        if server:
            _supervise_warehouse(server)
    return dags, server


def _using_embedded_warehouse(dags: Dags) -> list[Settings]:
    return [settings for settings in dags.values() if not session.has_connections(settings)]


def _start_warehouse(is_needed: bool) -> Server | None:
    """Returns the one that is running. If that asks for no password, another takes its place and its ports."""
    server = processes.find(warehouse.NAME)
    if server and warehouse.lacks_password(server):
        if server.tethered:
            progress.print(f"Warning: {session.NO_PASSWORD}")
            return server
        progress.print("Restarting the warehouse, so that it asks for a password")
        return _restart_warehouse(server.ports)
    if is_needed and not server:
        progress.print("Starting the warehouse")
        # A running Airflow has the earlier ports in its connections.
        return _restart_warehouse(supervisor.ports(warehouse.NAME) if _airflow_is_running() else None)
    return server


def _restart_warehouse(ports: dict[str, int] | None) -> Server:
    supervisor.stop_services(warehouse.NAME)
    return warehouse.start(tethered=False, ports=ports)


def _supervise_warehouse(server: Server) -> None:
    warehouse.wait(server)
    if not server.tethered:  # a tethered one belongs to another command
        supervisor.keep(server, os.environ)


def _airflow_is_running() -> bool:
    return supervisor.is_running_or_restarting("api-server")


def _airflow_is_current(path: Path, needs_password: bool) -> bool:
    """Whether all of Airflow is up, with this config and the warehouse's password."""
    if not all(map(_is_up, airflow.SERVICES)) or scheduled_config.last_path() != path:
        return False
    return not needs_password or scheduled_config.airflow_has_password()


def _ui_is_on(port: int | None) -> bool:
    """Any port will do if none is given."""
    ui = processes.find("api-server")
    return ui is not None and port in (None, ui.ports["ui"])


def _restart_airflow(path: Path, embedded: list[Settings], server: Server | None, ui_port: int | None) -> None:
    """`embedded` are the settings that use the embedded warehouse, which is `server`."""
    connections: dict[str, str] = {}
    for settings in embedded:
        assert server
        connections |= warehouse.connections(server.ports, settings.hive.conn_id, settings.spark.conn_id)
    progress.print("Starting Airflow")
    supervisor.stop_services(*airflow.SERVICES)
    env = airflow.prepare(path, connections, _choose_port(ui_port, _USUAL_UI_PORT, "--port"))
    scheduled_config.record(path, has_password=bool(embedded))
    if server:
        warehouse.wait(server)
    airflow.start(env)


def _start_apis(path: Path, dags: Dags, port: int | None) -> None:
    """Start an API for each DAG that has a serving store. The first gets the given port."""
    for dag_id, settings in dags.items():
        if settings.serving.store == "none":
            continue
        if not _api_is_current(settings, port):
            _restart_api(path, dag_id, settings, port)
        port = None


def _api_is_current(settings: Settings, port: int | None) -> bool:
    name = api.name_of(settings.database)
    server = processes.find(name)
    if not server or not supervisor.is_supervised(name):
        return False
    return port in (None, 0, server.ports["api"]) and not api.is_outdated(server, settings)


def _restart_api(path: Path, dag_id: str, settings: Settings, port: int | None) -> None:
    """Without a port, it keeps its last if that is free. A failure only warns, so that the daily builds go on."""
    progress.print("Starting the API")
    name = api.name_of(settings.database)
    last_port = (processes.last_ports(name) or {}).get("api")
    supervisor.stop_services(name)
    if not port and last_port and not processes.is_open(last_port):
        port = last_port
    port = _choose_port(port, _USUAL_API_PORT, "--api-port")
    try:
        api.start(settings, path, dag_id, os.environ | airflow.environment("airflow", path), port)
    except CovisitError as error:
        progress.print(f"Warning: {error}")


def _is_up(name: str) -> bool:
    """Whether a service is running, and would be restarted if it died."""
    return bool(processes.find(name)) and supervisor.is_supervised(name)


def _choose_port(given: int | None, usual: int, flag: str) -> int:
    """The given port, or else the usual one, or if that is taken any free one."""
    if given:
        if processes.is_open(given):
            raise CovisitError(f"Port {given} is in use. Choose another with {flag}.")
        return given
    return processes.free_ports(flag)[flag] if processes.is_open(usual) else usual
