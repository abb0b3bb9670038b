"""Finding faults before a first run."""

from covisit.cli import options
from covisit.cli.console import progress, results, safe
from covisit.settings import Settings
from covisit_spark.errors import CovisitError


def check(
    inputs: options.Inputs = None,
    config_file: options.Config = None,
    overrides: options.Set = None,
    catalogue: options.CatalogueFile = None,
    user: options.User = None,
    item: options.Item = None,
    time: options.Time = None,
    time_format: options.TimeFormat = None,
    encoding: options.Encoding = "utf-8",
    name: options.Name = None,
) -> None:
    """Say how the input is read and what a run will cost, and test the connections, tables and workers."""
    from covisit.embedded import session
    from covisit.preflight import local
    from covisit.preflight.report import Report

    settings = options.settings_from(
        inputs, config_file, overrides, catalogue, user, item, time, time_format, encoding, name
    )
    report = Report(lambda line: results.print(safe(line)))
    local.check(settings, report)
    if session.has_connections(settings) or not _is_all_files(settings):
        progress.print("Connecting to the warehouse")
        with session.connected(settings):
            from covisit.preflight import cluster

            cluster.check(settings, report)
    if report.faults:
        raise CovisitError(f"The check failed for: {', '.join(report.faults)}.")
    results.print("No faults found.")


def _is_all_files(settings: Settings) -> bool:
    return all(location.is_local for location in (*settings.sources, settings.catalogue) if location)
