"""A further item list. One pass over the packed log finds its totals; then each shard counts for the items it owns."""

import pickle
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from covisit_spark.figures import Totals
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.counting.groups import FIRST_FROM, Groups, columns_of, groups_of
from covisit_spark.kernels.lists.item_list import Lister, all_pairs, number_items, totals_of
from covisit_spark.kernels.vectors.fill_index import FillIndex, build_fill_index
from covisit_spark.runtime.job import Job
from covisit_spark.runtime.packing import gather, item_entries, log_of, slices
from covisit_spark.runtime.stored import fill_index_of, read_log_roster
from covisit_spark.runtime.workers import map_batches, share
from covisit_spark.settings.lists import PER_ITEM, Definition, Grouping
from covisit_spark.steps import svd

Columns = Iterator[dict[str, Any]]


class _Grouped:
    """One list's groups, which the workers make from the packed log whenever they are wanted."""

    def __init__(self, spark: SparkSession, args: Job, definition: Definition) -> None:
        assert isinstance(definition.recipe, Grouping)
        self.grouping, self._types, self._limit = definition.recipe, args.event_types, definition.method.max_user_items
        self._log = args.read(spark, "log").drop(*{"session", "order", "time"} - {self.grouping.within})
        roster, places = read_log_roster(spark, args)
        self._places = share(spark, places)
        totals, work = self._totals(roster.num_rows)
        self.numbering = number_items(roster, totals, definition.method)
        self._numbers, items = share(spark, self.numbering.numbers[places]), self.numbering.items
        self.totals = Totals(self.numbering.groups, items.active, int(items.users.sum()), work)

    def map(self, function: Callable[[Groups], Columns], schema: str) -> DataFrame:
        """Run `function` on the groups of some whole customers at a time, in the list's own numbers."""
        shared, types, grouping, limit = self._numbers, self._types, self.grouping, self._limit

        def task(batches: Iterator[pa.RecordBatch]) -> Columns:
            numbers = shared.load()
            for batch in batches:
                yield from function(groups_of(log_of(batch, types, numbers), grouping, limit))

        return map_batches(self._log, task, schema)

    def _totals(self, size: int) -> tuple[Any, int]:
        shared, types, grouping, limit = self._places, self._types, self.grouping, self._limit
        cells = 3 * size + 2  # those of `totals_of`, and the work

        def add(batches: Iterator[pa.RecordBatch]) -> Columns:
            sums, places = np.zeros(cells, np.int64), shared.load()
            for log in (log_of(batch, types, places) for batch in batches):
                groups = groups_of(log, grouping, limit)
                sums += np.append(totals_of(log, groups, size), np.square(groups.cells.lengths).sum())
            yield {"cell": np.flatnonzero(sums), "part": sums[sums > 0]}

        found = map_batches(self._log, add, "cell long, part long").groupBy("cell").agg(F.sum("part")).toArrow()
        totals = np.zeros(cells, np.int64)
        totals[found[0].to_numpy()] = found[1].to_numpy()
        return totals[:-1], int(totals[-1])


def run(spark: SparkSession, args: Job, definition: Definition, afford: Callable[[Totals], object]) -> None:
    """`afford` may refuse to count, given the list's totals."""
    grouped, method = _Grouped(spark, args, definition), definition.method
    afford(grouped.totals)
    grouping, shards = grouped.grouping, args.shards_for(args.figures.events, args.figures.cores)
    shared = share(spark, (grouped.numbering, _fill_index(grouped, args, definition)))

    def deal(groups: Groups) -> Columns:
        # Groups cross the shuffle in blocks, since Spark takes longer over a row than the count does.
        origins, touches = groups.playing(FIRST_FROM), np.zeros((shards, groups.cells.count), np.bool_)
        touches[origins.items % shards, origins.spread(np.arange(origins.count))] = True
        blocks = [pickle.dumps(groups.take(np.flatnonzero(rows))) for rows in touches]
        yield {"shard": np.arange(shards, dtype=np.int32), "block": pa.array(blocks, pa.binary())}

    def choose(batches: Iterator[pa.RecordBatch]) -> Columns:
        (numbering, fill_index), task = shared.load(), TaskContext.get()
        assert task is not None
        owned = numbering.listed[numbering.listed % shards == task.partitionId()]
        lister = Lister(_gathered(batches, grouping), numbering, method, grouping, owned)
        for wanted in (owned[part] for part in slices(len(owned))):
            listed = item_entries(lister.lists(wanted, fill_index), numbering.ids, method)
            users = numbering.items.origins[wanted]
            yield {"item_id": numbering.ids.take(wanted), "item_users": users, "entries": listed}

    sharded = grouped.map(deal, "shard int, block binary").repartitionById(shards, "shard")
    schema = f"item_id string, item_users bigint, entries array<{PER_ITEM.struct}>"
    args.write(map_batches(sharded, choose, schema), definition.step)


def pairs_of(spark: SparkSession, args: Job, definition: Definition, item_id: str) -> pa.Table:
    """Every pair of one item, whatever the rules and the evidence: `similar_id`, `co`, `users` and `score`."""
    grouped = _Grouped(spark, args, definition)
    numbering, grouping = grouped.numbering, grouped.grouping
    wanted = np.flatnonzero(pc.equal(numbering.ids, item_id)).astype(np.int32)

    def holders(groups: Groups) -> Columns:
        origins = groups.playing(FIRST_FROM)
        rows = origins.spread(np.arange(origins.count))[np.isin(origins.items, wanted)]
        yield {"block": pa.array([pickle.dumps(groups.take(rows))])}

    groups = _gathered(iter(grouped.map(holders, "block binary").toArrow().to_batches()), grouping)
    pairs = all_pairs(groups, wanted, numbering, definition.method, grouping)
    measured = {name: pairs.columns[name] for name in ("co", "users", "score")}
    return pa.table({"similar_id": numbering.ids.take(pairs.items), **measured})


def _gathered(batches: Iterator[pa.RecordBatch], grouping: Grouping) -> Groups:
    keys, sizes = [], []

    def cells() -> Iterator[Rows]:
        for groups in (pickle.loads(block.as_buffer()) for batch in batches for block in batch["block"]):
            keys.append(groups.keys)
            sizes.append(groups.sizes)
            yield groups.cells

    rows = gather(cells(), columns_of(grouping))
    assert rows is not None
    return Groups(rows, np.concatenate(keys), np.concatenate(sizes))


def _fill_index(grouped: _Grouped, args: Job, definition: Definition) -> FillIndex:
    method, items = definition.method, grouped.numbering.items
    if not method.needs_svd:
        return build_fill_index(None, None, None, items, method)

    def histories(groups: Groups) -> Columns:
        rows = groups.histories
        yield {"items": pa.ListArray.from_arrays(rows.starts.astype(np.int32), rows.items)}

    return fill_index_of(
        svd.solve(grouped.map(histories, "items array<int>"), items.users, method, args), items, method
    )
