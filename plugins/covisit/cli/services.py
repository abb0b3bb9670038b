"""`covisit up`, `covisit down` and `covisit airflow`: the daily service on this machine."""

import os
import shlex
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from covisit import config
from covisit.cli import backfill_dates, configs, options
from covisit.cli.console import progress, results
from covisit.embedded import remembered
from covisit.settings import Settings
from covisit.settings.home import home
from covisit_spark.errors import CovisitError

if TYPE_CHECKING:
    from covisit.embedded.processes import Server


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
    from covisit.cli import startup

    if warehouse_only and (name or port):
        progress.print("Warning: --name and --port are for Airflow, which --warehouse-only does not start.")
    if warehouse_only and api_port:
        progress.print("Warning: --api-port is for the API, which --warehouse-only does not start.")
    given = configs.config_path(config_file)
    if given and name:
        raise CovisitError(f"`up` schedules all of {given}, so it takes no --name with it.")

    if warehouse_only:
        dags, server = startup.start_warehouse_only(given)
    else:
        dags, server = startup.start_everything(given, name, port, api_port)
    if given:
        for settings in dags.values():
            remembered.remember(settings, as_last=given.is_file())

    if not warehouse_only:
        _show_dags(dags)
    if server:
        show_how_to_connect(server)
    _show_web_addresses(dags)


def down() -> None:
    """Stop everything that `covisit up` started. The lists stay."""
    from covisit.embedded import airflow, api, supervisor, warehouse

    stopped = supervisor.stop_services(*api.names(), *airflow.SERVICES, warehouse.NAME)
    results.print(f"Stopped the {', '.join(stopped)}." if stopped else f"Nothing is running in {home()}.")


def airflow(context: typer.Context) -> None:
    """Run an Airflow command, such as `backfill create`, against the Airflow of `covisit up`."""
    from covisit.embedded import airflow, scheduled_config, supervisor

    if not supervisor.is_running_or_restarting("scheduler"):
        raise CovisitError("Airflow is not running. Start it with `covisit up`.")
    env = os.environ | airflow.environment("airflow", scheduled_config.current_path())
    os.execve(sys.executable, [*airflow.COMMAND, *backfill_dates.whole_days(context.args, scheduled)], env)


def scheduled() -> dict[str, Settings]:
    """The settings that Airflow was last given, by DAG id."""
    from covisit.embedded import scheduled_config

    return config.load_all(scheduled_config.current_path())


def note_unchanged_schedule(settings: Settings) -> None:
    """Say so if the scheduler is going to replace a run's lists with those of an earlier run's settings."""
    from covisit.embedded import processes, scheduled_config

    snapshot = scheduled_config.snapshot_file()
    if scheduled_config.last_path() != snapshot or not processes.find("scheduler"):
        return
    earlier = config.load(snapshot)
    if earlier.schedule and earlier.database == settings.database and earlier != settings:
        progress.print(
            f"`covisit up` still builds {settings.database} with an earlier run's settings. "
            f"To schedule these: covisit up --name {remembered.name_of(settings.database)}"
        )


def show_how_to_connect(server: "Server") -> None:
    """Print the warehouse's addresses. The password is left out, since output is often kept or passed on."""
    from covisit.embedded import login, warehouse

    urls = warehouse.urls(server.ports)
    for name, url in urls.items():
        results.print(f"{name:<15}{url}")
    file = str(login.password_file())
    beeline = [str(warehouse.beeline()), "-u", urls["HiveServer2"], "-n", login.USER, "-w", file]
    results.print(f"Password       in {file}, for the user {login.USER}")
    results.print(f"SQL shell      {shlex.join(beeline)}")


def _show_dags(dags: dict[str, Settings]) -> None:
    for dag_id, settings in dags.items():
        when = f"at '{settings.schedule}', {settings.timezone}" if settings.schedule else "when triggered"
        results.print(f"DAG            {dag_id} builds {settings.database} {when}")
    for dag_id, settings in remembered.beside(dags).items():
        command = f"covisit up --name {remembered.name_of(settings.database)}"
        results.print(f"DAG            {dag_id} builds {settings.database} when triggered; `{command}` schedules it")


def _show_web_addresses(dags: dict[str, Settings]) -> None:
    from covisit.embedded import airflow, api, processes

    for settings in dags.values():
        if server := processes.find(api.name_of(settings.database)):
            address = f"http://{processes.LOOPBACK}:{server.ports['api']}"
            results.print(f"API            {address} serves {settings.database}")
    if ui := processes.find("api-server"):
        results.print(f"Airflow        http://{processes.LOOPBACK}:{ui.ports['ui']}")
        results.print(f"Login          {airflow.USER} / {airflow.password()}")
