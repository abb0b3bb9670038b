"""What a step's script needs of the engine that runs it. Spark is one engine, and this process's threads are the other.

A script is written once against these two classes. Its SQL keeps to what both Spark and DuckDB read.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import pyarrow as pa

from covisit_spark.runtime.table_files import Folder

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

#: The rows of one partition of a frame. No batch is empty.
Batches = Iterator[pa.RecordBatch]
#: What a task gives: batches, each as its columns by name.
Output = Iterator[dict[str, Any]]
#: Work on one partition. It may run on another machine, so it must not use the engine.
Task = Callable[[Batches], Iterable[dict[str, Any]]]
#: The same, given the number of its shard first.
ShardTask = Callable[[int, Batches], Iterable[dict[str, Any]]]


class Shared(Protocol[T_co]):
    """A handle to a large value, which a task can hold in its closure."""

    def load(self) -> T_co: ...


class StoredTable(NamedTuple):
    columns: list[str]
    #: None for a table that covisit did not make. Each of its own is partitioned by build, unlike a log or a copy.
    folder: Folder | None


class Frame(ABC):
    """Rows in partitions. Nothing is computed until they are collected or written."""

    @abstractmethod
    def select(self, *columns: str) -> Self:
        """Only these columns, in this order."""

    @abstractmethod
    def where(self, column: str, compare: Callable[[Any, Any], Any], value: object) -> Self:
        """The rows whose column compares so with the value, as in `where("users", operator.gt, 0)`."""

    @abstractmethod
    def without_nulls(self, column: str) -> Self:
        """The rows that have a value in this column."""

    @abstractmethod
    def aggregate(self, keys: Sequence[str], **values: str) -> Self:
        """A row for each value of the keys, with SQL aggregates, as in `aggregate(["item_id"], rows="COUNT(*)")`."""

    @abstractmethod
    def join(self, other: Self, key: str) -> Self:
        """Each row with the columns of the other's one row that has the same key. Every row has one."""

    @abstractmethod
    def union(self, other: Self) -> Self:
        """The rows of both. Their columns are the same, and in the same order."""

    @abstractmethod
    def repartition(self, count: int, by: str | None = None) -> Self:
        """The rows in so many partitions. Rows with the same value of the column `by` stay together."""

    @abstractmethod
    def map(self, task: Task, schema: str) -> Self:
        """What the task gives for each partition. `schema` names its columns, as in "item_no int, items binary"."""

    @abstractmethod
    def map_shards(self, count: int, task: ShardTask, schema: str) -> Self:
        """As `map`, after sending each row to the shard that its column `shard` numbers."""

    @abstractmethod
    def with_item_shards(self, count: int) -> Self:
        """Histories with a column `shard`. Each has a copy for at least every shard that owns one of its `items`.

        Item number n belongs to shard n % count.
        """

    @abstractmethod
    def merge_histories(self, is_weighted: bool) -> Self:
        """From `user_id` and a sorted `part` of their history, to one row a user: `user_id`, `items` and `weights`.

        A part holds item numbers, or if `is_weighted`, structs of `item_no` and `weight`.
        """

    @abstractmethod
    def cached(self) -> AbstractContextManager[Self]:
        """The same rows, which are computed only once until the block ends."""

    @abstractmethod
    def collect(self) -> pa.Table:
        """All rows, in no order."""

    @abstractmethod
    def rows(self) -> Iterator[dict[str, Any]]:
        """All rows, fetched a partition at a time."""

    @abstractmethod
    def batches_by(self, column: str, numbers: range) -> Batches:
        """All rows, in no order. `numbers` spans the column's values, and its step says how many to fetch at once."""


class Engine(ABC):
    """Tables are named as DATABASE.TABLE, and a partition by the values of its columns."""

    @abstractmethod
    def read(self, table: str, partition: Mapping[str, str], columns: Sequence[str]) -> Frame:
        """Some columns of the partitions that have these values."""

    @abstractmethod
    def sql(self, query: str) -> Frame:
        """The rows of a query."""

    @abstractmethod
    def sql_in_order(self, query: str, order: Sequence[str], rows: int | None = None) -> Iterator[pa.Table]:
        """The rows of a query, sorted by these columns, in one part or more. `rows` spares counting them."""

    @abstractmethod
    def sql_array(self, expressions: Sequence[str]) -> str:
        """SQL for an array of these values."""

    @abstractmethod
    def from_arrow(self, table: pa.Table, schema: str | None = None) -> Frame:
        """Rows from this process. `schema` gives the types, where a column may hold only nulls."""

    @abstractmethod
    def write(self, frame: Frame, table: str, partition: Mapping[str, str]) -> None:
        """Replace one partition. The frame's columns are in the table's order."""

    @abstractmethod
    def share(self, value: T) -> Shared[T]:
        """Give every task a value that holds large arrays, without copying it for each."""

    @abstractmethod
    def count_cores(self) -> int:
        """How many tasks can run at once."""

    @abstractmethod
    def stored_tables(self, database: str) -> dict[str, StoredTable]:
        """A database's tables, without its views."""

    @abstractmethod
    def has_partitions(self, table: str) -> bool: ...

    def wake_workers(self) -> None:  # noqa: B027
        """Start the workers for later steps, where that takes time."""
