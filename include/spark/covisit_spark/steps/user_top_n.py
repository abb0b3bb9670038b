"""Guess you like: each shard of users sums the stored neighbours of their histories, or ranks their candidates."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.counting.log import COLUMNS
from covisit_spark.kernels.learning.ranker import ranked_lists
from covisit_spark.kernels.learning.signals import Signals
from covisit_spark.kernels.learning.trails import held_by, trails_of
from covisit_spark.kernels.ranking.recommend import recommend
from covisit_spark.kernels.ranking.similar import source_names
from covisit_spark.runtime.job import Job
from covisit_spark.runtime.learning import read_counts, read_numbers, read_trees, trails_in
from covisit_spark.runtime.packing import by_number, entries, slices
from covisit_spark.runtime.stored import Listing, in_ranges, read_fill_index, read_listing
from covisit_spark.runtime.versions import to_arrow
from covisit_spark.runtime.workers import count_shards, map_batches, share
from covisit_spark.settings.lists import PER_USER
from covisit_spark.settings.method import Method

_SCHEMA = f"user_id string, entries array<{PER_USER.struct}>"
_STORED = ("items", "co", "score")
_PAIRS_AT_ONCE = 5_000_000


def run(spark: SparkSession, args: Job) -> None:
    method, listing = args.method, read_listing(spark, args)
    # One by one, so that the driver never holds two of them.
    shared = share(spark, (listing, read_fill_index(spark, args, listing.items)))
    stored, users = share(spark, read_neighbours(spark, args)), args.read(spark, "histories")
    if not args.is_plain:
        learnt = share(spark, (read_numbers(spark, args, listing), read_counts(spark, args), read_trees(spark, args)))
        users = args.read(spark, "log").where("user_id IS NOT NULL").select("user_id", *COLUMNS)

    def lister() -> Callable[[pa.RecordBatch], Rows]:
        ((_, items), index), neighbours = shared.load(), stored.load()
        if args.is_plain:
            return lambda batch: recommend(_histories(batch), neighbours, items, index, method, keys=batch["user_id"])
        numbers, counts, trees = learnt.load()
        signals = Signals(counts, neighbours, items, index, method, args.prediction)
        return lambda batch: ranked_lists(trails_in(batch, numbers, args), signals, trees, keys=batch["user_id"])

    def choose(batches: Iterator[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
        if not (gathered := list(batches)):
            return
        lists, listing = lister(), shared.load()[0]
        # In order of id, so that a reader of some users can pass over most of a file.
        table = pa.Table.from_batches(gathered).sort_by("user_id").combine_chunks()
        for part in slices(table.num_rows):
            (batch,) = table.slice(part[0], len(part)).to_batches()
            yield {"user_id": batch["user_id"], "entries": _entries(lists(batch), listing, method)}

    if args.is_plain:  # after each null list, Spark's Arrow writer walks the whole batch again
        users = users.withColumn("weights", F.coalesce("weights", F.array()))
    shards = users.repartition(count_shards(spark, args, args.figures.pairs), "user_id")
    args.write(map_batches(shards, choose, _SCHEMA), "user_top_n")


def for_history(spark: SparkSession, args: Job, listing: Listing, events: Rows) -> list[dict[str, Any]]:
    """The list of one row like the packed log's, in the listing's numbers."""
    items, index, method = listing.items, read_fill_index(spark, args, listing.items), args.method
    trails = trails_of(events, args.prediction, len(listing.ids))
    rows = to_arrow(_neighbours(spark, args).where(F.col("item_no").isin(items.head[trails.items].tolist())))
    neighbours = by_number(rows.to_batches(), "item_no", _STORED, args.figures.items)
    if args.is_plain:
        lists = recommend(held_by(trails).rows, neighbours, items, index, method)
    else:
        signals = Signals(read_counts(spark, args), neighbours, items, index, method, args.prediction)
        lists = ranked_lists(trails, signals, read_trees(spark, args))
    return list(_entries(lists, listing, method)[0].as_py())


def read_neighbours(spark: SparkSession, args: Job) -> Rows:
    """Those of every item."""
    count = args.figures.items
    step = max(1, _PAIRS_AT_ONCE // min(args.method.kept or count, count))
    return by_number(in_ranges(_neighbours(spark, args), "item_no", count, step), "item_no", _STORED, count)


def _neighbours(spark: SparkSession, args: Job) -> DataFrame:
    return args.read(spark, "top_n", args.build_id).where(F.col("item_users") > 0).select("item_no", *_STORED)


def _histories(batch: pa.RecordBatch) -> Rows:
    return Rows.from_arrow(batch, ["items", "weights"] if len(pc.list_flatten(batch["weights"])) else ["items"])


def _entries(lists: Rows, listing: Listing, method: Method) -> pa.ListArray:
    because = lists.columns["because"]
    return entries(
        lists,
        item_id=listing.ids.take(lists.columns["items"]),
        score=lists.columns["score"],
        source=pa.array(source_names(method)).take(lists.columns["source"]),
        because_id=listing.ids.take(pa.array(because, mask=because < 0)),
    )
