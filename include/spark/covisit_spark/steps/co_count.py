"""co(a, b) without a join: each shard owns some items, and adds up the histories of their users."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.counting.count import Counter, compact
from covisit_spark.runtime.job import Job
from covisit_spark.runtime.packing import gather, slices, to_bytes
from covisit_spark.runtime.stored import read_listing
from covisit_spark.runtime.workers import map_batches, share


def run(spark: SparkSession, args: Job) -> None:
    method, item_count, shards = args.method, args.figures.items, args.shards
    items = share(spark, read_listing(spark, args).items)

    def count(batches: Iterator[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
        parts = (compact(Rows.from_arrow(batch, ["items"]), item_count) for batch in batches)
        histories, task = gather(parts, ["items"]), TaskContext.get()
        if histories is None or task is None:
            return
        owned = np.arange(task.partitionId(), item_count, shards, dtype=np.int32)
        counter = Counter(histories, items.load(), method, owned)
        for part in slices(len(owned)):
            pairs = to_bytes(counter.count(owned[part]))
            walk = pairs.get("walk", pa.nulls(len(part), pa.binary()))
            yield {"item_no": owned[part], "items": pairs["items"], "co": pairs["co"], "walk": walk}

    # Items are numbered by popularity, so dealing them out in turn gives each shard the same work.
    touched = F.array_distinct(F.transform("items", lambda item: item % shards))
    histories = args.read(spark, "histories").select(F.explode(touched).alias("shard"), "items")
    sharded = histories.repartitionById(shards, "shard").select("items")
    schema = "item_no int, items binary, co binary, walk binary"
    args.write(map_batches(sharded, count, schema), "co_count")
