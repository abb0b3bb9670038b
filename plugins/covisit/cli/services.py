"""Starting and stopping the daily service on this machine."""

import hashlib
import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from covisit import config
from covisit.cli import backfill_dates, configs, options
from covisit.cli.console import progress, results
from covisit.embedded import remembered
from covisit.settings import Settings
from covisit.settings.home import folder, home
from covisit_spark.errors import CovisitError

if TYPE_CHECKING:
    from covisit.embedded.processes import Server

_USUAL_PORTS = {"--port": 8080, "--api-port": 8000}


def up(
    config_file: options.Config = None,
    name: Annotated[str | None, typer.Option(help="Schedule the settings of this database's last run.")] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The UI's port. By default 8080, or any free one.")
    ] = None,
    warehouse_only: Annotated[
        bool, typer.Option("--warehouse-only", help="Start no Airflow. Commands then skip the JVM's start.")
    ] = False,
    api_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The API's port. By default 8000, or any free one.")
    ] = None,
) -> None:
    """Start the warehouse, the scheduler, the Airflow UI and the API, on loopback, and restart any that dies.

    With no --config or --name, it schedules what it did before, or the first time, the last run.
    """
    from covisit.embedded import airflow, api, keeper, processes, session, warehouse

    if warehouse_only and (name or port):
        progress.print("Warning: --name and --port are for Airflow, which --warehouse-only does not start.")
    if warehouse_only and api_port:
        progress.print("Warning: --api-port is for the API, which --warehouse-only does not start.")
    given = configs.config_path(config_file)
    if given and name:
        raise CovisitError(f"`up` schedules all of {given}, so it takes no --name with it.")
    with session.turn():
        if warehouse_only:
            path = given or remembered.last_file()
            served = config.load_all(path) if given or path.exists() else {"": config.load()}
        else:
            path = _choose_schedule(given, name)
            served = config.load_all(path)
        embedded = [settings for settings in served.values() if not session.has_connections(settings)]
        if warehouse_only:
            _require_airflow_has_password(embedded)
        server = _start_warehouse(is_needed=bool(embedded))
        connections: dict[str, str] = {}
        for settings in embedded:
            assert server
            connections |= warehouse.connections(server.ports, settings.hive.conn_id, settings.spark.conn_id)

        ui = processes.find("api-server")
        running = all(map(_is_up, airflow.SERVICES)) and _served_path() == path
        running = running and (not embedded or _airflow_has_password())
        if not warehouse_only and not running:
            _stop(*api.names())  # they may have read another config
        if not warehouse_only and not (running and ui and port in (None, ui.ports["ui"])):
            progress.print("Starting Airflow")
            _stop(*airflow.SERVICES)
            env = airflow.prepare(path, connections, _choose_port(port, "--port"))
            _served().write_text(str(path))
            _served_password().write_text(_password_digest() if embedded else "")
            if server:
                warehouse.wait(server)
            airflow.start(env)
        if not warehouse_only:
            _start_apis(path, served, api_port)
        if server:
            warehouse.wait(server)
            if not server.tethered:
                keeper.keep(server, os.environ)
    for dag_id, settings in served.items():
        if given:
            remembered.remember(settings, as_last=given.is_file())
        if not warehouse_only:
            when = f"at '{settings.schedule}', {settings.timezone}" if settings.schedule else "when triggered"
            results.print(f"DAG            {dag_id} builds {settings.database} {when}")
    for dag_id, settings in ({} if warehouse_only else remembered.beside(served)).items():
        how = f"covisit up --name {remembered.name_of(settings.database)}"
        results.print(f"DAG            {dag_id} builds {settings.database} when triggered; `{how}` schedules it")
    if server:
        show_how_to_connect(server)
    for settings in served.values():
        if found := processes.find(api.name_of(settings.database)):
            results.print(f"API            http://{processes.LOOPBACK}:{found.ports['api']} serves {settings.database}")
    if ui := processes.find("api-server"):
        results.print(f"Airflow        http://{processes.LOOPBACK}:{ui.ports['ui']}")
        results.print(f"Login          {airflow.USER} / {airflow.password()}")


def _start_warehouse(is_needed: bool) -> "Server | None":
    """The one that is running, unless it asks for no password: then another takes its place and its ports."""
    from covisit.embedded import keeper, processes, session, warehouse

    server = processes.find(warehouse.NAME)
    if server and warehouse.lacks_password(server):
        if server.tethered:
            progress.print(f"Warning: {session.NO_PASSWORD}")
            return server
        progress.print("Restarting the warehouse, so that it asks for a password")
        ports: dict[str, int] | None = server.ports
    elif is_needed and not server:
        progress.print("Starting the warehouse")
        # A running Airflow has the earlier ports in its connections.
        ports = keeper.ports(warehouse.NAME) if _airflow_is_running() else None
    else:
        return server
    _stop(warehouse.NAME)
    return warehouse.start(tethered=False, ports=ports)


def _require_airflow_has_password(embedded: list[Settings]) -> None:
    if embedded and _airflow_is_running() and not _airflow_has_password():
        raise CovisitError("The Airflow that is running lacks the warehouse's password. Leave out --warehouse-only.")


