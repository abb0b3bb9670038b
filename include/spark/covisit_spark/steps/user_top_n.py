"""Guess you like: each shard of users sums the stored neighbours of their histories, or ranks their candidates."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

from covisit_spark.kernels.core.barred import items_by_user, with_barred
from covisit_spark.kernels.core.items import describe
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.learning.features import Features
from covisit_spark.kernels.learning.ranker import ranked_lists
from covisit_spark.kernels.ranking.recommend import recommend
from covisit_spark.kernels.ranking.similar import source_names
from covisit_spark.runtime.engine import Batches, Engine, Frame, Output
from covisit_spark.runtime.job import Job
from covisit_spark.runtime.learning import (
    event_sequences_in,
    read_counts,
    read_numbers,
    read_ranker_catalogue,
    read_trees,
)
from covisit_spark.runtime.packing import entries, slices
from covisit_spark.runtime.stored import Listing, read_fill_index, read_item_table, read_neighbours
from covisit_spark.settings.lists import PER_USER
from covisit_spark.settings.method import Method
from covisit_spark.settings.screening import GUEST

_SCHEMA = f"user_id string, entries array<{PER_USER.struct}>"


def run(engine: Engine, job: Job) -> None:
    method = job.method
    item_table = read_item_table(engine, job)
    listing = Listing(item_table["item_id"].combine_chunks(), describe(item_table, method))
    with ThreadPoolExecutor(1) as meanwhile:
        # The neighbours wait on disk. The others are shared one by one, so that this process never holds two of them.
        sharing_neighbours = meanwhile.submit(lambda: engine.share(read_neighbours(engine, job)))
        shared_items = engine.share((listing, read_fill_index(engine, job, listing.items)))
        shared_returns = engine.share(_read_returns(engine, job))
        if not job.is_plain:
            shared_ranker = engine.share(
                (
                    read_numbers(engine, job, listing),
                    read_counts(engine, job),
                    read_ranker_catalogue(engine, job, item_table),
                    read_trees(engine, job),
                )
            )
    shared_neighbours = sharing_neighbours.result()

    def load_recommender() -> Callable[[pa.RecordBatch, Rows], Rows]:
        (_, items), fill_index = shared_items.load()
        neighbours = shared_neighbours.load()
        if job.is_plain:
            return lambda users, returned: recommend(
                with_barred(_histories(users), returned), neighbours, items, fill_index, method, keys=users["user_id"]
            )
        numbers, counts, catalogue, trees = shared_ranker.load()
        features = Features(counts, neighbours, items, fill_index, method, job.prediction, catalogue)
        return lambda users, returned: ranked_lists(
            event_sequences_in(users, numbers, job), features, trees, keys=users["user_id"], barred=returned
        )

    def make_lists(batches: Batches) -> Output:
        gathered = list(batches)
        if not gathered:
            return
        lists_of = load_recommender()
        ids = shared_items.load()[0].ids
        # In order of id, so that a reader of some users can pass over most of a file.
        table = pa.Table.from_batches(gathered)
        table = table.filter(pc.invert(pc.starts_with(table["user_id"], GUEST))).sort_by("user_id").combine_chunks()
        returned = items_by_user(shared_returns.load(), table["user_id"], ids)
        for part in slices(table.num_rows):
            (users,) = table.slice(part[0], len(part)).to_batches()
            lists = lists_of(users, returned.take(part))
            yield {"user_id": users["user_id"], "entries": _entries(lists, ids, method)}

    shards = _read_users(engine, job).repartition(job.count_shards(engine, job.figures.pairs), "user_id")
    job.write(engine, shards.map(make_lists, _SCHEMA), "user_top_n")


def _read_returns(engine: Engine, job: Job) -> pa.Table | None:
    """The `user_id` and `item_id` of what customers have given back."""
    if not job.figures.findings.has_returns:
        return None
    returns = f"SELECT DISTINCT user_id, item_id FROM {job.table_sql('net_events')} n WHERE is_given_back"
    return engine.sql(returns).collect()


def _read_users(engine: Engine, job: Job) -> Frame:
    if not job.is_plain:
        return job.read(engine, "log", "user_id", *job.log_columns).without_nulls("user_id")
    # Without weights they are not read: after each null list, Spark's Arrow writer walks the whole batch again.
    has_weights = job.is_weighted or job.method.half_life_days
    return job.read(engine, "histories", "user_id", "items", *(["weights"] if has_weights else []))


def _histories(users: pa.RecordBatch) -> Rows:
    has_weights = "weights" in users.column_names and len(pc.list_flatten(users["weights"]))
    return Rows.from_arrow(users, ["items", "weights"] if has_weights else ["items"])


def _entries(lists: Rows, ids: pa.Array, method: Method) -> pa.ListArray:
    because = lists.columns["because"]
    return entries(
        lists,
        item_id=ids.take(lists.items),
        score=lists.columns["score"],
        source=pa.array(source_names(method)).take(lists.columns["source"]),
        because_id=ids.take(pa.array(because, mask=because < 0)),
    )
