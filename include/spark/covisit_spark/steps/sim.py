"""E(a, b), the shared users expected by chance, from iteminfo and userinfo. sim is co / E. π comes from XCom."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.counting.expected import expected
from covisit_spark.runtime.job import Job
from covisit_spark.runtime.packing import from_bytes, to_bytes
from covisit_spark.runtime.workers import map_batches


def run(spark: SparkSession, args: Job) -> None:
    pi = args.figures.pi

    def expect(batches: Iterator[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
        for batch in batches:
            pairs, histograms = from_bytes(batch, ["fi"]), Rows.from_arrow(batch, ["fu", "users"])
            values = Rows(pairs.starts, {"expected": expected(pairs, histograms, pi)})
            yield {name: batch[name] for name in ("item_no", "items", "co")} | to_bytes(values)

    both = args.read(spark, "iteminfo").join(args.read(spark, "userinfo"), "item_no", "inner")
    schema = "item_no int, items binary, co binary, expected binary"
    args.write(map_batches(both, expect, schema), "sim")