def _airflow_is_running() -> bool:
    from covisit.embedded import keeper, processes

    return bool(processes.find("api-server")) or keeper.is_kept("api-server")


def _airflow_has_password() -> bool:
    return _served_password().exists() and _served_password().read_text() == _password_digest()


def _password_digest() -> str:
    from covisit.embedded import login

    return hashlib.sha256(login.password().encode()).hexdigest()


def show_how_to_connect(server: "Server") -> None:
    """The password itself is not shown, since what a command prints is often kept or passed on."""
    from covisit.embedded import login, warehouse

    urls = warehouse.urls(server.ports)
    for name, url in urls.items():
        results.print(f"{name:<15}{url}")
    file = str(login.password_file())
    beeline = [str(warehouse.beeline()), "-u", urls["HiveServer2"], "-n", login.USER, "-w", file]
    results.print(f"Password       in {file}, for the user {login.USER}")
    results.print(f"SQL shell      {shlex.join(beeline)}")


def _is_up(name: str) -> bool:
    from covisit.embedded import keeper, processes

    return bool(processes.find(name)) and keeper.is_kept(name)


def _start_apis(path: Path, served: dict[str, Settings], port: int | None) -> None:
    """The first gets the port. One that cannot start leaves the daily builds running."""
    from covisit.embedded import airflow, api, processes

    for dag_id, settings in served.items():
        if settings.serving.store == "none":
            continue
        name = api.name_of(settings.database)
        found = processes.find(name) if _is_up(name) else None
        if not found or port not in (None, 0, found.ports["api"]) or api.is_outdated(found, settings):
            progress.print("Starting the API")
            last = (processes.last_ports(name) or {}).get("api")
            _stop(name)
            chosen = _choose_port(port or (None if last and processes.is_open(last) else last), "--api-port")
            try:
                api.start(settings, path, dag_id, os.environ | airflow.environment("airflow", path), chosen)
            except CovisitError as error:
                progress.print(f"Warning: {error}")
        port = None


def _choose_schedule(given: Path | None, name: str | None) -> Path:
    """The config for Airflow to read. A run's settings are copied, so that no later run changes them."""
    from covisit.embedded import processes

    path = given.resolve() if given else _served_path()
    if not (given or name) and path == _snapshot() and path.exists() and not processes.last_ports("scheduler"):
        name = config.load(path).database  # after `down`: the same recommender, as it was last built
    if name or path is None or path == remembered.last_file() or not (given or path.exists()):
        config.save(remembered.load(name), path := _snapshot())
    return path


def note_unchanged_schedule(settings: Settings) -> None:
    """Say so if the scheduler is going to replace a run's lists with those of an earlier run's settings."""
    from covisit.embedded import processes

    if _served_path() == _snapshot() and processes.find("scheduler"):
        scheduled = config.load(_snapshot())
        if scheduled.schedule and scheduled.database == settings.database and scheduled != settings:
            progress.print(
                f"`covisit up` still builds {settings.database} with an earlier run's settings. "
                f"To schedule these: covisit up --name {remembered.name_of(settings.database)}"
            )


def down() -> None:
    """Stop everything that `covisit up` started. The lists stay."""
    from covisit.embedded import airflow, api, warehouse

    stopped = _stop(*api.names(), *airflow.SERVICES, warehouse.NAME)
    results.print(f"Stopped the {', '.join(stopped)}." if stopped else f"Nothing is running in {home()}.")


def _stop(*names: str) -> list[str]:
    """Returns those that were running, or about to run again."""
    from covisit.embedded import keeper, processes

    stopped = [name for name in names if processes.find(name) or keeper.is_kept(name)]
    for name in names:
        keeper.release(name)
    for server in filter(None, map(processes.last, names)):
        server.stop()
    return stopped


def _choose_port(port: int | None, flag: str) -> int:
    from covisit.embedded import processes

    if port and processes.is_open(port):
        raise CovisitError(f"Port {port} is in use. Choose another with {flag}.")
    usual = _USUAL_PORTS[flag]
    return port or (processes.free_ports(flag)[flag] if processes.is_open(usual) else usual)


def airflow(context: typer.Context) -> None:
    """Run an Airflow command, such as `backfill create`, against the Airflow of `covisit up`."""
    from covisit.embedded import airflow, keeper, processes

    if not (processes.find("scheduler") or keeper.is_kept("scheduler")):
        raise CovisitError("Airflow is not running. Start it with `covisit up`.")
    env = os.environ | airflow.environment("airflow", _served_path() or _snapshot())
    os.execve(sys.executable, [*airflow.COMMAND, *backfill_dates.whole_days(context.args, scheduled)], env)


def scheduled() -> dict[str, Settings]:
    """What Airflow was last given, by DAG id."""
    return config.load_all(_served_path() or _snapshot())


def _served() -> Path:
    """Holds the path of the config that Airflow was last given."""
    return folder("run") / "served-config"


def _served_password() -> Path:
    """Holds a digest of the warehouse's password that Airflow was last given."""
    return folder("run") / "served-password"


def _served_path() -> Path | None:
    return Path(_served().read_text()) if _served().exists() else None


def _snapshot() -> Path:
    """The settings that `up` took from a run. No later run changes them while Airflow is up."""
    return folder("run") / "scheduled.yaml"
