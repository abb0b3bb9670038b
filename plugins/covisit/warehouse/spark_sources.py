"""Sources as Spark reads them. A file on this machine is read here first, and handed over as Parquet."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from covisit import files
from covisit.settings import Settings
from covisit.settings.home import home
from covisit.warehouse.spark import on_spark
from covisit.warehouse.staging import staging
from covisit_spark.runtime.engine import Engine
from covisit_spark.runtime.forgotten import Forgotten
from covisit_spark.runtime.sources import event_rows, has_day, last_day, open_source
from covisit_spark.runtime.spark_engine import SparkEngine, SparkFrame
from covisit_spark.runtime.versions import from_arrow
from covisit_spark.runtime.window import SourceRows, Window
from covisit_spark.settings.inputs import Source

_GLOB_CHARACTERS = str.maketrans({character: f"\\{character}" for character in "[]{}*?\\"})


class OpenSource(NamedTuple):
    frame: DataFrame
    #: The source, with its columns as the frame has them.
    source: Source
    #: Rows that never reached the frame, by reason.
    dropped: dict[str, int]


@dataclass(frozen=True)
class SparkSources:
    spark: SparkSession
    timezone: str
    staging_folder: Path

    def open(self, source: Source, is_wanted: Callable[[date], bool] = lambda day: True) -> OpenSource:
        """A source's raw rows. Of a partitioned local one, only the wanted days are read."""
        if not source.is_local:
            return OpenSource(open_source(self.spark, source), source, {})
        days = set(filter(is_wanted, files.partition_days(source, self.timezone))) if source.partition else None
        staged = files.stage_events(source, self.timezone, self.staging_folder / f"{source.name}.staged.parquet", days)
        return OpenSource(_read_staged(self.spark, staged.path), staged.source, staged.dropped)

    def read(
        self, source: Source, window: Window, forgotten: Forgotten, skipped: Collection[date] = (), merge: bool = False
    ) -> SourceRows:
        opened = self.open(source, lambda day: day in window and day not in skipped)
        rows = event_rows(opened.frame, opened.source, window, forgotten, skipped, merge)
        return SourceRows(SparkFrame(rows), opened.dropped)


@contextmanager
def spark_sources(spark: SparkSession, timezone: str) -> Iterator[SparkSources]:
    """Its frames can be read until the block ends."""
    with staging() as folder:
        yield SparkSources(spark, timezone, folder)


@contextmanager
def source_reader(engine: Engine, timezone: str) -> Iterator[SparkSources]:
    assert isinstance(engine, SparkEngine)
    with spark_sources(engine.spark, timezone) as sources:
        yield sources


@contextmanager
def staged_frame(engine: Engine, table: pa.Table) -> Iterator[SparkFrame]:
    assert isinstance(engine, SparkEngine)
    with staging() as folder:
        pq.write_table(table, folder / "table.parquet")
        yield SparkFrame(_read_staged(engine.spark, folder / "table.parquet"))


def last_days(settings: Settings, sources: Sequence[Source]) -> list[date]:
    days = {source: files.last_day(source, settings.timezone) for source in sources if source.is_local}
    # Spark dates the rest: tables, files on a cluster, and local files whose time is an SQL expression.
    rest = [source for source in sources if not days.get(source) and (source.names_time or source.partition)]

    def date_the_rest(spark: SparkSession) -> None:
        with spark_sources(spark, settings.timezone) as reader:
            for source in rest:
                opened = reader.open(source)
                days[source] = last_day(opened.frame, opened.source)

    if rest:
        on_spark(settings, date_the_rest)
    return [day for day in days.values() if day]


def lacking(settings: Settings, sources: Sequence[Source], day: date) -> list[Source]:
    local = [source for source in sources if source.is_local]
    missing = [source for source in local if day not in files.partition_days(source, settings.timezone)]
    if remote := [source for source in sources if not source.is_local]:
        missing += on_spark(settings, lambda spark: [source for source in remote if not has_day(spark, source, day)])
    return missing


def _read_staged(spark: SparkSession, path: Path) -> DataFrame:
    """The embedded warehouse shares this home. Any other Spark is sent the rows."""
    if spark.conf.get("spark.covisit.home", "") == str(home()):
        return spark.read.parquet("file://" + str(path).translate(_GLOB_CHARACTERS))
    return from_arrow(spark, pq.read_table(path))
