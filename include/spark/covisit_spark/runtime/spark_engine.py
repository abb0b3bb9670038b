"""The engine of the DAG: frames are Spark's, and tasks run on its workers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from covisit_spark.runtime import versions, workers
from covisit_spark.runtime.engine import Batches, Engine, Frame, Output, ShardTask, Shared, StoredTable, Task
from covisit_spark.runtime.table_files import Folder

T = TypeVar("T")
#: Spark Connect holds a whole result on its heap, however slowly the client reads it.
ROWS_AT_ONCE = 1_000_000
#: Keys drawn for each part of a large result, to find where the parts meet.
_KEYS_DRAWN = 100


@dataclass(frozen=True)
class SparkFrame(Frame):
    data: DataFrame

    def select(self, *columns: str) -> "SparkFrame":
        return SparkFrame(self.data.select(*columns))

    def where(self, column: str, compare: Callable[[Any, Any], Any], value: object) -> "SparkFrame":
        return SparkFrame(self.data.where(compare(F.col(column), value)))

    def without_nulls(self, column: str) -> "SparkFrame":
        return SparkFrame(self.data.where(F.col(column).isNotNull()))

    def aggregate(self, keys: Sequence[str], **values: str) -> "SparkFrame":
        aggregates = [F.expr(sql).alias(name) for name, sql in values.items()]
        return SparkFrame(self.data.groupBy(*keys).agg(*aggregates))

    def join(self, other: "SparkFrame", key: str) -> "SparkFrame":
        return SparkFrame(self.data.join(other.data, key, "inner"))

    def union(self, other: "SparkFrame") -> "SparkFrame":
        return SparkFrame(self.data.union(other.data))

    def repartition(self, count: int, by: str | None = None) -> "SparkFrame":
        if by:
            return SparkFrame(self.data.repartition(count, by))
        return SparkFrame(self.data.coalesce(1) if count == 1 else self.data.repartition(count))

    def map(self, task: Task, schema: str) -> "SparkFrame":
        return SparkFrame(workers.map_batches(self.data, task, schema))

    def map_shards(self, count: int, task: ShardTask, schema: str) -> "SparkFrame":
        def on_shard(batches: Batches) -> Output:
            context = TaskContext.get()
            assert context is not None
            yield from task(context.partitionId(), batches)

        return SparkFrame(versions.by_shard(self.data, count).drop("shard")).map(on_shard, schema)

    def with_item_shards(self, count: int) -> "SparkFrame":
        shards = F.array_distinct(F.transform("items", lambda item: item % count))
        return SparkFrame(self.data.select(F.explode(shards).alias("shard"), "*"))

    def merge_histories(self, is_weighted: bool) -> "SparkFrame":
        users = self.data.repartition("user_id").groupBy("user_id").agg(F.collect_list("part").alias("parts"))
        is_whole = F.size("parts") == 1
        history = F.when(is_whole, F.col("parts")[0]).otherwise(F.sort_array(F.flatten("parts")))
        users = users.select("user_id", history.alias("history"))
        items = F.col("history.item_no" if is_weighted else "history")
        weights = F.col("history.weight") if is_weighted else F.lit(None).cast("array<double>")
        return SparkFrame(users.select("user_id", items.alias("items"), weights.alias("weights")))

    @contextmanager
    def cached(self) -> Iterator["SparkFrame"]:
        self.data.persist()
        try:
            yield self
        finally:
            self.data.unpersist()

    def collect(self) -> pa.Table:
        return versions.to_arrow(self.data)

    def rows(self) -> Iterator[dict[str, Any]]:
        return (row.asDict() for row in self.data.toLocalIterator())

    def batches_by(self, column: str, numbers: range) -> Batches:
        for first in numbers:
            part = self.data.where(F.col(column).between(first, first + numbers.step - 1))
            yield from filter(len, versions.to_arrow(part).to_batches())


@dataclass(frozen=True)
class SparkEngine(Engine):
    spark: SparkSession

    def read(self, table: str, partition: Mapping[str, str], columns: Sequence[str]) -> SparkFrame:
        rows = self.spark.table(table)
        for column, value in partition.items():
            rows = rows.where(F.col(column) == value)
        return SparkFrame(rows.select(*columns))

    def sql(self, query: str) -> SparkFrame:
        return SparkFrame(self.spark.sql(query))

    def sql_in_order(self, query: str, order: Sequence[str], rows: int | None = None) -> Iterator[pa.Table]:
        result = self.spark.sql(query)
        for part in _key_ranges(result, order[0], result.count() if rows is None else rows):
            yield versions.to_arrow(part).sort_by([(column, "ascending") for column in order])

    def sql_array(self, expressions: Sequence[str]) -> str:
        return f"array({', '.join(expressions)})"

    def from_arrow(self, table: pa.Table, schema: str | None = None) -> SparkFrame:
        return SparkFrame(versions.from_arrow(self.spark, table, schema))

    def write(self, frame: Frame, table: str, partition: Mapping[str, str]) -> None:
        assert isinstance(frame, SparkFrame)
        # The query gives the last partition column. macros.sql says why.
        *fixed, (last_column, last_value) = partition.items()
        spec = ", ".join([*(f"{column} = '{value}'" for column, value in fixed), last_column])
        statement = f"INSERT OVERWRITE TABLE {table} PARTITION ({spec}) SELECT *, '{last_value}' FROM {{frame}}"
        versions.run_sql(statement, frame.data)

    def share(self, value: T) -> Shared[T]:
        return workers.share(self.spark, value)

    def count_cores(self) -> int:
        return workers.count_cores(self.spark)

    def stored_tables(self, database: str) -> dict[str, StoredTable]:
        tables = {row[1] for row in self.spark.sql(f"SHOW TABLES IN {database}").collect()}
        views = {row[1] for row in self.spark.sql(f"SHOW VIEWS IN {database}").collect()}
        hadoop_setting = cache(self._hadoop_setting)
        stored = {}
        for table in sorted(tables - views):
            # It lists the columns, then those of partitions under a heading, and then details.
            described = [row[:2] for row in self.spark.sql(f"DESCRIBE TABLE EXTENDED {database}.`{table}`").collect()]
            columns = [name for name, _ in described]
            is_ours = ("# col_name", "build_id") in pairwise(columns)
            folder = Folder.at(dict(described)["Location"], hadoop_setting) if is_ours else None
            stored[table] = StoredTable(columns, folder)
        return stored

    def has_partitions(self, table: str) -> bool:
        return bool(self.spark.sql(f"SHOW PARTITIONS {table}").collect())

    def wake_workers(self) -> None:
        workers.wake_workers(self.spark)

    def _hadoop_setting(self, key: str) -> str:
        """Unlike `spark.conf`, SET sees core-site.xml too."""
        value = self.spark.sql(f"SET `{key}`").collect()[0][1]
        return str(value).replace("<undefined>", "")


def _key_ranges(frame: DataFrame, key: str, rows: int) -> list[DataFrame]:
    """About equal parts, in order. By range and not by hash, so that Parquet skips what a part does not need."""
    parts = rows // ROWS_AT_ONCE + 1
    if parts == 1:
        return [frame]
    shuffled = frame.select(key, F.rand(seed=0).alias("lot")).orderBy("lot")
    sample = sorted(row[0] for row in shuffled.limit(parts * _KEYS_DRAWN).collect())
    step = max(len(sample) // parts, 1)
    bounds = ["", *sample[::step][1:parts]]
    column = frame[key]
    ranges = [(column >= low) & (column < high) for low, high in pairwise(bounds)]
    return [frame.where(within) for within in (*ranges, column >= bounds[-1])]
