"""Loads whatever is live into the serving store, so that the store follows publishing and rollback alike."""

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from covisit.settings.home import locked
from covisit.steps import baseline, served_model
from covisit.steps.context import StepContext
from covisit.stores import Release, loaded, open_store
from covisit.stores.base import BASELINE, HISTORIES, MODEL, SHOWN, Records, shown_record
from covisit.warehouse.base import Warehouse
from covisit.warehouse.build_log import BuildLog, LogEntry
from covisit.warehouse.erasures import ErasureLog
from covisit_spark.runtime.engine import Engine

log = logging.getLogger(__name__)
T = TypeVar("T")
#: An item of a history is about this many times smaller than an entry of a list.
_HISTORY_ITEMS_PER_ENTRY = 5


def run(context: StepContext) -> str | None:
    """Returns the id of the release that it loaded."""
    build = context.build
    is_rollback = build.mode == "rollback" or build.rollback is not None
    return load_live(context.warehouse, unless_newer_than=None if is_rollback else build.ds)


def load_live(warehouse: Warehouse, unless_newer_than: str | None = None) -> str | None:
    """Given a day, it leaves the store alone if another home has loaded it with a later one."""
    settings = warehouse.settings
    with locked(f"{settings.database}.serve"):
        build_log = BuildLog.read(warehouse)
        if unless_newer_than and (newer := baseline.newer_release(settings, build_log, unless_newer_than)):
            log.warning("The store keeps the lists of %s, which were loaded from elsewhere.", newer.ds)
            return None
        live = build_log.require_live(settings.database)
        forgotten = ErasureLog(warehouse).forgotten()
        store = open_store(settings, live.build.settings.definitions)  # after a rollback, they need not be today's
        release = Release(live.release_id, live.build_id, live.ds)
        loaded.note(settings)
        warehouse.on_engine(lambda engine: store.load(release, _records(warehouse, engine, live), forgotten=forgotten))
    return live.release_id


def _records(warehouse: Warehouse, engine: Engine, live: LogEntry) -> Records:
    """Each kind is read only as the store takes it."""

    def read(file: str, rows: int, **values: Any) -> Iterator[tuple[str, str]]:
        (query,) = warehouse.render(f"serve/{file}.sql", release=live, **values)
        for table in _read_ahead(engine.sql_in_order(query, ["record_key"], rows)):
            for batch in table.to_batches(1000):
                yield from zip(batch["record_key"].to_pylist(), batch["record"].to_pylist(), strict=True)

    records: dict[str, Iterable[tuple[str, str]]] = {
        SHOWN: shown_record(warehouse.settings),
        BASELINE: baseline.store_record(live),
        "items": read("items", live.figures.rows["items"]),
    }
    if warehouse.settings.serving.model:  # first, since it takes one core and `run --out` can use the others meanwhile
        records[MODEL] = served_model.model_records(engine, live)
        job = live.build.job(live.figures)
        records[HISTORIES] = read("histories", live.figures.pairs // _HISTORY_ITEMS_PER_ENTRY, is_plain=job.is_plain)
    for definition in live.build.settings.definitions:
        records[definition.name] = read("list", live.figures.rows[definition.name], list=definition)
    return records


def _read_ahead(parts: Iterator[T]) -> Iterator[T]:
    """The same parts, each fetched while the one before it is used."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, parts, None)
        while (part := coming.result()) is not None:
            coming = pool.submit(next, parts, None)
            yield part
