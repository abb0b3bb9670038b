"""Numbers the items in (L, id) order, which is the tie order, and packs each user's history."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from covisit_spark.errors import CovisitError
from covisit_spark.figures import Bots, Indexed
from covisit_spark.kernels.core.rows import starts_of
from covisit_spark.kernels.counting.log import DAY_MILLISECONDS
from covisit_spark.runtime.job import Job
from covisit_spark.runtime.match import NO_PAIRS, SAMPLE, require_match
from covisit_spark.runtime.packing import in_tables, slices
from covisit_spark.runtime.versions import to_arrow
from covisit_spark.runtime.workers import count_cores, map_batches, share, wake_workers

_PAIRS_AT_ONCE = 500_000


def run(spark: SparkSession, args: Job) -> Indexed:
    marked = args.read(spark, "basic")
    basic = marked.where(~F.col("bot"))
    with ThreadPoolExecutor() as pool:
        waking = pool.submit(wake_workers, spark)
        bots = _bots(marked)
        if args.details and marked.isEmpty():
            raise CovisitError(NO_PAIRS)
        if bots.count and basic.isEmpty():
            raise CovisitError(f"Every user has over {args.method.max_user_items} items. Raise max_user_items.")
        if args.min_catalogue_match:
            _check_match(spark, args, args.min_catalogue_match)
        _number(spark, args, basic)
        waking.result()
    return Indexed(bots, count_cores(spark))  # last, when executors have had work to join for


def _number(spark: SparkSession, args: Job, basic: DataFrame) -> None:
    recent = F.coalesce(F.col("last_time") >= args.end - args.method.trend.days * DAY_MILLISECONDS, F.lit(True))
    in_periods = [F.count_if(F.col("periods").bitwiseAND(1 << n) > 0) for n in range(len(args.periods))]
    counts = {"users": F.count("*"), "recent_users": F.count_if(recent), "period_users": F.array(*in_periods)}
    popularity = basic.groupBy("item_id").agg(*(column.alias(name) for name, column in counts.items()))
    number = F.row_number().over(Window.orderBy("users", "item_id")) - 1
    args.write(popularity.select(number, "item_id", *counts), "item_index")

    ids = to_arrow(args.read(spark, "item_index").select("item_no", "item_id")).sort_by("item_no")["item_id"]
    args.write(_histories(basic, ids.combine_chunks(), _weight(args)), "histories")


def _histories(basic: DataFrame, ids: pa.Array, weight: Column | None) -> DataFrame:
    """`basic` is written user by user, so most histories are whole before the shuffle, which then moves few rows."""
    shared = share(basic.sparkSession, ids)

    def parts(batches: Iterator[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
        ids = shared.load()
        for pairs in in_tables(batches, max(_PAIRS_AT_ONCE, 4 * len(ids))):  # each hashes all the ids
            users, items = pairs["user_id"].dictionary_encode().combine_chunks(), pc.index_in(pairs["item_id"], ids)
            keys = np.asarray(users.indices, np.int64) * len(ids) + np.asarray(items)
            order = np.argsort(keys, kind="stable")
            cells = items.take(order).combine_chunks()
            if weight is not None:
                cells = pa.StructArray.from_arrays([cells, np.asarray(pairs["weight"])[order]], ["item_no", "weight"])
            starts = starts_of(np.bincount(users.indices)).astype(np.int32)
            for some in slices(len(users.dictionary)):
                edges = starts[some[0] : some[-1] + 2]
                part = pa.ListArray.from_arrays(edges - edges[0], cells[edges[0] : edges[-1]])
                yield {"user_id": users.dictionary.take(some), "part": part}

    pairs = basic.select("user_id", "item_id", *([] if weight is None else [weight.alias("weight")]))
    cell = "int" if weight is None else "struct<item_no: int, weight: double>"
    found = map_batches(pairs, parts, f"user_id string, part array<{cell}>").repartition("user_id")
    users = found.groupBy("user_id").agg(F.collect_list("part").alias("parts"))
    whole = F.when(F.size("parts") == 1, F.col("parts")[0]).otherwise(F.sort_array(F.flatten("parts")))
    if weight is None:
        return users.select("user_id", whole, F.lit(None).cast("array<double>"))
    return users.select("user_id", whole.alias("cells")).select("user_id", "cells.item_no", "cells.weight")


def _bots(marked: DataFrame) -> Bots:
    count, pairs = marked.where("bot").agg(F.count_distinct("user_id"), F.count("*")).collect()[0]
    return Bots(count, pairs)


def _check_match(spark: SparkSession, args: Job, least: float) -> None:
    """Stop if a source's ids are spelled unlike the catalogue's, which would leave nothing but fill."""
    catalogue = args.read(spark, "items").select("item_id", F.lit(1).alias("listed"))
    # Not from basic, which remembers only one source for a pair.
    matched = args.events(spark).select("source", "item_id").distinct().join(catalogue, "item_id", "left")
    for source, items, found in matched.groupBy("source").agg(F.count("*"), F.count("listed")).collect():
        missing = matched.where((F.col("source") == source) & F.col("listed").isNull())
        require_match(f"source {source}", items, found, least, partial(_samples, missing, catalogue))


def _samples(*frames: DataFrame) -> list[list[str]]:
    return [[row.item_id for row in frame.orderBy("item_id").limit(SAMPLE).collect()] for frame in frames]


def _weight(args: Job) -> Column | None:
    """What a pair counts for in its user's history, or None if all count 1."""
    half_life, weight = args.method.half_life_days, F.coalesce("weight", F.lit(1.0))
    if not half_life:
        return weight if args.is_weighted else None
    age = F.greatest(F.lit(0), args.end - F.col("last_time")) / DAY_MILLISECONDS
    return weight * F.pow(0.5, age / half_life)
