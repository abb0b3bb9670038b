"""Which config a command means: the one given, COVISIT_CONFIG's, or the last run's."""

import os
from collections.abc import Sequence
from pathlib import Path

from covisit import config
from covisit.settings import Settings
from covisit.settings.home import home
from covisit_spark.errors import CovisitError


def last_config() -> Path:
    """Holds the settings of this home's last run, for commands that are given no config."""
    return home() / "last.yaml"


def config_path(file: Path | None) -> Path | None:
    return file or (Path(os.environ["COVISIT_CONFIG"]) if os.environ.get("COVISIT_CONFIG") else None)


def published_settings(file: Path | None, name: str | None = None, overrides: Sequence[str] | None = None) -> Settings:
    """The settings of a command that reads lists: the config's, or else the last run's."""
    path = config_path(file) or last_config()
    if path == last_config() and not path.exists():
        raise CovisitError(f"Nothing has run in {home()} yet. Use `covisit run` first, or give --config.")
    return chosen(path, overrides or (), name)


def chosen(path: Path | None, overrides: Sequence[str], name: str | None) -> Settings:
    if path is None or not path.is_dir():
        return config.load(path, overrides)
    named = {dag_id.removeprefix("item_similarity_"): s for dag_id, s in config.load_all(path, overrides).items()}
    if name not in named:
        raise CovisitError(f"{path} is a folder of configs. Choose one with --name: {', '.join(named)}.")
    return named[name]
