"""The arrays with a row per item that the kernels need, read from a build's tables."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from covisit_spark.kernels.core.families import SEEN, families_of, heads_of, leaders, with_seen
from covisit_spark.kernels.core.items import PREFIX, Items, describe
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.lists.roster import roster_of
from covisit_spark.kernels.vectors.fill_index import FillIndex, build_fill_index
from covisit_spark.runtime.job import Job
from covisit_spark.runtime.versions import to_arrow
from covisit_spark.settings.method import Method

_CELLS_AT_ONCE = 8_000_000


class Listing(NamedTuple):
    #: By item number: the index's items, then the catalogue's that have no events.
    ids: pa.Array
    items: Items


def read_listing(spark: SparkSession, args: Job) -> Listing:
    table = read_item_table(spark, args)
    return Listing(table["item_id"].combine_chunks(), describe(table, args.method))


def read_item_table(spark: SparkSession, args: Job) -> pa.Table:
    """A row per item number: `item_id`, and what `describe` reads."""
    # One scan of each table and no shuffle. Items are few enough to join here.
    index = to_arrow(args.read(spark, "item_index").drop("period_users")).sort_by("item_no")
    seen = _read_seen(spark, args)
    catalogue = _read_items(spark, args, seen)

    cold = catalogue["item_id"].filter(pc.invert(pc.is_in(catalogue["item_id"], index["item_id"]))).sort()
    if args.min_catalogue_match is None:
        cold = cold[:0]  # with no catalogue, these are items that only a further list counts, such as guests'
    ids = pa.chunked_array([*index["item_id"].chunks, *cold.chunks], pa.string()).combine_chunks()
    listed = catalogue.take(pc.index_in(ids, catalogue["item_id"]))
    counts = {name: np.pad(index[name].to_numpy(), (0, len(cold))) for name in ("users", "recent_users")}
    columns = {"item_id": ids, "eligible": listed["eligible"].fill_null(False)}
    table = with_seen(pa.table(columns | {name: listed[name] for name in listed.column_names[2:]}), seen)
    if args.method.variant_of:
        table = table.take(_handed_over(table, counts["users"], args.method))
    for name, column in counts.items():
        table = table.append_column(name, [column])
    return table


def _handed_over(table: pa.Table, users: NDArray[np.int64], method: Method) -> NDArray[np.int64]:
    """An order of the items in which each family's head has the number, and so the counts, of the variant that was
    counted. They differ only in a refresh, as when that variant has sold out."""
    assert method.variant_of
    heads, order = heads_of(table, method), np.arange(table.num_rows)
    counted = leaders(families_of(table, method.variant_of), np.argsort(-users, kind="stable"))
    moved = np.flatnonzero((heads == order) & (users[counted] > users))
    order[moved], order[counted[moved]] = counted[moved], moved
    return order


def read_roster(spark: SparkSession, args: Job, logged: pa.ChunkedArray) -> tuple[pa.Table, NDArray[np.int32]]:
    """The roster of these items and the catalogue's, and the place of each of these in it."""
    seen = _read_seen(spark, args)
    catalogue = None if args.min_catalogue_match is None else _read_items(spark, args, seen)
    roster = with_seen(roster_of(logged.combine_chunks(), catalogue), seen)
    return roster, np.array(pc.index_in(logged, roster["item_id"]), np.int32)


def read_log_roster(spark: SparkSession, args: Job) -> tuple[pa.Table, NDArray[np.int32]]:
    return read_roster(spark, args, to_arrow(args.read(spark, "log_items")).sort_by("item_no")["item_id"])


def in_ranges(rows: DataFrame, number: str, count: int, step: int, least: int = 0) -> Iterator[pa.RecordBatch]:
    """Rows that are numbered under `count`, some at a time, since Spark Connect holds a whole result on its heap."""
    for first in range(least, count, step):
        yield from to_arrow(rows.where(F.col(number).between(first, first + step - 1))).to_batches()


def read_fill_index(spark: SparkSession, args: Job, items: Items) -> FillIndex:
    return build_fill_index(*read_factors(spark, args), items, args.method, overwrite=True)


def read_factors(spark: SparkSession, args: Job) -> tuple[Array, Array, Array]:
    count, step = args.figures.items, max(1, _CELLS_AT_ONCE // args.method.svd.rank)
    return factors_of(in_ranges(args.read(spark, "svd"), "item_no", count, step, least=-1), count)


def factors_of(batches: Iterable[pa.RecordBatch], count: int) -> tuple[Array, Array, Array]:
    """The singular values, the vectors of `count` items and their pieces, from rows like those of the svd table."""
    matrix, pieces = None, np.zeros(count + 1, np.int32)
    for batch in filter(len, batches):
        places, rank = np.asarray(batch["item_no"]) + 1, len(batch["vector"][0])
        matrix = np.zeros((count + 1, rank)) if matrix is None else matrix
        matrix[places] = np.asarray(pc.list_flatten(batch["vector"])).reshape(len(places), rank)
        pieces[places] = batch["piece"]
    assert matrix is not None
    return matrix[0], matrix[1:], pieces[1:]


def _read_seen(spark: SparkSession, args: Job) -> pa.Table | None:
    return to_arrow(args.read(spark, "item_history").select("item_id", "family", *SEEN)) if args.needs_seen else None


def _read_items(spark: SparkSession, args: Job, seen: pa.Table | None) -> pa.Table:
    """The catalogue. A variant that has left it since it was counted stays in its family, which may need its counts."""
    table = read_items(spark, args)
    if seen is None or not args.method.variant_of:
        return table
    gone = seen.filter(pc.and_not(seen["family"].is_valid(), pc.is_in(seen["item_id"], table["item_id"])))
    columns = {"item_id": gone["item_id"], "eligible": pa.repeat(False, len(gone))}
    more = pa.table(columns | {PREFIX + args.method.variant_of: gone["family"]})
    return pa.concat_tables([table, more], promote_options="permissive")


def read_items(spark: SparkSession, args: Job) -> pa.Table:
    """`item_id`, `eligible` and each `attribute.<name>`."""
    names = [column.name for column in args.figures.attributes]
    attributes = [F.col("attributes")[name].alias(f"a{n}") for n, name in enumerate(names)]
    table = to_arrow(args.read(spark, "items", args.build_id).select("item_id", "eligible", *attributes))
    return table.rename_columns(["item_id", "eligible", *(PREFIX + name for name in names)])
