"""Brings the home up to this release's format, once, before a command or a run uses it."""

import json
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from covisit import config
from covisit.drafts import replacing
from covisit.settings import Serving, Settings
from covisit.settings import home as homes
from covisit.settings.formats import Format
from covisit.stores import lag, open_store
from covisit.warehouse import choice, earlier_logs, records
from covisit.warehouse.build_log import BuildLog, LogEntry
from covisit.warehouse.migrations import migrate
from covisit.warehouse.shuffles import drop_shuffles
from covisit_spark.errors import CovisitError

log = logging.getLogger(__name__)


def home() -> None:
    root = homes.home()
    if homes.version(root) == FORMAT.version:
        return
    with homes.locked("upgrade"):
        for number, step in FORMAT.pending(homes.version(root), f"The home {root}").items():
            step()
            with replacing(root / "format") as draft:
                draft.write_text(str(number))


def _remove_customers_details() -> None:
    """From every database of the embedded warehouse, and every SQLite store that the home knows of."""
    for log_folder in homes.home().glob("warehouse/tables/*.db/build_log"):
        earlier_logs.clean_folder(log_folder.parent)
    drop_shuffles()
    for settings in _sqlite_stores():
        from covisit.steps import revise  # and with it the kernels, which a new home can do without

        try:
            revise.if_earlier(open_store(settings), settings)
        except (CovisitError, OSError) as error:  # its next load replaces it whole
            log.warning("%s", error)


def _sqlite_stores() -> list[Settings]:
    """The settings that name each: a remembered database's own store, and the one at its default path."""
    root = homes.home()
    known = {}
    for file in root.glob("recommenders/*.yaml"):
        with suppress(CovisitError):  # one that no longer loads
            known[file.stem] = config.load(file)
    stores = [settings for settings in known.values() if settings.serving.store == "sqlite"]
    for file in root.glob("serving/*.sqlite"):
        stores.append(replace(known.get(file.stem, Settings()), serving=Serving(path=str(file))))
    return stores


def _move_records() -> None:
    _remember_last_run()
    _log_local_runs()


def _remember_last_run() -> None:
    """The first release kept only the last run's settings, and left the schedule out of them."""
    root = homes.home()
    if (root / "last.yaml").exists() and not any(root.glob("recommenders/*.yaml")):
        with suppress(CovisitError):  # one that no longer loads
            last = config.load(root / "last.yaml")
            last = replace(last, schedule=last.schedule or Settings().schedule)
            config.save(last, root / "last.yaml")
            config.save(last, homes.folder("recommenders") / f"{last.database}.yaml")


def _log_local_runs() -> None:
    """A local run used to keep one record and no tables. It enters the build log as expired, for its figures."""
    for file in homes.home().glob("local/*.json"):
        database = file.stem
        entry = records.parse(LogEntry, json.loads(file.read_bytes()))
        with choice.open_warehouse(Settings(database=database), choice.LOCAL) as warehouse:
            migrate(warehouse)
            BuildLog.read(warehouse).append(warehouse, replace(entry, status="expired"))
        if lag.noted_live(database) == entry.release_id:
            choice.note_publisher(database, choice.LOCAL)
        file.unlink()


#: A step's number is recorded after it has run, so it must be safe to run again from any point.
FORMAT = Format[Callable[[], None]]({2: _remove_customers_details, homes.LATEST_FORMAT: _move_records})
