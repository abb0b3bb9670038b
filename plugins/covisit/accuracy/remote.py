"""Events and catalogues that only the warehouse can read, brought into memory by the DAG's own rules."""

import logging
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from covisit.files.events import schema_of
from covisit.files.formats import conform
from covisit.files.names import VISITS
from covisit.files.part import Dropped, counted
from covisit.settings import Settings
from covisit.steps import catalogue_source
from covisit.steps.days import last_event_day
from covisit.steps.events import opener
from covisit.warehouse import hive
from covisit.warehouse.spark import on_spark
from covisit_spark.errors import CovisitError
from covisit_spark.runtime.sources import judge, refuse_damage
from covisit_spark.runtime.versions import to_arrow
from covisit_spark.settings.inputs import Source

log = logging.getLogger(__name__)
MOST_EVENTS = 20_000_000
_BUCKETS = 1 << 30


def read_events(settings: Settings) -> list[pa.Table]:
    """A table per source, of the window's days. Beyond MOST_EVENTS, a sample of whole users."""
    last = last_event_day(settings) if settings.window_days else None
    first = last - timedelta(settings.window_days - 1) if last and settings.window_days else date.min

    def read(spark: SparkSession) -> list[pa.Table]:
        frames, kept, dropped = [], 0, Dropped()
        for source in settings.sources:
            opened = open_source(spark, source, lambda day: day >= first)
            rows = judge(opened.frame, opened.source)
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

    with opener(settings.timezone) as open_source:
        return on_spark(settings, read)


def _owners(rows: DataFrame) -> list[str]:
    """The columns that say whose an event is. A guest's has only a session or an order."""
    return [role for role in ("user", *VISITS) if role in rows.columns]


def _sample(rows: DataFrame, share: float) -> DataFrame:
    return rows.where(F.pmod(F.xxhash64(F.coalesce(*_owners(rows))), F.lit(_BUCKETS)) < share * _BUCKETS)


def _table(rows: DataFrame, source: Source) -> pa.Table:
    if source.namespace:
        rows = rows.withColumns({role: F.concat(F.lit(f"{source.namespace}:"), role) for role in _owners(rows)})
    return conform(to_arrow(rows), schema_of(source))


def read_catalogue(settings: Settings) -> pa.Table:
    """`item_id`, `eligible`, and the attributes as text. The engine is the one that a run uses."""

    def from_file(spark: SparkSession) -> pa.Table:
        with catalogue_source.open_file(spark, settings) as (frame, found):
            return to_arrow(frame.selectExpr(*found.selected()))

    if settings.catalogue and settings.catalogue.is_for_spark:
        table = on_spark(settings, from_file)
    else:
        found = catalogue_source.describe_query(settings)
        with hive.connect(settings) as warehouse:
            rows = warehouse.query(f"SELECT {', '.join(found.selected())} FROM (\n{found.query}\n) c")
        texts = ((name, pa.string()) for name in found.names)
        table = pa.Table.from_pylist(rows, pa.schema([("item_id", pa.string()), ("eligible", pa.bool_()), *texts]))
    return table.filter(pc.field("item_id") != "")
