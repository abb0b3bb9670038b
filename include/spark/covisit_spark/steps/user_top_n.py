"""Guess you like: each shard of users sums the stored neighbours of their histories."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from covisit_spark.errors import CovisitError
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.ranking.recommend import recommend
from covisit_spark.kernels.ranking.similar import source_names
from covisit_spark.kernels.vectors.fill_index import FillIndex
from covisit_spark.runtime.job import Job
from covisit_spark.runtime.packing import entries, from_bytes, gather, item_numbers, slices
from covisit_spark.runtime.stored import Listing, read_fill_index, read_listing
from covisit_spark.runtime.workers import map_batches, share
from covisit_spark.settings.lists import PER_USER
from covisit_spark.settings.method import Method

_SCHEMA = f"user_id string, entries array<{PER_USER.struct}>"
_STORED = ("items", "co", "score")


def run(spark: SparkSession, args: Job) -> None:
    method, item_count, shards = args.method, args.figures.items, args.shards
    listing = read_listing(spark, args)
    shared = share(spark, (listing, read_fill_index(spark, args, listing.items)))

    def choose(batches: Iterator[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
        users: list[pa.RecordBatch] = []

        def neighbour_rows() -> Iterator[pa.RecordBatch]:
            for batch in batches:
                is_user = batch["user_id"].is_valid()
                users.append(batch.select(["user_id", "history", "weights"]).filter(is_user))
                yield batch.select(["item_no", *_STORED]).filter(pc.invert(is_user))

        neighbours, (listing, fill_index) = _by_item(neighbour_rows(), item_count), shared.load()
        histories = pa.Table.from_batches(users).rename_columns({"history": "items"})
        # In order of id, so that a reader of some users can pass over most of a file.
        histories = histories.sort_by("user_id").combine_chunks()
        names = ["items", "weights"] if len(pc.list_flatten(histories["weights"])) else ["items"]
        for part in slices(histories.num_rows):
            (batch,) = histories.slice(part[0], len(part)).to_batches()
            lists = _lists(Rows.from_arrow(batch, names), neighbours, listing, fill_index, method)
            yield {"user_id": batch["user_id"], "entries": lists}

    # Every shard is sent all the neighbours through the shuffle, so that they never pass through the driver.
    neighbours = _neighbours(spark, args).withColumn("shard", F.explode(F.sequence(F.lit(0), F.lit(shards - 1))))
    histories = args.read(spark, "histories").withColumnRenamed("items", "history")
    histories = histories.withColumn("shard", F.pmod(F.hash("user_id"), F.lit(shards)))
    both = histories.unionByName(neighbours, allowMissingColumns=True).repartitionById(shards, "shard")
    # After each null list, Spark's Arrow writer walks the whole batch again.
    both = both.withColumns({name: F.coalesce(name, F.array()) for name in ("history", "weights")})
    args.write(map_batches(both, choose, _SCHEMA), "user_top_n")


def for_basket(spark: SparkSession, args: Job, basket: Sequence[str]) -> tuple[list[dict[str, Any]], list[str]]:
    """The list of a user who has just these items, and those of them that are unknown."""
    listing = read_listing(spark, args)
    found = dict(zip(basket, pc.index_in(pa.array(basket, pa.string()), listing.ids).to_pylist(), strict=True))
    numbers = sorted(number for number in found.values() if number is not None)
    history = [number for number in numbers if number < args.figures.items]
    if not history:
        raise CovisitError(f"None of {', '.join(basket)} has events in the published build. Check the ids.")
    listing.items.eligible[numbers[len(history) :]] = False  # in the basket, though in no history
    rows = _neighbours(spark, args).where(F.col("item_no").isin(history)).toArrow()
    histories = Rows(np.array([0, len(history)]), {"items": np.array(history, np.int32)})
    neighbours = _by_item(iter(rows.to_batches()), args.figures.items)
    lists = _lists(histories, neighbours, listing, read_fill_index(spark, args, listing.items), args.method)
    return lists[0].as_py(), [item for item, number in found.items() if number is None]


def _neighbours(spark: SparkSession, args: Job) -> DataFrame:
    return args.read(spark, "top_n", args.build_id).where(F.col("item_users") > 0).select("item_no", *_STORED)


def _by_item(batches: Iterator[pa.RecordBatch], item_count: int) -> Rows:
    """Neighbours with one row per item number, which is empty for an item that was not sent."""
    numbers = []

    def noted() -> Iterator[Rows]:
        for batch in batches:
            numbers.append(item_numbers(batch))
            yield from_bytes(batch, _STORED)

    rows = gather(noted(), _STORED)
    assert rows is not None
    sent = np.concatenate(numbers)
    places = np.full(item_count, len(sent))
    places[sent] = np.arange(len(sent))
    return Rows(np.append(rows.starts, rows.starts[-1]), rows.columns).take(places)


def _lists(histories: Rows, neighbours: Rows, listing: Listing, fill_index: FillIndex, method: Method) -> pa.ListArray:
    lists = recommend(histories, neighbours, listing.items, fill_index, method)
    because = lists.columns["because"]
    return entries(
        lists,
        item_id=listing.ids.take(lists.columns["items"]),
        score=lists.columns["score"],
        source=pa.array(source_names(method)).take(lists.columns["source"]),
        because_id=listing.ids.take(pa.array(because, mask=because < 0)),
    )
