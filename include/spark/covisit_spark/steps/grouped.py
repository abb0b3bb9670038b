"""The groups of a further item list. One pass over the packed log finds its totals, and numbers its items."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from covisit_spark.figures import Totals
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.counting.groups import FIRST_FROM, Groups, columns_of, groups_of
from covisit_spark.kernels.lists.item_list import number_items, totals_of
from covisit_spark.kernels.lists.roster import counted_as
from covisit_spark.kernels.vectors.fill_index import FillIndex, build_fill_index
from covisit_spark.runtime.job import Job
from covisit_spark.runtime.packing import gather, log_of
from covisit_spark.runtime.stored import factors_of, read_log_roster
from covisit_spark.runtime.versions import to_arrow
from covisit_spark.runtime.workers import map_batches, share
from covisit_spark.settings.lists import Definition, Grouping
from covisit_spark.steps import svd

Columns = Iterator[dict[str, Any]]


class Grouped:
    """One list's groups, which the workers make from the packed log whenever they are wanted."""

    def __init__(self, spark: SparkSession, args: Job, definition: Definition) -> None:
        assert isinstance(definition.recipe, Grouping)
        self._args, self._method = args, definition.method
        self.grouping, self._types, self._limit = definition.recipe, args.event_types, definition.method.max_user_items
        self._log = args.read(spark, "log").drop(*{"session", "order", "time"} - {self.grouping.within})
        roster, places = read_log_roster(spark, args)
        places = counted_as(roster, definition.method)[places]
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

    def holders(self, wanted: Array) -> Groups:
        """The groups in which some items are the one in hand, brought to the driver."""

        def chosen(groups: Groups) -> Columns:
            origins = groups.playing(FIRST_FROM)
            rows = origins.spread(np.arange(origins.count))[np.isin(origins.items, wanted)]
            yield {"block": pa.array([pickle.dumps(groups.take(rows))])}

        return gathered(to_arrow(self.map(chosen, "block binary")).to_batches(), self.grouping)

    def fill_index(self) -> FillIndex:
        method, items = self._method, self.numbering.items
        if not method.needs_svd:
            return build_fill_index(None, None, None, items, method)

        def histories(groups: Groups) -> Columns:
            rows = groups.histories
            yield {"items": pa.ListArray.from_arrays(rows.starts.astype(np.int32), rows.items)}

        vectors = svd.solve(self.map(histories, "items array<int>"), items.users, method, self._args)
        return build_fill_index(*factors_of(to_arrow(vectors).to_batches(), items.active), items, method)

    def _totals(self, size: int) -> tuple[Any, int]:
        shared, types, grouping, limit = self._places, self._types, self.grouping, self._limit
        cells = 3 * size + 2  # those of `totals_of`, and the work

        def add(batches: Iterator[pa.RecordBatch]) -> Columns:
            sums, places = np.zeros(cells, np.int64), shared.load()
            for log in (log_of(batch, types, places) for batch in batches):
                groups = groups_of(log, grouping, limit)
                sums += np.append(totals_of(log, groups, size), np.square(groups.cells.lengths).sum())
            yield {"cell": np.flatnonzero(sums), "part": sums[sums > 0]}

        found = to_arrow(map_batches(self._log, add, "cell long, part long").groupBy("cell").agg(F.sum("part")))
        totals = np.zeros(cells, np.int64)
        totals[found[0].to_numpy()] = found[1].to_numpy()
        return totals[:-1], int(totals[-1])


def gathered(batches: Iterable[pa.RecordBatch], grouping: Grouping) -> Groups:
    keys, sizes = [], []

    def cells() -> Iterator[Rows]:
        for groups in (pickle.loads(block.as_buffer()) for batch in batches for block in batch["block"]):
            keys.append(groups.keys)
            sizes.append(groups.sizes)
            yield groups.cells

    rows = gather(cells(), columns_of(grouping))
    assert rows is not None
    return Groups(rows, np.concatenate(keys), np.concatenate(sizes))
