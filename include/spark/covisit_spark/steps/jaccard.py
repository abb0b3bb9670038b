"""Each item's best neighbours by co / (L(a) + L(b) − co), or with `neighbours: all`, every pair."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from covisit_spark.kernels.ranking.rank import rank
from covisit_spark.runtime.job import Job
from covisit_spark.runtime.packing import from_bytes, item_numbers, to_bytes
from covisit_spark.runtime.stored import read_listing
from covisit_spark.runtime.workers import map_batches, share


def run(spark: SparkSession, args: Job) -> None:
    method, users = replace(args.method, measure="jaccard"), args.figures.users
    shared = share(spark, read_listing(spark, args).items)

    def score(batches: Iterator[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
        items = shared.load()
        for batch in batches:
            pairs = from_bytes(batch, ["items", "co"])
            best = rank(item_numbers(batch), pairs, items, method, users, rules=method.neighbours != "all")
            yield {"item_no": batch["item_no"]} | to_bytes(best)

    counts = args.read(spark, "co_count").select("item_no", "items", "co")
    schema = "item_no int, items binary, co binary, score binary"
    args.write(map_batches(counts, score, schema), "jaccard")
