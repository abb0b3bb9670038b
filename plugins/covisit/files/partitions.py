"""The days that partition values stand for."""

from datetime import date, datetime
from pathlib import Path

from covisit.files.listing import folder_values
from covisit.files.names import find_column
from covisit_spark.errors import CovisitError
from covisit_spark.settings.inputs import Partition


def folder_day(root: Path, file: Path, partition: Partition) -> date | None:
    """The day of the partition folder that a file is in, if it is in one."""
    values = folder_values(root, file)
    column = find_column(partition.column, list(values))
    return parse_day(values[column], partition, file.parent) if column else None


def parse_day(value: str, partition: Partition, where: Path) -> date:
    try:
        day = datetime.strptime(value, partition.strftime).date()
        if day.strftime(partition.strftime) == value:
            return day
    except ValueError:
        pass
    raise CovisitError(f"{where}: {value!r} is not a day spelled {partition.format}. Correct partition.format.")
