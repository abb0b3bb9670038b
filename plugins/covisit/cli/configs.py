"""Which config a command means: the one given, COVISIT_CONFIG's, or one that this home remembers."""

import os
from collections.abc import Sequence
from pathlib import Path

from covisit import config
from covisit.cli.console import progress
from covisit.embedded import remembered
from covisit.settings import Settings
from covisit_spark.errors import CovisitError


def config_path(file: Path | None) -> Path | None:
    """The path given with --config, or else the one in COVISIT_CONFIG, or else None."""
    if file:
        return file
    from_environment = os.environ.get("COVISIT_CONFIG")
    return Path(from_environment) if from_environment else None


def published_settings(file: Path | None, name: str | None = None, overrides: Sequence[str] | None = None) -> Settings:
    """The settings of a command that works on built lists: the config's, the name's, or else the last run's."""
    path = config_path(file)
    if path or name:
        return chosen(path, overrides or (), name)
    settings = remembered.load(overrides=overrides or ())
    if others := [remembered.name_of(other) for other in remembered.databases() if other != settings.database]:
        progress.print(f"Using {settings.database}, from the last run. For another: --name {' or '.join(others)}")
    return settings


def chosen(path: Path | None, overrides: Sequence[str], name: str | None) -> Settings:
    """Load one recommender's settings. `name` picks it from a folder of configs, or from those of earlier runs."""
    if path is None and name:
        return remembered.load(name, overrides)
    if path is not None and path.is_dir():
        return _from_folder(path, overrides, name)
    settings = config.load(path, overrides)
    other_databases = set(remembered.databases()) - {settings.database}
    if name in other_databases or f"covisit_{name}" in other_databases:
        raise CovisitError(f"--name {name} and {path} are two recommenders. Drop one, or unset COVISIT_CONFIG.")
    return settings


def _from_folder(folder: Path, overrides: Sequence[str], name: str | None) -> Settings:
    by_dag_id = config.load_all(folder, overrides)
    by_name = {dag_id.removeprefix("item_similarity_"): settings for dag_id, settings in by_dag_id.items()}
    if name not in by_name:
        raise CovisitError(f"{folder} is a folder of configs. Choose one with --name: {', '.join(by_name)}.")
    return by_name[name]


def how_to_catch_up(settings: Settings) -> str:
    """A sentence that names the command which loads the live lists into this recommender's store."""
    is_remembered = settings.database in remembered.databases()
    which = f"--name {remembered.name_of(settings.database)}" if is_remembered else "--config FILE"
    return f"`covisit catch-up {which}` brings it up to date, without building again."
