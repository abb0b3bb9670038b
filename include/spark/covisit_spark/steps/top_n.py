"""Similar items: each item's stored neighbours, and its list, cut to length and filled."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from covisit_spark.kernels.ranking.similar import neighbours, similar_lists
from covisit_spark.runtime.job import Job
from covisit_spark.runtime.packing import from_bytes, item_entries, item_numbers, slices, to_bytes
from covisit_spark.runtime.stored import read_fill_index, read_listing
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
    shared = share(spark, (listing, read_fill_index(spark, args, listing.items)))

    def choose(batches: Iterator[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
        (ids, items), fill_index = shared.load()
        for whole in batches:
            for batch in (whole.slice(part[0], len(part)) for part in slices(whole.num_rows)):
                wanted = item_numbers(batch)
                best = neighbours(wanted, from_bytes(batch, batch.column_names[1:]), items, fill_index, method, users)
                lists = similar_lists(wanted, best, items, fill_index, method)
                stored = best if method.neighbours == "all" else best.head(method.neighbours)
                yield {
                    "item_no": wanted,
                    "item_id": ids.take(wanted),
                    "item_users": items.users[wanted].astype(np.int64),
                    **to_bytes(stored),
                    "entries": item_entries(lists, ids, method),
                }

    pairs = args.read(spark, MEASURES[method.measure].step)
    if "swing" in method.evidence:
        pairs = pairs.withColumnRenamed("walk", "swing")
    pairs = pairs.select(
        [name for name in pairs.columns if name in ("item_no", "items", "co", "score", *method.evidence)]
    )
    if len(listing.ids) > args.figures.items:
        empty = [F.lit(b"") for _ in pairs.columns[1:]]
        cold = spark.range(args.figures.items, len(listing.ids)).select(F.col("id").cast("int"), *empty)
        pairs = pairs.union(cold)
    args.write(map_batches(pairs, choose, _SCHEMA), "top_n")
