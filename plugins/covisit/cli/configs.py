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
    return file or (Path(os.environ["COVISIT_CONFIG"]) if os.environ.get("COVISIT_CONFIG") else None)


def published_settings(file: Path | None, name: str | None = None, overrides: Sequence[str] | None = None) -> Settings:
    """The settings of a command that works on built lists: the config's, the name's, or else the last run's."""
    if (path := config_path(file)) or name:
        return chosen(path, overrides or (), name)
    settings = remembered.load(overrides=overrides or ())
    if others := [remembered.name_of(other) for other in remembered.databases() if other != settings.database]:
        progress.print(f"Using {settings.database}, from the last run. For another: --name {' or '.join(others)}")
    return settings


def chosen(path: Path | None, overrides: Sequence[str], name: str | None) -> Settings:
    if path is None and name:
        return remembered.load(name, overrides)
    if path is None or not path.is_dir():
        settings = config.load(path, overrides)
        if {name, f"covisit_{name}"} & (set(remembered.databases()) - {settings.database}):
            raise CovisitError(f"--name {name} and {path} are two recommenders. Drop one, or unset COVISIT_CONFIG.")
        return settings
    named = {dag_id.removeprefix("item_similarity_"): s for dag_id, s in config.load_all(path, overrides).items()}
    if name not in named:
        raise CovisitError(f"{path} is a folder of configs. Choose one with --name: {', '.join(named)}.")
    return named[name]


def how_to_catch_up(settings: Settings) -> str:
    is_remembered = settings.database in remembered.databases()
    which = f"--name {remembered.name_of(settings.database)}" if is_remembered else "--config FILE"
    return f"`covisit catch-up {which}` brings it up to date, without building again."
