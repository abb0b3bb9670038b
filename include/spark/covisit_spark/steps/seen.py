"""Each item by itself, before variants are pooled: its users, its first and last event, and whom it is counted as."""

import math
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from covisit_spark.kernels.core.families import SEEN, heads_of, with_earlier, with_seen
from covisit_spark.kernels.core.items import attribute
from covisit_spark.kernels.counting.log import DAY_MILLISECONDS
from covisit_spark.runtime.job import Job
from covisit_spark.runtime.stored import read_items
from covisit_spark.runtime.versions import from_arrow, to_arrow
from covisit_spark.steps.earlier_events import SCHEMA, Lookback, earlier_events

_SCHEMA = "item_id string, family string, counted_as string, own_users bigint, age double, idle double"


def run(spark: SparkSession, args: Job, lookback: Lookback | None) -> None:
    """A `lookback` is given where events before the window matter."""
    counted = replace(args, build_id=args.model_id)
    # A refresh does only what its settings are the first to ask for.
    is_refresh = args.build_id != args.model_id
    has_history = is_refresh and not args.read(spark, "item_history").isEmpty()
    if has_history and (lookback is None or not args.read(spark, "earlier_item_history").isEmpty()):
        return
    history = to_arrow(args.read(spark, "item_history")) if has_history else _in_window(spark, args)
    found = earlier_events(spark, args, lookback) if lookback else None
    # By way of this worker, since Spark overwrites no table that it is reading.
    earlier = None if found is None else to_arrow(found)
    if earlier:
        history = with_earlier(history, _in_days(earlier, args.end))
    if earlier or not has_history:
        counted.write(from_arrow(spark, history, _SCHEMA).coalesce(1), "item_history")
    if earlier:  # last, since a refresh takes these rows to mean that all is done
        counted.write(from_arrow(spark, earlier, SCHEMA).coalesce(1), "earlier_item_history")


def _in_window(spark: SparkSession, args: Job) -> pa.Table:
    seen = _measured(spark, args)
    table = seen.append_column("family", pa.nulls(len(seen), pa.string())).append_column("counted_as", seen["item_id"])
    if args.method.variant_of:
        table = _pooled(seen, with_seen(read_items(spark, args), seen), args)
    return table.select(["item_id", "family", "counted_as", *SEEN])


def _in_days(earlier: pa.Table, end: int) -> pa.Table:
    age = (end - earlier["first_time"].to_numpy()) / DAY_MILLISECONDS
    idle = (end - earlier["last_time"].to_numpy()) / DAY_MILLISECONDS
    return pa.table({"item_id": earlier["item_id"], "age": age, "idle": idle})


def _measured(spark: SparkSession, args: Job) -> pa.Table:
    """Guests' events count. Returns and bots' do not."""
    events = args.events(spark).where(F.coalesce(F.col("quantity") > 0, F.lit(True)))
    days = (args.end - F.col("last_time")) / DAY_MILLISECONDS
    spans = F.max(F.coalesce(days, F.lit(math.inf))).alias("age"), F.min(F.coalesce(days, F.lit(0.0))).alias("idle")
    pairs = events.groupBy("user_id", "item_id").agg(*spans)
    if limit := args.method.max_user_items:
        bots = pairs.groupBy("user_id").count().where(F.col("count") > limit)
        pairs = pairs.join(bots, "user_id", "left_anti")
    figures = F.count("user_id").alias("own_users"), F.max("age").alias("age"), F.min("idle").alias("idle")
    return to_arrow(pairs.groupBy("item_id").agg(*figures))


def _pooled(seen: pa.Table, catalogue: pa.Table, args: Job) -> pa.Table:
    """The catalogue's items, and then those that only the log has."""
    assert args.method.variant_of
    family = attribute(catalogue, args.method.variant_of, "variant_of").cast(pa.string())
    heads = catalogue["item_id"].take(heads_of(catalogue, args.method))
    listed = catalogue.select(["item_id", *SEEN]).append_column("family", family).append_column("counted_as", heads)
    others = seen.filter(pc.invert(pc.is_in(seen["item_id"], catalogue["item_id"])))
    others = others.append_column("counted_as", others["item_id"])
    return pa.concat_tables([listed, others], promote_options="permissive")
