"""Loads whatever is live into the serving store, so that the store follows publishing and rollback alike."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
from airflow.sdk import Context
from pyspark.sql import DataFrame, SparkSession

from covisit.settings import Settings
from covisit.settings.home import locked
from covisit.steps import served_model
from covisit.stores import Release, loaded, open_store
from covisit.stores.base import HISTORIES, MODEL, SHOWN, shown_record
from covisit.warehouse import hive
from covisit.warehouse.build import Build
from covisit.warehouse.erasures import Erasures
from covisit.warehouse.ledger import Entry, Ledger
from covisit.warehouse.releases import key_ranges
from covisit.warehouse.spark import on_spark
from covisit_spark.runtime.versions import to_arrow


def run(build: Build, context: Context) -> str:
    return load_live(build.settings)


def load_live(settings: Settings) -> str:
    with locked(f"{settings.database}.serve"):
        with hive.connect(settings) as warehouse:
            live = Ledger.read(warehouse).require_live(settings.database)
            forgotten = Erasures(warehouse).forgotten()
        lists = live.build.settings.definitions  # which after a rollback need not be today's
        kinds = {"items": ("item_id", _item(live.build.settings))} | {
            each.name: (each.shape.key, "entries") for each in lists
        }

        def load(spark: SparkSession) -> None:
            records: dict[str, Iterable[tuple[str, str]]] = {SHOWN: shown_record(settings)}
            records |= {kind: _records(spark, settings.database, live, kind, *kinds[kind]) for kind in kinds}
            if settings.serving.model:
                records[MODEL] = served_model.model(spark, live)
                records[HISTORIES] = _streamed(served_model.histories(spark, live), "user_id", live.figures.pairs // 5)
            release = Release(live.release_id, live.build_id, live.ds)
            open_store(settings, lists).load(release, records, forgotten=forgotten)

        loaded.note(settings)
        on_spark(settings, load)
    return live.release_id


def _item(settings: Settings) -> str:
    """Without the column of vectors, which would be most of every answer."""
    attributes = "coalesce(attributes, map())"
    if settings.vectors:
        attributes = f"map_filter({attributes}, (name, _) -> hex(name) != '{settings.vectors.encode().hex().upper()}')"
    return f"named_struct('eligible', eligible, 'attributes', {attributes})"


def _records(
    spark: SparkSession, database: str, live: Entry, kind: str, key: str, value: str
) -> Iterator[tuple[str, str]]:
    rows = spark.table(f"{database}.{kind}_by_release").where(f"release_id = '{live.release_id}'")
    documents = rows.selectExpr(key, f"to_json({value}, map('ignoreNullFields', 'false'))")
    yield from _streamed(documents, key, live.figures.rows[kind])


def _streamed(documents: DataFrame, key: str, rows: int) -> Iterator[tuple[str, str]]:
    """`rows` is their size, in a list's entries."""
    first, *others = key_ranges(documents, key, rows)
    table = to_arrow(first)
    with ThreadPoolExecutor(1) as pool:
        for part in others:
            coming = pool.submit(to_arrow, part)  # while the store takes this one
            yield from _pairs(table)
            table = coming.result()
    yield from _pairs(table)


def _pairs(table: pa.Table) -> Iterator[tuple[str, str]]:
    for keys, values in (batch.columns for batch in table.to_batches(1000)):
        yield from zip(keys.to_pylist(), values.to_pylist(), strict=True)
