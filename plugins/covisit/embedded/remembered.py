"""The settings that each database of this home was last built with, for commands and an Airflow that have no config."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from covisit import config
from covisit.settings import Settings
from covisit.settings.home import folder, home
from covisit_spark.errors import CovisitError

#: Set in the Airflow of `covisit up`, which shows these databases beside those that it schedules.
SHOWN = "COVISIT_SHOW_REMEMBERED"


def last_file() -> Path:
    return home() / "last.yaml"


def name_of(database: str) -> str:
    return database.removeprefix("covisit_")


def remember(settings: Settings, as_last: bool = True) -> None:
    folder("recommenders")
    config.save(settings, _file(settings.database))
    if as_last:
        config.save(settings, last_file())


def databases() -> list[str]:
    return sorted(file.stem for file in (home() / "recommenders").glob("*.yaml"))


def load(name: str | None = None, overrides: Sequence[str] = ()) -> Settings:
    """Those of a database, with or without its `covisit_`. By default, the last run's."""
    known = databases()
    if found := [database for database in (name, f"covisit_{name}") if name and database in known]:
        return config.load(_file(found[0]), overrides)
    if last_file().exists():
        last = config.load(last_file(), overrides)
        if name in (None, last.database, name_of(last.database)):
            return last
    if not (known or last_file().exists()):
        raise CovisitError(f"Nothing has run in {home()} yet. Use `covisit run` first, or give --config.")
    raise CovisitError(f"Give --config, or --name and one that has run in {home()}: {', '.join(map(name_of, known))}.")


def beside(scheduled: dict[str, Settings]) -> dict[str, Settings]:
    """The other databases, by DAG id. Commands rewrite their settings, so they get no schedule."""
    others = {}
    for database in set(databases()) - {settings.database for settings in scheduled.values()}:
        with suppress(CovisitError):  # one that no longer loads must not take the scheduled DAGs with it
            others[f"item_similarity_{name_of(database)}"] = replace(load(database), schedule=None)
    return others


def _file(database: str) -> Path:
    return home() / "recommenders" / f"{database}.yaml"
