"""Nobody visits a demo's site, so a run in a home that has the demo first generates the logs that it will read."""

from dataclasses import replace
from datetime import date, timedelta
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, get_args

from covisit import config
from covisit.settings import Settings
from covisit.settings.home import home, locked
from covisit.warehouse.hive import HiveWarehouse

#: Each is a module and a config in `covisit.demo`, and once it has run, a folder of the home.
Demo = Literal["portal", "shop"]


def settings(demo: Demo = "portal", from_files: bool = False) -> Settings:
    """With `from_files`, they name the generated files in the place of the Hive tables that are made of them."""
    loaded = config.load(Path(str(files("covisit.demo") / f"{demo}.yaml")))
    if not from_files:
        return loaded

    def path_of(table: str | None) -> str:
        return str(home() / demo / (table or "").partition(".")[2])

    sources = tuple(replace(source, table=None, path=path_of(source.table)) for source in loaded.sources)
    assert loaded.catalogue
    catalogue = replace(loaded.catalogue, table=None, path=path_of(loaded.catalogue.table))
    return replace(loaded, sources=sources, catalogue=catalogue)


def yesterday(demo: Settings) -> date:
    return demo.today - timedelta(1)


def supply(wanted: Settings, day: date | None) -> None:
    """If these are a demo's settings, load the weeks up to the day, or up to yesterday if that is earlier."""
    for demo in get_args(Demo):
        if (home() / demo).is_dir() and wanted.database == settings(demo).database:
            generate = import_module(f"covisit.demo.{demo}").generate
            with locked(demo), HiveWarehouse(wanted) as warehouse:
                statements = generate(home() / demo, min(day or date.max, yesterday(wanted)))
                for statement in statements if any(source.table for source in wanted.sources) else ():
                    warehouse.query(statement)


def task_policy(task: Any) -> None:
    """The embedded Airflow applies this to every task, as a cluster policy."""
    if task.task_id == "wait":
        task.on_execute_callback.append(_before_waiting)


def _before_waiting(context: Any) -> None:
    from covisit.scheduling.operators import build_of

    if (build := build_of(context)).mode == "build":
        supply(build.settings, build.day)
