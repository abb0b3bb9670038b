"""Similar items: each item's stored neighbours, and its list, cut to length and filled."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from covisit_spark.kernels.core.items import Items
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.ranking.similar import neighbours, similar_lists, with_variants
from covisit_spark.kernels.vectors.fill_index import FillIndex
from covisit_spark.kernels.vectors.likeness import LENT
from covisit_spark.runtime.engine import Batches, Engine, Frame, Output
from covisit_spark.runtime.job import Job
from covisit_spark.runtime.match import warn_of_unknown_pins
from covisit_spark.runtime.packing import by_number, from_bytes, item_entries, item_numbers, slices, to_bytes
from covisit_spark.runtime.stored import Listing, read_fill_index, read_listing
from covisit_spark.settings.lists import PER_ITEM
from covisit_spark.settings.method import MEASURES, Method

_SCHEMA = (
    "item_no int, item_id string, item_users bigint, items binary, co binary, score binary, "
    f"entries array<{PER_ITEM.struct}>"
)


def run(engine: Engine, job: Job) -> None:
    method = job.method
    users = job.figures.users
    listing = read_listing(engine, job)
    warn_of_unknown_pins(method, listing.ids)
    stored_columns = _pair_columns(method).values()
    pairs = job.read(engine, MEASURES[method.measure].step, "item_no", *stored_columns)
    fill_index = read_fill_index(engine, job, listing.items)
    if method.borrows:
        fill_index = fill_index.lending(_first_neighbours(engine, job, pairs, listing.items, fill_index))
    shared = engine.share((listing, fill_index))
    del fill_index  # gigabytes for a large catalogue, which only the workers need from here on

    def make_lists(batches: Batches) -> Output:
        listing, fill_index = shared.load()
        for batch in _in_slices(batches):
            yield _lists_of(batch, listing, fill_index, method, users)

    without_events = np.arange(job.figures.items, len(listing.ids), dtype=np.int32)
    if len(without_events):
        no_pairs = {column: pa.repeat(b"", len(without_events)) for column in stored_columns}
        pairs = pairs.union(engine.from_arrow(pa.table({"item_no": without_events, **no_pairs})))
    job.write(engine, pairs.map(make_lists, _SCHEMA), "top_n")


def _lists_of(batch: pa.RecordBatch, listing: Listing, index: FillIndex, method: Method, users: int) -> dict[str, Any]:
    """Rows of the step's table, for some items and their pairs."""
    ids, items = listing
    wanted = item_numbers(batch)
    best = neighbours(wanted, _unpack_pairs(batch, method), items, index, method, users)
    if method.variant_of:
        wanted, best = with_variants(wanted, best, items)
    lists = similar_lists(wanted, best, items, index, method)
    stored = best if method.neighbours == "all" else best.head(method.neighbours)
    if method.variant_of:  # only the head of a family stores neighbours
        stored = stored.where(stored.spread(items.head[wanted] == wanted))
    return {
        "item_no": wanted,
        "item_id": ids.take(wanted),
        "item_users": items.users[wanted].astype(np.int64),
        **to_bytes(stored),
        "entries": item_entries(lists, ids, method),
    }


def _pair_columns(method: Method) -> dict[str, str]:
    """What the measure needs to know of a pair, each with the column that stores it."""
    is_scored = MEASURES[method.measure].step == "jaccard"
    names = ["items", "co", *(["score"] if is_scored else method.evidence)]
    return {name: "walk" if name == "swing" else name for name in names}


def _unpack_pairs(batch: pa.RecordBatch, method: Method) -> Rows:
    names = list(_pair_columns(method))
    return from_bytes(batch.rename_columns(["item_no", *names]), names)


def _in_slices(batches: Batches) -> Iterator[pa.RecordBatch]:
    return (batch.slice(part[0], len(part)) for batch in batches for part in slices(batch.num_rows))


def _first_neighbours(engine: Engine, job: Job, pairs: Frame, items: Items, fill_index: FillIndex) -> Rows:
    """Every item's first few neighbours, for text fill. It ranks them once more, since any list may need any."""
    method = job.method
    users = job.figures.users
    shared = engine.share((items, fill_index))
    length = LENT if method.neighbours == "all" else min(LENT, method.neighbours)

    def rank_first(batches: Batches) -> Output:
        items, fill_index = shared.load()
        for batch in batches:
            wanted = item_numbers(batch)
            ranked = neighbours(wanted, _unpack_pairs(batch, method), items, fill_index, method, users)
            yield {"item_no": wanted} | to_bytes(ranked.select("items").head(length))

    first = pairs.map(rank_first, "item_no int, items binary").collect()
    return by_number(first.to_batches(), "item_no", ["items"], job.figures.items)
