"""The commands that run the DAG."""

from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from covisit.cli import configs, export, options, services
from covisit.cli.console import print_step, progress, results, safe
from covisit.settings import Settings
from covisit.settings.home import locked
from covisit.settings.modes import require_effect
from covisit_spark.errors import CovisitError
from covisit_spark.figures import Figures
from covisit_spark.settings.prediction import PREDICTING

if TYPE_CHECKING:
    from covisit.embedded.dag_run import Outcome
    from covisit.warehouse.build import Published

_LIGHT_BYTES = 16 << 20
_FIRST_DAY = date(1900, 1, 1)
Reload = Annotated[bool, typer.Option("--reload", help="Read every day of the window again.")]


@options.with_inputs
def run(
    settings: Settings,
    day: Annotated[
        datetime | None,
        typer.Option("--date", formats=["%Y-%m-%d"], help="The day to build. By default, the last event's."),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for the lists, a summary and a report.")] = None,
    extension: Annotated[export.Extension, typer.Option("--format", help="For --out.")] = "csv",
    steps: Annotated[bool, typer.Option("--steps", help="Also write the step tables to --out.")] = False,
    reload: Reload = False,
    local: Annotated[bool, typer.Option("--local", help="Build from files in this process, with no Java.")] = False,
) -> None:
    """Build and publish the lists, by running the DAG once, or with --local in seconds without it."""
    if steps and local:
        raise CovisitError("--steps writes the DAG's tables, and --local makes none. Drop one of them.")
    if steps and not out:
        raise CovisitError("--steps needs --out DIR.")
    if extension != "csv" and not out:
        progress.print("Warning: --format is for --out DIR, without which no file is written.")
    wanted = _past_day(day, "--date", settings) if day else None
    if out:
        export.check_out(settings, out, extension, steps)
    if local:
        _run_locally(settings, wanted, out, extension)
    else:
        _run_dag(settings, wanted, out, extension, steps, reload)
    services.note_unchanged_schedule(settings)


def _run_dag(settings: Settings, day: date | None, out: Path | None, extension: str, steps: bool, reload: bool) -> None:
    from covisit.cli import dag

    latest = _check_files(settings)
    with dag.ready(settings, light=_is_light(settings)) as runner:
        report(outcome := runner.build(day or latest, reload))
        if out:
            export.write_build(settings, outcome, out, extension, steps)
        else:
            _name_lists(outcome.figures)


def _run_locally(settings: Settings, day: date | None, out: Path | None, extension: str) -> None:
    from covisit.embedded import remembered, session

    with session.importing():
        from covisit.local import build
        from covisit.warehouse.ledger import Ledger

    if settings.serving.store in ("postgres", "redis"):  # which are reached through an Airflow connection
        session.choose_airflow()
    clock = build.Clock(print_step)
    with session.turn():
        release, entry, published = build.run(settings, day, clock, lambda: remembered.remember(settings))
        _report(entry.figures, entry.ds, published)
        if out:
            export.write_out(out, extension, entry, Ledger([]), release.lists.items(), release.find, clock.seconds)
        else:
            _name_lists(entry.figures)


def _name_lists(figures: Figures) -> None:
    results.print(f"Lists: {', '.join(f'{name} ({figures.rows[name]:,} rows)' for name in figures.evidence)}")


def backfill(
    first: Annotated[datetime, typer.Option("--from", formats=["%Y-%m-%d"], help="The first day to build.")],
    last: Annotated[datetime, typer.Option("--to", formats=["%Y-%m-%d"], help="The last, which is built too.")],
    config_file: options.Config = None,
    overrides: options.Set = None,
    name: options.Name = None,
    reload: Reload = False,
) -> None:
    """Build each day of a range, oldest first. The days are those of the config's time zone."""
    from covisit.cli import dag

    settings = configs.published_settings(config_file, name, overrides)
    start, end = _past_day(first, "--from", settings), _past_day(last, "--to", settings)
    if start > end:
        raise CovisitError(f"--from {start} is after --to {end}. Give the earlier day first.")
    _check_files(settings)
    days = [start + timedelta(n) for n in range((end - start).days + 1)]
    with dag.ready(settings, light=False) as runner:
        for number, day in enumerate(days, 1):
            progress.print(f"Building {day}, day {number} of {len(days)}")
            try:
                report(runner.build(day, reload))
            except CovisitError as error:
                raise CovisitError(f"{error}\nThe backfill stopped at {day}. To go on, give --from {day}.") from None


def refresh(config_file: options.Config = None, overrides: options.Set = None, name: options.Name = None) -> None:
    """Apply today's catalogue, block list, pins and boosts to the published neighbours, without counting again."""
    from covisit.cli import dag

    require_effect("refresh", (override.partition("=")[0].strip() for override in overrides or ()))
    settings = configs.published_settings(config_file, name, overrides)
    configs.require_tables(settings, "Run it again, with today's catalogue and rules")
    with dag.ready(settings) as runner:
        report(outcome := runner.run(mode="refresh"))
    used, settings = outcome.build.settings, settings.on(settings.today)
    if kept := [
        key for key in (*vars(settings.method), "lists", *PREDICTING) if getattr(settings, key) != getattr(used, key)
    ]:
        progress.print(f"Warning: a refresh keeps the live build's {', '.join(kept)}. The config's need a new build.")


def rollback(config_file: options.Config = None, name: options.Name = None) -> None:
    """Return to the previously published lists, in Hive and in the serving store."""
    from covisit.cli import dag

    settings = configs.published_settings(config_file, name)
    configs.require_tables(settings, "Run it again on the earlier events")
    with dag.ready(settings) as runner:
        outcome = runner.run(mode="rollback")
    if outcome.build.mode == "refresh":
        results.print("What has sold out, been blocked or ended since then stays out of the earlier lists.")
    published = outcome.published
    results.print(f"Rolled back. The lists of {published.live_ds} are live (build {published.live_build_id}).")


def catch_up(config_file: options.Config = None, overrides: options.Set = None, name: options.Name = None) -> None:
    """Bring the views and the serving store up to the live lists, as after an interrupted run. It builds nothing."""
    from covisit.embedded import session

    settings = configs.published_settings(config_file, name, overrides)
    with session.connected(settings):
        from covisit.steps import publish, serve, upgrade
        from covisit.warehouse import hive
        from covisit.warehouse.ledger import Ledger
        from covisit.warehouse.migrations import migrate

        upgrade.home()
        with hive.connect(settings) as warehouse:
            Ledger.open(warehouse).require_live(settings.database)
            migrate(warehouse, ())
            with locked(f"{settings.database}.publish"):
                live = publish.switch(warehouse, Ledger.read(warehouse))
        if settings.serving.store != "none":
            serve.load_live(settings)
    results.print(f"Caught up. The lists of {live.ds} are live (build {live.build_id}).")


def report(outcome: "Outcome") -> None:
    """Print what a run did. Call it while the warehouse is up."""
    from covisit.warehouse.releases import read_ledger

    build, figures = outcome.build, outcome.figures
    if figures.bots.count:  # only the build log names them
        figures = read_ledger(build.settings).latest[build.build_id].figures
    _report(figures, build.ds, outcome.published)


def _report(figures: Figures, ds: str, published: "Published") -> None:
    for fault in figures.faults:
        progress.print(f"Warning: {fault}")
    if dropped := figures.dropped:
        results.print("Dropped rows: " + ", ".join(f"{count:,} {reason}" for reason, count in dropped.items()))
    if bots := figures.bots.busiest:
        named = ", ".join(f"{safe(user)} ({items:,} items)" for user, items in bots[:3])
        results.print(f"Left out as bots: {figures.bots.count:,}, such as {named}")
    if figures.training:
        results.print(figures.training.verdict)
    state = "Published" if published.status == "published" else f"Kept, while {published.live_ds} stays live,"
    results.print(
        f"{state} the lists of {ds}: {figures.users:,} users, {figures.items:,} items, {figures.pairs:,} pairs"
    )


def _past_day(given: datetime, flag: str, settings: Settings) -> date:
    day, today = given.date(), settings.today
    if not _FIRST_DAY <= day <= today:
        raise CovisitError(f"{flag} {day}: give a day from {_FIRST_DAY} to today, {today} in {settings.timezone}.")
    return day


def _is_light(settings: Settings) -> bool:
    paths = [Path(source.path) for source in settings.sources if source.path and source.is_local]
    size = sum(file.stat().st_size for path in paths for file in (path, *path.rglob("*")) if file.is_file())
    return len(paths) == len(settings.sources) and size < _LIGHT_BYTES


def _check_files(settings: Settings) -> date | None:
    """Meet the faults of local files before the JVM starts. Returns the default day, unless the DAG must find it."""
    from covisit import files

    if settings.catalogue is None:
        settings.require_attributes([])
    elif settings.catalogue.is_local:
        settings.require_attributes(files.read_catalogue(settings).column_names[2:])
    days: list[date | None] = [files.last_day(s, settings.timezone) for s in settings.sources if s.is_local]
    files.warn_of_idle(settings, bool(settings.catalogue))
    files.require_event_types(files.with_times(settings))
    if not settings.scratch or any(
        source.names_time and not day for source, day in zip(settings.sources, days, strict=False)
    ):
        return None
    return min(max(filter(None, days), default=date.max), settings.today)
