"""A further item list. Each shard is dealt the groups of the items that it owns, and counts for those."""

import pickle
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from covisit_spark.figures import Totals
from covisit_spark.kernels.counting.groups import FIRST_FROM, Groups
from covisit_spark.kernels.lists.item_list import ItemListMaker
from covisit_spark.runtime.engine import Batches, Engine, Output
from covisit_spark.runtime.job import Job
from covisit_spark.runtime.packing import item_entries, rows_by_shard, slices
from covisit_spark.settings.lists import PER_ITEM, Definition
from covisit_spark.steps.grouped import Grouped, unpickle_groups

_SCHEMA = f"item_id string, item_users bigint, entries array<{PER_ITEM.struct}>"


def run(engine: Engine, job: Job, definition: Definition, require_affordable: Callable[[Totals], object]) -> None:
    """`require_affordable` may refuse to count, given the list's totals."""
    method = definition.method
    grouped = Grouped(engine, job, definition)
    grouping = grouped.grouping
    require_affordable(grouped.totals)
    shards = job.count_shards(engine, job.figures.events)
    shared = engine.share((grouped.numbering, grouped.fill_index()))

    def deal(groups: Groups) -> Output:
        # Groups cross the shuffle in blocks, since Spark takes longer over a row than the count does.
        blocks = [pickle.dumps(groups.take(rows)) for rows in rows_by_shard(groups.with_role(FIRST_FROM), shards)]
        yield {"shard": np.arange(shards, dtype=np.int32), "block": pa.array(blocks, pa.binary())}

    def make_lists(shard: int, batches: Batches) -> Output:
        numbering, fill_index = shared.load()
        is_owned = numbering.items.head[numbering.listed] % shards == shard
        owned = numbering.listed[is_owned]
        list_maker = ItemListMaker(unpickle_groups(batches, grouping), numbering, method, grouping, owned)
        for part in slices(len(owned)):
            wanted = owned[part]
            yield {
                "item_id": numbering.ids.take(wanted),
                "item_users": numbering.items.origins[wanted],
                "entries": item_entries(list_maker.lists(wanted, fill_index), numbering.ids, method),
            }

    dealt = grouped.map(deal, "shard int, block binary")
    job.write(engine, dealt.map_shards(shards, make_lists, _SCHEMA), definition.step)
