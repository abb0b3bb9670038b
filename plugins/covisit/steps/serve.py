"""Loads whatever is live into the serving store, so that the store follows publishing and rollback alike."""

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import islice, pairwise
from typing import Any

import pyarrow as pa

from covisit.live.about import About
from covisit.outcomes.tables import OutcomeRows
from covisit.settings.home import locked
from covisit.steps import baseline, served_model
from covisit.steps.context import StepContext
from covisit.stores import Release, Store, loaded, open_store
from covisit.stores.base import ABOUT, BASELINE, HISTORIES, LEFT_OUT, MODEL, OUTCOMES, SHOWN, shown_record
from covisit.warehouse.base import Warehouse
from covisit.warehouse.build_log import BuildLog, LogEntry
from covisit.warehouse.erasures import ErasureLog
from covisit_spark.runtime.engine import Engine
from covisit_spark.runtime.forgotten import Forgotten

log = logging.getLogger(__name__)
#: Records, as pairs of a key and its JSON text.
Pairs = Iterable[tuple[str, str]]
_PARTS_AT_ONCE = 3
_MODEL_RECORDS_PER_PART = 100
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
        loaded.note(settings)
        warehouse.on_engine(lambda engine: _load(store, warehouse, engine, live, forgotten))
    return live.release_id


def _load(store: Store, warehouse: Warehouse, engine: Engine, live: LogEntry, forgotten: Forgotten) -> None:
    release = Release(live.release_id, live.build_id, live.ds)
    small = {SHOWN: shown_record(warehouse.settings), BASELINE: baseline.store_record(live)}
    small[ABOUT] = About.of(live).records()
    if live.figures.has_outcomes:
        small[OUTCOMES] = OutcomeRows.read(warehouse, live.model_id).records()
    with ThreadPoolExecutor(_PARTS_AT_ONCE) as pool:
        store.load(release, small | _read_ahead(_parts(warehouse, engine, live), pool), forgotten=forgotten)


def _parts(warehouse: Warehouse, engine: Engine, live: LogEntry) -> dict[str, Iterator[Pairs]]:
    """The records of each kind, in parts. Nothing is read until a part is asked for."""

    def read(file: str, rows: int, **values: Any) -> Iterator[Pairs]:
        (query,) = warehouse.render(f"{file}.sql", release=live, **values)
        yield from map(_pairs, engine.sql_in_order(query, ["record_key"], rows))

    parts = {"items": read("serve/items", live.figures.rows["items"])}
    if live.figures.left_out or live.build.settings.max_idle_days:
        parts[LEFT_OUT] = read("left_out", live.figures.rows["items"])
    for definition in live.build.settings.definitions:
        parts[definition.name] = read("serve/list", live.figures.rows[definition.name], list=definition)
    if warehouse.settings.serving.model:
        job = live.build.job(live.figures)
        parts[HISTORIES] = read(
            "serve/histories", live.figures.pairs // _HISTORY_ITEMS_PER_ENTRY, is_plain=job.is_plain
        )
        model = served_model.model_records(engine, live)
        parts[MODEL] = iter(lambda: list(islice(model, _MODEL_RECORDS_PER_PART)), [])
    return parts


def _pairs(table: pa.Table) -> Pairs:
    for batch in table.to_batches(1000):
        yield from zip(batch["record_key"].to_pylist(), batch["record"].to_pylist(), strict=True)


def _read_ahead(parts: dict[str, Iterator[Pairs]], pool: Executor) -> dict[str, Pairs]:
    """While the store takes one part, the next is fetched, and so is the first of the next kind.

    The model is begun at once, since all of it must be read before its first part can be given.
    """
    coming: dict[str, Future[Pairs | None]] = {}

    def fetch(kind: str | None) -> None:
        if kind in parts and kind not in coming:
            coming[kind] = pool.submit(next, parts[kind], None)

    def records(kind: str, next_kind: str | None) -> Pairs:
        for wanted in (kind, next_kind, MODEL):
            fetch(wanted)
        while (part := coming.pop(kind).result()) is not None:
            fetch(kind)
            yield from part

    return {kind: records(kind, next_kind) for kind, next_kind in pairwise([*parts, None]) if kind}
