"""Brings the home up to this release's format, when a command or a run is about to write to it."""

import logging
from contextlib import suppress
from dataclasses import replace

from covisit import config
from covisit.drafts import replacing
from covisit.settings import Serving, Settings
from covisit.settings import home as homes
from covisit.steps import revise
from covisit.stores import open_store
from covisit.warehouse import earlier_logs
from covisit.warehouse.shuffles import drop_shuffles
from covisit_spark.errors import CovisitError

log = logging.getLogger(__name__)


def home() -> None:
    root = homes.home()
    if homes.version(root) == homes.FORMAT.version:
        return
    with homes.locked("upgrade"):
        if homes.version(root) < 2:
            _remove_customers_details()
        with replacing(root / "format") as draft:
            draft.write_text(str(homes.FORMAT.version))


def _remove_customers_details() -> None:
    """From every database of the embedded warehouse, and every SQLite store that the home knows of."""
    root = homes.home()
    for log_folder in root.glob("warehouse/tables/*.db/build_log"):
        earlier_logs.clean_folder(log_folder.parent)
    drop_shuffles()
    for settings in _sqlite_stores():
        try:
            revise.if_earlier(open_store(settings), settings)
        except (CovisitError, OSError) as error:  # its next load replaces it whole
            log.warning("%s", error)


def _sqlite_stores() -> list[Settings]:
    """The settings that name each: a remembered database's own store, and the one at its default path."""
    root, known = homes.home(), {}
    for file in root.glob("recommenders/*.yaml"):
        with suppress(CovisitError):  # one that no longer loads
            known[file.stem] = config.load(file)
    stores = [settings for settings in known.values() if settings.serving.store == "sqlite"]
    for file in root.glob("serving/*.sqlite"):
        stores.append(replace(known.get(file.stem, Settings()), serving=Serving(path=str(file))))
    return stores
