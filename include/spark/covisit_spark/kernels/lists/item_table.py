"""The item table: every item of the log or the catalogue, in order of id. The packed log numbers items by it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covisit_spark.kernels.core.families import heads_of
from covisit_spark.kernels.core.items import Items, describe
from covisit_spark.kernels.core.jit import Array
from covisit_spark.settings.method import Method


def item_table_of(logged: pa.Array, catalogue: pa.Table | None) -> pa.Table:
    """Make the item table from the log's distinct ids and the catalogue. Without a catalogue, all items are eligible.

    Its columns are `item_id`, `eligible`, `in_catalogue` and the catalogue's `attribute.<name>`.
    """
    if catalogue is None:
        size = len(logged)
        return pa.table(
            {"item_id": logged.sort(), "eligible": np.ones(size, bool), "in_catalogue": np.zeros(size, bool)}
        )
    catalogue_ids = catalogue["item_id"].combine_chunks().cast(logged.type)
    ids = pc.unique(pa.concat_arrays([logged, catalogue_ids])).sort()
    rows = pc.index_in(ids, catalogue_ids)
    columns = {
        "item_id": ids,
        "eligible": catalogue["eligible"].take(rows).fill_null(False),
        "in_catalogue": rows.is_valid(),
    }
    attributes = catalogue.drop_columns(["item_id", "eligible"])
    for name in attributes.column_names:
        columns[name] = attributes[name].take(rows)
    return pa.table(columns)


def under(item_table: pa.Table, method: Method) -> pa.Table:
    """The item table as one list sees it: the items that its method blocks are not eligible."""
    blocked = pc.is_in(item_table["item_id"], pa.array(method.block, item_table["item_id"].type))
    return item_table.set_column(1, "eligible", pc.and_not(item_table["eligible"], blocked))


def counted_as(item_table: pa.Table, method: Method) -> Array:
    """For each item, the item that gets its events in this list: the head of its family."""
    return heads_of(under(item_table, method), method)


def items_of(item_table: pa.Table, method: Method) -> Items:
    """`Items` for a list that keeps the item table's numbers, so that ties go to the smaller id."""
    no_users = np.zeros(item_table.num_rows, np.int64)
    return describe(under(item_table, method).append_column("users", [no_users]), method)
