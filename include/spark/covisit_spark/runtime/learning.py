"""The ranker's side of a build's tables: trails from the packed log, and the counts and trees that were stored."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession

from covisit_spark.kernels.core.items import NULL
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.counting.log import COLUMNS
from covisit_spark.kernels.learning.counts import Counts, links_of, tallies_of
from covisit_spark.kernels.learning.trails import trails_of
from covisit_spark.kernels.learning.trees import Trees
from covisit_spark.runtime.job import Job
from covisit_spark.runtime.packing import by_number, from_bytes
from covisit_spark.runtime.stored import Listing, in_ranges
from covisit_spark.runtime.versions import to_arrow

LINKED = ("items", "strength")
#: At about a kilobyte each.
_LINKS_AT_ONCE = 100_000


def read_log_ids(spark: SparkSession, args: Job) -> pa.Array:
    return to_arrow(args.read(spark, "log_items")).sort_by("item_no")["item_id"].combine_chunks()


def read_numbers(spark: SparkSession, args: Job, listing: Listing) -> Array:
    """The index's number of each item of the packed log, or NULL if only guests met it."""
    return listing.items.counted(np.array(pc.index_in(read_log_ids(spark, args), listing.ids).fill_null(NULL)))


def trails_in(batch: pa.RecordBatch, numbers: Array, args: Job) -> Rows:
    """Of some rows of the packed log's table."""
    events = from_bytes(batch, COLUMNS)
    return trails_of(events.with_columns(items=numbers[events.items]), args.prediction, args.figures.items)


def no_tallies(args: Job) -> dict[str, Array]:
    nothing = Rows.empty(0, "items", "event", "moment", "time")
    return tallies_of(nothing, args.event_types, args.prediction, args.figures.items, 0)


def _read_tallies(spark: SparkSession, args: Job) -> dict[str, Array]:
    tallies, table = no_tallies(args), to_arrow(args.read(spark, "ranker_tallies"))
    for name, tally in tallies.items():
        own = table.filter(pc.field("name") == name)
        tally[own["item_no"].to_numpy()] = own["tally"].to_numpy()
    return tallies


def read_counts(spark: SparkSession, args: Job) -> Counts:
    count = args.figures.items * len(links_of(args.prediction))
    links = in_ranges(args.read(spark, "ranker_links"), "link_no", count, _LINKS_AT_ONCE)
    return Counts(by_number(links, "link_no", LINKED, count), _read_tallies(spark, args), args.event_types)


def read_trees(spark: SparkSession, args: Job) -> Trees | None:
    return Trees(args.read(spark, "ranker_model").collect()[0].trees) if args.uses_trees else None
