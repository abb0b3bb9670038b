"""The one reader and writer of local files. It needs neither Airflow nor Spark."""

from covisit.files.catalogue import read_catalogue
from covisit.files.events import last_day, partition_days, read_events, require_times, time_of
from covisit.files.stage import stage_events
from covisit.files.write import check_extension, write_table

__all__ = [
    "check_extension",
    "last_day",
    "partition_days",
    "read_catalogue",
    "read_events",
    "require_times",
    "stage_events",
    "time_of",
    "write_table",
]
