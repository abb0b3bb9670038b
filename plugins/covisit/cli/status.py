"""`covisit status`. It starts nothing, and imports neither Airflow nor Spark."""

import os
import sqlite3
from collections.abc import Collection, Iterable
from datetime import date, datetime

import typer

from covisit.cli import services
from covisit.cli.console import print_table, progress, results
from covisit.embedded import remembered
from covisit.settings import Settings
from covisit.settings.home import folder, home
from covisit.warehouse import choice
from covisit_spark.errors import CovisitError


def status() -> None:
    """Show the services, what is live and the last runs. Exits with 1 if something that should be up is not."""
    from covisit.embedded import airflow, api, supervisor, warehouse

    names = [name for name in (warehouse.NAME, *api.names()) if supervisor.ports(name)]
    scheduled = []
    faults = []
    if any(map(supervisor.ports, airflow.SERVICES)):
        try:
            scheduled = list(services.scheduled().values())
        except (CovisitError, OSError) as error:
            faults.append(f"The scheduled config does not load: {error}")
        names += airflow.SERVICES
        names += [api.name_of(settings.database) for settings in scheduled if settings.serving.store != "none"]
    if names:
        faults += _show_services(list(dict.fromkeys(names)))
        faults += _show_warehouse()
    else:
        results.print(f"Nothing is running in {home()}.")
    unscheduled = remembered.beside({settings.database: settings for settings in scheduled})
    faults += _show_live([*scheduled, *unscheduled.values()])
    _show_runs()
    for fault in faults:
        progress.print(f"covisit: {fault}")
    raise typer.Exit(bool(faults))


def _show_services(names: list[str]) -> list[str]:
    """Print a table of these services. Like the other sections, it returns the faults that it found."""
    from covisit.embedded import airflow, processes, supervisor

    ui = processes.find("api-server")
    healthy = airflow.healthy(ui.ports["ui"]) if ui else set()
    rows = []
    faults = []
    for name in names:
        server = processes.find(name)
        is_supervised = supervisor.is_supervised(name)
        deaths = supervisor.deaths(name)
        ports = {} if name in ("scheduler", "dag-processor") else supervisor.ports(name) or {}
        if not server:
            state = "restarting" if is_supervised else "down"
        elif _is_answering(name, ports.values(), healthy):
            state = "up"
        else:
            state = "not answering"
        if state != "up":
            fix = "`covisit up` starts it" if state == "down" else f"Its logs are in {folder('logs')}"
            faults.append(f"The {name} is {state}. {fix}.")
        elif server and not (is_supervised or server.tethered):
            progress.print(f"Warning: nothing would restart the {name}. `covisit up` mends that.")
        since = _local_time(datetime.fromtimestamp(server.started)) if server else ""
        rows.append((name, state, since, " ".join(map(str, ports.values())), deaths.restarts, deaths.last))
    print_table("Services", ("name", "state", "since", "ports", "restarts", "last death"), rows)
    return faults


def _is_answering(name: str, ports: Iterable[int], healthy: Collection[str]) -> bool:
    """`healthy` are those of Airflow's services that its API server reports as such."""
    from covisit.embedded import airflow, processes

    if name not in airflow.SERVICES:
        return all(processes.is_open(port) for port in ports)
    if not healthy:  # the API server is silent, and nothing else can tell of the other two
        return name != "api-server"
    return name in healthy


def _show_warehouse() -> list[str]:
    from covisit.embedded import processes, session, warehouse

    server = processes.find(warehouse.NAME)
    if not server:
        return []
    if warehouse.lacks_password(server):
        return [session.NO_PASSWORD]
    results.print()
    services.show_how_to_connect(server)
    return []


def _show_live(recommenders: list[Settings]) -> list[str]:
    rows = []
    faults = []
    for settings in sorted(recommenders, key=lambda each: each.database):
        try:
            in_store = _release_in_store(settings)
        except (CovisitError, OSError) as error:
            in_store = "unavailable"
            faults.append(str(error))
        live = _live_release(settings.database)
        if in_store == live:
            in_store = "the same"
        builder = "--local" if choice.last_publisher(settings.database) == choice.LOCAL else "the DAG"
        rows.append((settings.database, live, builder, settings.serving.store, in_store))
    if rows:
        results.print()
        print_table("Live", ("database", "live", "built by", "store", "in the store"), rows)
    return faults


def _live_release(database: str) -> str:
    """Describe the warehouse's live release, from the note that publishing leaves in this home."""
    from covisit.stores import lag

    release_id = lag.noted_live(database)
    if release_id is None:
        return "nothing"
    return _describe_release(release_id) if release_id else "being published, or cut short"


def _release_in_store(settings: Settings) -> str:
    """Describe the store's release. A store on a server is asked through its API, which is connected already."""
    from covisit.embedded import api, processes
    from covisit.stores import open_store

    if settings.serving.store == "none":
        return ""
    if settings.serving.store == "sqlite":
        held = open_store(settings).release()
        return _describe_release(held.release_id) if held else "nothing"
    server = processes.find(api.name_of(settings.database))
    token = os.environ.get("COVISIT_API_TOKEN", "").strip()
    answer = server and processes.ask(server.ports["api"], "/v1/release", {"Authorization": f"Bearer {token}"})
    if not answer or "COVISIT_API_TOKEN" in answer.get("detail", ""):
        return "unknown"
    if "release_id" in answer:
        return _describe_release(answer["release_id"])
    if "has no lists yet" in answer["detail"]:
        return "nothing"
    raise CovisitError(answer["detail"])


def _describe_release(release_id: str) -> str:
    """A release's id begins with its day, as YYYYMMDD."""
    return f"{date.fromisoformat(release_id[:8])}, release {release_id}"


def _show_runs() -> None:
    from covisit.embedded.runs import last_runs

    try:
        runs = last_runs()
    except sqlite3.Error as error:
        progress.print(f"Warning: Airflow's database cannot be read: {error}")
        return
    if runs:
        results.print()
        rows = [(run.dag_id or "a command", _local_time(run.started), run.work, run.outcome) for run in runs]
        print_table("Last runs", ("by", "started", "work", "outcome"), rows)


def _local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"
