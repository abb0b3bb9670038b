"""The commands that run the DAG."""

from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal
from zoneinfo import ZoneInfo

import typer

from covisit import config
from covisit.cli import configs, options
from covisit.cli.console import progress, results, safe
from covisit.settings import Settings
from covisit.settings.home import folder
from covisit_spark.errors import CovisitError

if TYPE_CHECKING:
    from covisit.embedded.dag_run import Outcome

_LIGHT_BYTES = 16 << 20


@options.with_inputs
def run(
    settings: Settings,
    day: Annotated[
        datetime | None,
        typer.Option("--date", formats=["%Y-%m-%d"], help="The day to build. By default, the last event's."),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for the lists, a summary and a report.")] = None,
    extension: Annotated[Literal["csv", "parquet", "jsonl"], typer.Option("--format", help="For --out.")] = "csv",
    steps: Annotated[bool, typer.Option("--steps", help="Also write the step tables to --out.")] = False,
    reload: Annotated[bool, typer.Option("--reload", help="Read every day of the window again.")] = False,
) -> None:
    """Build and publish the lists, by running the DAG once."""
    from covisit.cli import dag, export

    if steps and not out:
        raise CovisitError("--steps needs --out DIR.")
    latest = _check_files(settings)
    if out:
        out.mkdir(parents=True, exist_ok=True)
    with dag.ready(settings, light=_is_light(settings)):
        outcome = dag.run(day=day.date().isoformat() if day else latest, reload=reload)
        remember(settings)
        report(outcome)
        if out:
            export.write_build(settings, outcome, out, extension, steps)


def refresh(config_file: options.Config = None, overrides: options.Set = None, name: options.Name = None) -> None:
    """Apply today's catalogue and block list to the published neighbours, without counting again."""
    from covisit.cli import dag

    with dag.ready(configs.published_settings(config_file, name, overrides)):
        report(dag.run(mode="refresh"))


def rollback(config_file: options.Config = None, name: options.Name = None) -> None:
    """Return to the previously published lists, in Hive and in the serving store."""
    from covisit.cli import dag

    with dag.ready(configs.published_settings(config_file, name)):
        published = dag.run(mode="rollback").published
    results.print(f"Rolled back. The lists of {published.live_ds} are live (build {published.live_build_id}).")


def remember(settings: Settings) -> None:
    folder(".")
    config.save(replace(settings, schedule=None), configs.last_config())


def report(outcome: "Outcome") -> None:
    figures, ds, published = outcome.figures, outcome.build.ds, outcome.published
    for fault in figures.faults:
        progress.print(f"Warning: {fault}")
    if dropped := figures.dropped:
        results.print("Dropped rows: " + ", ".join(f"{count:,} {reason}" for reason, count in dropped.items()))
    if bots := figures.bots.busiest:
        named = ", ".join(f"{safe(user)} ({items:,} items)" for user, items in bots[:3])
        results.print(f"Left out as bots: {figures.bots.count:,}, such as {named}")
    state = "Published" if published.status == "published" else f"Kept, while {published.live_ds} stays live,"
    results.print(
        f"{state} the lists of {ds}: {figures.users:,} users, {figures.items:,} items, {figures.pairs:,} pairs"
    )


def _is_light(settings: Settings) -> bool:
    paths = [Path(source.path) for source in settings.sources if source.path and source.is_local]
    size = sum(file.stat().st_size for path in paths for file in (path, *path.rglob("*")) if file.is_file())
    return len(paths) == len(settings.sources) and size < _LIGHT_BYTES


def _check_files(settings: Settings) -> str:
    """Meet the faults of local files before the JVM starts. Returns the default day, as the DAG's param takes it."""
    from covisit import files

    if settings.catalogue is None:
        settings.require_attributes([])
    elif settings.catalogue.is_local:
        settings.require_attributes(files.read_catalogue(settings.catalogue, settings.columns).column_names[2:])
    days: list[date | None] = [files.last_day(s, settings.timezone) for s in settings.sources if s.is_local]
    files.warn_of_idle(settings, bool(settings.catalogue))
    files.require_event_types(files.with_times(settings))
    if not settings.scratch or any(
        source.names_time and not day for source, day in zip(settings.sources, days, strict=False)
    ):
        return "latest"
    today = datetime.now(ZoneInfo(settings.timezone)).date()
    return max((min(day, today) for day in days if day), default=today).isoformat()
