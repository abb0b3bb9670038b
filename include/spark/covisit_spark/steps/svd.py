"""Singular values, item vectors and connected pieces. The passes over the pairs run on the workers."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from covisit_spark.kernels.core.bits import LANES
from covisit_spark.kernels.vectors.pieces import merge_pieces, pieces
from covisit_spark.kernels.vectors.svd import Multiplier, decompose, factors
from covisit_spark.runtime import machine
from covisit_spark.runtime.job import Job
from covisit_spark.runtime.packing import gather_histories, slices
from covisit_spark.runtime.versions import to_arrow
from covisit_spark.runtime.workers import Shared, count_shards, map_batches, share
from covisit_spark.settings.method import Method

_SCHEMA = "item_no int, piece int, vector array<double>"


def run(spark: SparkSession, args: Job) -> list[float]:
    users = np.array(to_arrow(args.read(spark, "item_index").select("item_no", "users")).sort_by("item_no")["users"])
    args.write(solve(args.read(spark, "histories").select("items"), users, args.method, args), "svd")
    return list(args.read(spark, "svd").where(F.col("item_no") == -1).collect()[0].vector)


def solve(histories: DataFrame, users: NDArray[np.int64], method: Method, args: Job) -> DataFrame:
    """The table's rows, given each user's `items` and each item's L."""
    pairs = int(users.sum())
    if pairs <= args.shard_pairs:
        return _in_one_task(histories.coalesce(1), share(histories.sparkSession, users), method, args.figures.cores)
    return _across_shards(histories.repartition(count_shards(histories.sparkSession, args, pairs)), users, method)


def _in_one_task(histories: DataFrame, shared: Shared[NDArray[np.int64]], method: Method, cores: int) -> DataFrame:
    """With one shard, its task runs every pass, on its machine's cores, without handing the basis back and forth."""

    def passes(batches: Iterator[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
        rows, users = gather_histories(batches), shared.load()
        assert rows is not None
        with ThreadPoolExecutor(threads := max(1, min(cores, machine.CORES))) as pool:
            found = factors(rows, users, method, threads, pool.map)
        yield from _table(*found)

    return map_batches(histories, passes, _SCHEMA)


def _across_shards(histories: DataFrame, users: NDArray[np.int64], method: Method) -> DataFrame:
    spark = histories.sparkSession
    shared = share(spark, users)

    def multiply(strips: NDArray[np.float64]) -> NDArray[np.int64]:
        shared_strips = share(spark, strips)

        def part(batches: Iterator[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
            if rows := gather_histories(batches):
                product = Multiplier(rows, shared.load(), method)(shared_strips.load()).reshape(-1, LANES)
                for block in slices(len(product)):
                    yield {"first": block[:1], "cells": pa.array([product[block].tobytes()])}

        parts = map_batches(histories, part, "first int, cells binary").repartition("first")
        blocks = to_arrow(map_batches(parts, _add_blocks, "first int, cells binary")).sort_by("first")
        return np.frombuffer(bytearray().join(blocks["cells"].to_pylist()), np.int64).reshape(strips.shape)

    def link(batches: Iterator[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
        if rows := gather_histories(batches):
            yield {"labels": pa.array([pieces(rows, len(shared.load())).tobytes()])}

    histories.persist()
    try:
        values, vectors = decompose(multiply, users, method)
        labels = map_batches(histories, link, "labels binary").toLocalIterator()
        piece = reduce(merge_pieces, (np.frombuffer(row.labels, np.int32).copy() for row in labels))
    finally:
        histories.unpersist()
    result = share(spark, (values, vectors, piece))
    return map_batches(spark.range(0, 1, 1, 1), lambda _: _table(*result.load()), _SCHEMA)


def _add_blocks(batches: Iterator[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
    sums: dict[int, Any] = {}
    for batch in batches:
        for first, cells in zip(batch["first"].to_pylist(), batch["cells"], strict=True):
            sums[first] = sums.get(first, 0) + np.frombuffer(cells.as_buffer(), np.int64)
    for first, total in sums.items():
        yield {"first": pa.array([first], pa.int32()), "cells": pa.array([total.tobytes()])}


def _table(
    values: NDArray[np.float64], vectors: NDArray[np.float64], piece: NDArray[np.int32]
) -> Iterator[dict[str, Any]]:
    def rows(numbers: NDArray[np.int32], labels: NDArray[np.int32], matrix: NDArray[np.float64]) -> dict[str, Any]:
        offsets = pc.multiply(np.arange(len(matrix) + 1), matrix.shape[1]).cast(pa.int32())
        return {"item_no": numbers, "piece": labels, "vector": pa.ListArray.from_arrays(offsets, matrix.ravel())}

    yield rows(np.array([-1], np.int32), np.array([-1], np.int32), values[np.newaxis])
    for block in slices(len(vectors)):
        yield rows(block, piece[block], vectors[block])
