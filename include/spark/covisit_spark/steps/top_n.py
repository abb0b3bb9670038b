"""Similar items: each item's stored neighbours, and its list, cut to length and filled."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from covisit_spark.kernels.core.items import Items
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.ranking.similar import neighbours, similar_lists, with_variants
from covisit_spark.kernels.vectors.fill_index import FillIndex
from covisit_spark.kernels.vectors.likeness import LENT
from covisit_spark.runtime.job import Job
from covisit_spark.runtime.match import warn_of_unknown_pins
from covisit_spark.runtime.packing import by_number, from_bytes, item_entries, item_numbers, slices, to_bytes
from covisit_spark.runtime.stored import read_fill_index, read_listing
from covisit_spark.runtime.versions import to_arrow
from covisit_spark.runtime.workers import map_batches, share
from covisit_spark.settings.lists import PER_ITEM
from covisit_spark.settings.method import MEASURES

_SCHEMA = (
    "item_no int, item_id string, item_users bigint, items binary, co binary, score binary, "
    f"entries array<{PER_ITEM.struct}>"
)


def run(spark: SparkSession, args: Job) -> None:
    method, users = args.method, args.figures.users
    listing = read_listing(spark, args)
    warn_of_unknown_pins(method, listing.ids)
    pairs, index = _pairs(spark, args), read_fill_index(spark, args, listing.items)
    if method.borrows:
        index = index.lending(_lent(pairs, listing.items, index, args))
    shared = share(spark, (listing, index))
    del index  # gigabytes for a large catalogue, which only the workers need from here on

    def choose(batches: Iterator[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
        (ids, items), fill_index = shared.load()
        for whole in batches:
            for batch in (whole.slice(part[0], len(part)) for part in slices(whole.num_rows)):
                wanted = item_numbers(batch)
                best = neighbours(wanted, from_bytes(batch, batch.column_names[1:]), items, fill_index, method, users)
                if method.variant_of:
                    wanted, best = with_variants(wanted, best, items)
                lists = similar_lists(wanted, best, items, fill_index, method)
                stored = best if method.neighbours == "all" else best.head(method.neighbours)
                if method.variant_of:
                    stored = stored.where(stored.spread(items.head[wanted] == wanted))
                yield {
                    "item_no": wanted,
                    "item_id": ids.take(wanted),
                    "item_users": items.users[wanted].astype(np.int64),
                    **to_bytes(stored),
                    "entries": item_entries(lists, ids, method),
                }

    if len(listing.ids) > args.figures.items:
        empty = [F.lit(b"") for _ in pairs.columns[1:]]
        cold = spark.range(args.figures.items, len(listing.ids)).select(F.col("id").cast("int"), *empty)
        pairs = pairs.union(cold)
    args.write(map_batches(pairs, choose, _SCHEMA), "top_n")


def _pairs(spark: SparkSession, args: Job) -> DataFrame:
    method = args.method
    pairs = args.read(spark, MEASURES[method.measure].step)
    if "swing" in method.evidence:
        pairs = pairs.withColumnRenamed("walk", "swing")
    return pairs.select(
        [name for name in pairs.columns if name in ("item_no", "items", "co", "score", *method.evidence)]
    )


def _lent(pairs: DataFrame, items: Items, index: FillIndex, args: Job) -> Rows:
    """Every item's first few neighbours, for text fill. It ranks them once more, since any list may need any."""
    method, users, shared = args.method, args.figures.users, share(pairs.sparkSession, (items, index))
    length = LENT if method.neighbours == "all" else min(LENT, method.neighbours)

    def best(batches: Iterator[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
        items, index = shared.load()
        for batch in batches:
            wanted = item_numbers(batch)
            ranked = neighbours(wanted, from_bytes(batch, batch.column_names[1:]), items, index, method, users)
            yield {"item_no": wanted} | to_bytes(ranked.select("items").head(length))

    batches = to_arrow(map_batches(pairs, best, "item_no int, items binary")).to_batches()
    return by_number(batches, "item_no", ["items"], args.figures.items)
