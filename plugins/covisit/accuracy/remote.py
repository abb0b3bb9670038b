"""Events that only the warehouse can read, brought into memory by the DAG's own rules."""

import logging
from datetime import date

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from covisit.files.events import schema_of
from covisit.files.formats import conform
from covisit.files.names import VISITS
from covisit.files.part import Dropped, counted
from covisit.settings import Settings
from covisit.warehouse.hive import HiveWarehouse
from covisit.warehouse.spark import on_spark
from covisit.warehouse.spark_sources import SparkSources, spark_sources
from covisit_spark.errors import CovisitError
from covisit_spark.runtime.sources import validate_rows
from covisit_spark.runtime.versions import to_arrow
from covisit_spark.runtime.window import Window
from covisit_spark.settings.inputs import Source
from covisit_spark.settings.reading import refuse_damage

log = logging.getLogger(__name__)
MOST_EVENTS = 20_000_000
_BUCKETS = 1 << 30


def read_events(settings: Settings) -> list[pa.Table]:
    """A table per source, of the window's days. Beyond MOST_EVENTS, a sample of whole users."""
    last = HiveWarehouse(settings).last_event_day() if settings.window_days else None
    first = Window.ending(last, settings.window_days).first if last else date.min

    def read(sources: SparkSources) -> list[pa.Table]:
        frames = []
        kept = 0
        dropped = Dropped()
        for source in settings.sources:
            opened = sources.open(source, lambda day: day >= first)
            rows = validate_rows(opened.frame, opened.source)
            if last and (opened.source.partition or opened.source.names_time):
                rows = rows.where(F.col("day") >= first)
            counts = {row[0]: row[1] for row in rows.groupBy("dropped").count().collect()}
            kept += counts.pop(None, 0)
            refuse_damage(source.name, counts)
            dropped.update(counts)
            frames.append(rows.where(F.col("dropped").isNull()).drop("dropped", "day"))
        if not kept:
            names = ", ".join(source.name or "" for source in settings.sources)
            raise CovisitError(f"No events in {names}. Rows dropped: {counted(dropped) or 'none'}. Check the sources.")
        if lost := counted(dropped - Dropped(filtered=dropped["filtered"])):
            log.warning("Rows left out: %s.", lost)
        if (share := MOST_EVENTS / kept) < 1:
            log.warning("Of %s events, only those of %.2g%% of the users are read.", f"{kept:,}", 100 * share)
            frames = [_sample(rows, share) for rows in frames]
        return list(map(_table, frames, settings.sources))

    def read_in_session(spark: SparkSession) -> list[pa.Table]:
        with spark_sources(spark, settings.timezone) as sources:
            return read(sources)

    return on_spark(settings, read_in_session)


def _owners(rows: DataFrame) -> list[str]:
    """The columns that say whose an event is. A guest's has only a session or an order."""
    return [role for role in ("user", *VISITS) if role in rows.columns]


def _sample(rows: DataFrame, share: float) -> DataFrame:
    return rows.where(F.pmod(F.xxhash64(F.coalesce(*_owners(rows))), F.lit(_BUCKETS)) < share * _BUCKETS)


def _table(rows: DataFrame, source: Source) -> pa.Table:
    if source.namespace:
        rows = rows.withColumns({role: F.concat(F.lit(f"{source.namespace}:"), role) for role in _owners(rows)})
    return conform(to_arrow(rows), schema_of(source))
