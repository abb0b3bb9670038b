"""The arrays with a row per item that the kernels need, read from a build's tables."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from covisit_spark.kernels.core.items import Items, describe
from covisit_spark.kernels.vectors.fill_index import FillIndex, build_fill_index
from covisit_spark.runtime.job import Job


class Listing(NamedTuple):
    #: By item number: the index's items, then the catalogue's that have no events.
    ids: pa.Array
    items: Items


def read_listing(spark: SparkSession, args: Job) -> Listing:
    names = [column.name for column in args.figures.attributes]
    # One scan of each table and no shuffle. Items are few enough to join here.
    index = args.read(spark, "item_index").toArrow().sort_by("item_no")
    attributes = [F.col("attributes")[name].alias(f"a{n}") for n, name in enumerate(names)]
    catalogue = args.read(spark, "items", args.build_id).select("item_id", "eligible", *attributes).toArrow()

    cold = catalogue["item_id"].filter(pc.invert(pc.is_in(catalogue["item_id"], index["item_id"]))).sort()
    ids = pa.chunked_array([*index["item_id"].chunks, *cold.chunks], pa.string()).combine_chunks()
    listed = catalogue.take(pc.index_in(ids, catalogue["item_id"]))
    table = pa.table(
        {
            **{name: np.pad(index[name].to_numpy(), (0, len(cold))) for name in ("users", "recent_users")},
            "eligible": listed["eligible"].fill_null(False),
            **{f"attribute.{name}": listed[f"a{n}"] for n, name in enumerate(names)},
        }
    )
    return Listing(ids, describe(table, args.method))


def read_fill_index(spark: SparkSession, args: Job, items: Items) -> FillIndex:
    table = args.read(spark, "svd").toArrow().sort_by("item_no")
    rank = len(table["vector"][0])
    matrix = np.array(pc.list_flatten(table["vector"])).reshape(table.num_rows, rank)
    return build_fill_index(matrix[0], matrix[1:], np.array(table["piece"])[1:], items, args.method)
