"""The engine of a local build: frames are Arrow batches, tasks run on threads, and SQL runs in DuckDB."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covisit.warehouse.local.database import Databases, quoted_name
from covisit.warehouse.local.hive_types import parse_columns
from covisit.warehouse.local.tables import ParquetTable, read_file
from covisit_spark.runtime.engine import Batches, Engine, Frame, ShardTask, StoredTable, Task
from covisit_spark.runtime.machine import CORES
from covisit_spark.runtime.table_files import Folder

T = TypeVar("T")
R = TypeVar("R")
#: Computes one partition's rows each time that it is called.
Partition = Callable[[], Iterable[pa.RecordBatch]]
#: As Spark's, so that a task's memory is bounded in the same way.
_BATCH_ROWS = 10_000
_ROWS_AT_ONCE = 250_000
#: A row of a sorted result may be a whole list.
_SORTED_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class InMemory(Generic[T]):
    value: T

    def load(self) -> T:
        return self.value


@dataclass(frozen=True)
class LocalFrame(Frame):
    databases: Databases
    schema: pa.Schema
    partitions: Sequence[Partition]

    def select(self, *columns: str) -> "LocalFrame":
        schema = pa.schema([self.schema.field(column) for column in columns])
        return self._each_batch(lambda batch: batch.select(list(columns)), schema)

    def where(self, column: str, compare: Callable[[Any, Any], Any], value: object) -> "LocalFrame":
        return self._filter(lambda batch: pa.array(compare(batch[column].to_numpy(zero_copy_only=False), value)))

    def without_nulls(self, column: str) -> "LocalFrame":
        return self._filter(lambda batch: batch[column].is_valid())

    def aggregate(self, keys: Sequence[str], **values: str) -> "LocalFrame":
        columns = [*map(quoted_name, keys), *(f"{sql} AS {name}" for name, sql in values.items())]
        return self._query(f"SELECT {', '.join(columns)} FROM frame GROUP BY {', '.join(map(quoted_name, keys))}")

    def join(self, other: "LocalFrame", key: str) -> "LocalFrame":
        others = other.collect().combine_chunks()
        added = others.drop_columns(key)

        def look_up(batch: pa.RecordBatch) -> pa.RecordBatch:
            found = added.take(pc.index_in(batch[key], others[key])).to_batches()[0]
            return pa.record_batch([*batch.columns, *found.columns], [*batch.column_names, *found.column_names])

        return self._each_batch(look_up, pa.schema([*self.schema, *added.schema]))

    def union(self, other: "LocalFrame") -> "LocalFrame":
        return LocalFrame(self.databases, self.schema, [*self.partitions, *other.partitions])

    def repartition(self, count: int, by: str | None = None) -> "LocalFrame":
        if count == 1:
            return LocalFrame(self.databases, self.schema, [self._batches])
        table = self.collect()
        if by is None:
            return frame_of(self.databases, table, count)
        keys = table[by].combine_chunks().dictionary_encode(null_encoding="encode").indices
        return self._split(table, np.asarray(keys) % count, count)

    def map(self, task: Task, schema: str) -> "LocalFrame":
        return self._map([task] * len(self.partitions), schema)

    def map_shards(self, count: int, task: ShardTask, schema: str) -> "LocalFrame":
        table = self.collect()
        shards = self._split(table.drop_columns("shard"), table["shard"].to_numpy(), count)
        return shards._map([partial(task, shard) for shard in range(count)], schema)

    def with_item_shards(self, count: int) -> "LocalFrame":
        """Every shard gets every history, which in one process costs less than choosing."""
        table = self.collect()
        copies = (table.append_column("shard", pa.repeat(shard, len(table))) for shard in range(count))
        return frame_of(self.databases, pa.concat_tables(copies))

    def merge_histories(self, is_weighted: bool) -> "LocalFrame":
        items = "[cell.item_no FOR cell IN history]" if is_weighted else "history"
        weights = "[cell.weight FOR cell IN history]" if is_weighted else "NULL::DOUBLE[]"
        return self._query(f"""
            SELECT user_id, {items} AS items, {weights} AS weights
            FROM (SELECT user_id, list_sort(flatten(list(part))) AS history FROM frame GROUP BY user_id)
        """)

    @contextmanager
    def cached(self) -> Iterator["LocalFrame"]:
        computed = on_threads(lambda partition: list(partition()), self.partitions)
        yield LocalFrame(self.databases, self.schema, [batches.copy for batches in computed])

    def collect(self) -> pa.Table:
        computed = on_threads(lambda partition: list(partition()), self.partitions)
        return pa.Table.from_batches([batch.cast(self.schema) for batch in chain(*computed)], self.schema)

    def rows(self) -> Iterator[dict[str, Any]]:
        yield from self.collect().to_pylist()

    def batches_by(self, column: str, numbers: range) -> Batches:
        return self._batches()

    def _batches(self) -> Batches:
        return (batch for partition in self.partitions for batch in partition() if batch.num_rows)

    def _each_batch(self, change: Callable[[pa.RecordBatch], pa.RecordBatch], schema: pa.Schema) -> "LocalFrame":
        def changed(partition: Partition) -> Batches:
            return (change(batch) for batch in partition() if batch.num_rows)

        return LocalFrame(self.databases, schema, [partial(changed, partition) for partition in self.partitions])

    def _filter(self, test: Callable[[pa.RecordBatch], pa.Array]) -> "LocalFrame":
        def kept(batch: pa.RecordBatch) -> pa.RecordBatch:
            passes = test(batch)
            return batch if passes.true_count == len(batch) else batch.filter(passes)

        return self._each_batch(kept, self.schema)

    def _map(self, tasks: Sequence[Task], schema: str) -> "LocalFrame":
        def run(task: Task, partition: Partition) -> Batches:
            batches = (batch for batch in partition() if batch.num_rows)
            return (pa.record_batch(columns) for columns in task(batches))

        partitions = [partial(run, task, partition) for task, partition in zip(tasks, self.partitions, strict=True)]
        return LocalFrame(self.databases, parse_columns(schema), partitions)

    def _split(self, table: pa.Table, places: np.ndarray[Any, Any], count: int) -> "LocalFrame":
        def rows_in(number: int) -> list[pa.RecordBatch]:
            return list(table.filter(places == number).combine_chunks().to_batches(_BATCH_ROWS))

        return LocalFrame(self.databases, table.schema, [partial(rows_in, number) for number in range(count)])

    def _query(self, query: str) -> "LocalFrame":
        with self.databases.execute(query, frame=self.collect()) as result:
            return frame_of(self.databases, result.to_arrow_table())


@dataclass(frozen=True)
class LocalEngine(Engine):
    databases: Databases

    def read(self, table: str, partition: Mapping[str, str], columns: Sequence[str]) -> LocalFrame:
        stored = self.databases.table(table)
        schema = pa.schema([stored.schema.field(column) for column in columns])
        files = [partial(read_file, file, list(columns)) for file in stored.files(partition)]
        return LocalFrame(self.databases, schema, files)

    def sql(self, query: str) -> LocalFrame:
        with self.databases.execute(query) as result:
            return frame_of(self.databases, result.to_arrow_table())

    def sql_in_order(self, query: str, order: Sequence[str], rows: int | None = None) -> Iterator[pa.Table]:
        with self.databases.execute(f"SELECT * FROM ({query}) ORDER BY {', '.join(map(quoted_name, order))}") as result:
            reader = result.to_arrow_reader(_SORTED_ROWS_AT_ONCE)
            yield pa.Table.from_batches([], reader.schema)  # so that even an empty result has its columns
            yield from (pa.Table.from_batches([batch]) for batch in reader)

    def sql_array(self, expressions: Sequence[str]) -> str:
        return f"[{', '.join(expressions)}]"

    def from_arrow(self, table: pa.Table, schema: str | None = None) -> LocalFrame:
        return frame_of(self.databases, table)

    def write(self, frame: Frame, table: str, partition: Mapping[str, str]) -> None:
        assert isinstance(frame, LocalFrame)
        stored = self.databases.table(table)
        with stored.writing(partition) as folder:
            numbers = range(len(frame.partitions))
            on_threads(lambda number: stored.write_file(folder, number, frame.partitions[number]()), numbers)

    def share(self, value: T) -> InMemory[T]:
        return InMemory(value)

    def count_cores(self) -> int:
        return CORES

    def stored_tables(self, database: str) -> dict[str, StoredTable]:
        tables = (ParquetTable(folder) for folder in sorted((self.databases.root / database).glob("*")))
        return {
            table.folder.name: StoredTable(table.schema.names, Folder(f"file:{table.folder}"))
            for table in tables
            if table.exists and table.partition_columns[0] == "build_id"
        }

    def has_partitions(self, table: str) -> bool:
        return bool(self.databases.table(table).files())


def frame_of(databases: Databases, table: pa.Table, count: int | None = None) -> LocalFrame:
    """A table as so many partitions. By default, a large one has one for each core."""
    count = count or min(CORES, len(table) // _BATCH_ROWS + 1)
    size = len(table) // count + 1
    parts = (table.slice(number * size, size) for number in range(count))
    return LocalFrame(databases, table.schema, [partial(part.to_batches, _ROWS_AT_ONCE) for part in parts])


def on_threads(work: Callable[[T], R], parts: Sequence[T]) -> list[R]:
    if len(parts) < 2:
        return [work(part) for part in parts]
    with ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(work, parts))
