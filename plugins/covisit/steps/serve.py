"""Loads whatever is live into the serving store, so that the store follows publishing and rollback alike."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from airflow.sdk import Context

from covisit import hive
from covisit.build import Build
from covisit.home import locked
from covisit.ledger import Ledger
from covisit.spark import on_spark

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

#: Spark Connect holds a whole result on its heap, however slowly the client reads it.
_ROWS_AT_ONCE = 1_500_000
#: Each kind of record, with its key and its value.
_RECORDS = {
    "items": ("item_id", "named_struct('eligible', eligible, 'attributes', coalesce(attributes, map()))"),
    "similar_items": ("item_id", "entries"),
    "user_recommendations": ("user_id", "entries"),
}


def is_wanted(build: Build) -> bool:
    return build.settings.serving.store != "none"


def run(build: Build, context: Context) -> str:
    from covisit.stores import Release, open_store

    settings = build.settings
    with locked(f"{settings.database}.serve"):
        with hive.connect(settings) as warehouse:
            live = Ledger.read(warehouse).require_live(settings.database)

        def records(spark: "SparkSession", kind: str) -> Iterator[tuple[str, str]]:
            key, value = _RECORDS[kind]
            rows = spark.table(f"{settings.database}.{kind}_by_release").where(f"release_id = '{live.release_id}'")
            parts = live.figures["rows"][kind] // _ROWS_AT_ONCE + 1
            for part in range(parts):
                some = rows.where(f"pmod(hash({key}), {parts}) = {part}")
                documents = some.selectExpr(key, f"to_json({value}, map('ignoreNullFields', 'false'))")
                yield from ((row[0], row[1]) for row in documents.toLocalIterator())

        store, release = open_store(settings), Release(live.release_id, live.build_id, live.ds)
        on_spark(settings, lambda spark: store.load(release, {kind: records(spark, kind) for kind in _RECORDS}))
    return live.release_id
