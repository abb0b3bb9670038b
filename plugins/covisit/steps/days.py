"""Which days a source has, whether it is a local file or something that Spark reads."""

from collections.abc import Sequence
from datetime import date

from covisit import files
from covisit.settings import Settings
from covisit.steps.events import opener
from covisit.warehouse.spark import on_spark
from covisit_spark.runtime.sources import has_day, last_day
from covisit_spark.settings.inputs import Source


def last_event_day(settings: Settings) -> date | None:
    found = {source: files.last_day(source, settings.timezone) for source in settings.sources if source.is_local}
    # Spark dates the rest: tables, files on a cluster, and local files whose time is an SQL expression.
    rest = [source for source in settings.sources if not found.get(source) and (source.names_time or source.partition)]
    days = list(found.values())
    if rest:
        with opener(settings.timezone) as open_source:
            days += on_spark(settings, lambda spark: [last_day(*open_source(spark, s, bool)[:2]) for s in rest])
    # A fast clock may date a few rows tomorrow. They wait for tomorrow's run.
    today = settings.today
    return max((min(day, today) for day in days if day), default=None)


def lacking(settings: Settings, sources: Sequence[Source], day: date) -> list[Source]:
    """Those of the partitioned sources that have nothing for the day."""
    missing = [s for s in sources if s.is_local and day not in files.partition_days(s, settings.timezone)]
    if remote := [source for source in sources if not source.is_local]:
        missing += on_spark(settings, lambda spark: [s for s in remote if not has_day(spark, s, day)])
    return missing
