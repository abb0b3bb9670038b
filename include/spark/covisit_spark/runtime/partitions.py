"""Days as plain comparisons on a partition column. Iceberg skips files by these, and not by a function of it."""

import re
from collections.abc import Collection
from datetime import date, timedelta

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, DateType, IntegralType, StringType, TimestampNTZType, TimestampType

_DAY = timedelta(1)
#: A format whose values sort as their days do.
_SORTED = r"[^%]*%Y[^%]*%m[^%]*%d(%[HMS]|[^%])*"
#: More would make the plan deep, for little gain.
_MOST_GAPS = 16


def narrowed(
    frame: DataFrame, column: Column, kind: DataType, strftime: str, first: date, last: date, skipped: Collection[date]
) -> DataFrame:
    """Filter out unwanted days by comparisons on the partition `column`, whose type is `kind`.

    It keeps the days from `first` to `last` that are not `skipped`, and the future. It may keep other days too.
    """
    if not _sorts_by_day(kind, strftime):
        return frame

    def start_of(day: date) -> Column:
        if isinstance(kind, IntegralType):
            return F.lit(int(day.strftime(strftime)))
        if isinstance(kind, StringType):
            return F.lit(day.strftime(strftime))
        return F.lit(day.isoformat()).cast(kind)

    longest_first = sorted(_runs(skipped), key=lambda run: run[1] - run[0], reverse=True)
    gaps = longest_first[:_MOST_GAPS]
    today = date.today()
    if last < today - _DAY:
        gaps.append((last + _DAY, today))
    wanted = column >= start_of(first) if first > date.min else F.lit(True)
    for gap_start, gap_end in gaps:
        wanted &= (column < start_of(gap_start)) | (column >= start_of(gap_end))
    return frame.where(wanted)


def _sorts_by_day(kind: DataType, strftime: str) -> bool:
    """Whether a later day always has a greater value in a column of this type and format."""
    if isinstance(kind, DateType | TimestampType | TimestampNTZType):
        return True
    if not re.fullmatch(_SORTED, strftime):
        return False
    is_all_digits = bool(re.fullmatch("(%.)+", strftime))
    return isinstance(kind, StringType) or (isinstance(kind, IntegralType) and is_all_digits)


def _runs(days: Collection[date]) -> list[tuple[date, date]]:
    """For each run of consecutive days: its first day, and the day after its last."""
    starts = sorted(day for day in days if day - _DAY not in days)
    ends = sorted(day + _DAY for day in days if day + _DAY not in days)
    return list(zip(starts, ends, strict=True))
