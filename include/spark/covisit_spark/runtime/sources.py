"""Opening a log or a catalogue in Spark, and finding its ids and days."""

import re
from datetime import date
from pathlib import PurePosixPath

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, DateType, DoubleType, FloatType, NumericType

from covisit_spark.errors import CovisitError
from covisit_spark.settings.inputs import Location, Source

#: Epoch times from here on are milliseconds. As seconds it would be the year 5138, and as milliseconds it is 1973.
_MILLISECONDS_FROM = 1e11


def open_location(spark: SparkSession, location: Location, header: bool = True) -> DataFrame:
    """A table, or files that Spark's workers can read."""
    try:
        frame = spark.table(location.table) if location.table else _read_files(spark, location, header)
        _ = frame.schema  # Spark Connect analyses lazily
    except AnalysisException as error:
        raise CovisitError(f"Cannot read {location.table or location.path}: {_reason(error)}") from None
    return frame


def open_source(spark: SparkSession, source: Source) -> DataFrame:
    # Spark calls the columns of a file without a header _c0, _c1 and so on.
    return open_location(spark, source, header=not re.fullmatch(r"_c\d+", source.user or ""))


def resolve(frame: DataFrame, source: Source, setting: str, text: str | None) -> tuple[Column, DataType]:
    """A setting that is a column's name or an SQL expression, with its type."""
    assert text is not None
    named = text.lower() in map(str.lower, frame.columns)
    fix = f"Its columns are {', '.join(frame.columns)}. Correct the source's `{setting}`."
    # Left to Spark, a missing column called `user` would be the name of whoever is logged in.
    if not named and text.isidentifier() and setting != "where":
        raise CovisitError(f"Source {source.name} has no column {text}. {fix}")
    column = F.col(f"`{text.replace('`', '``')}`") if named else F.expr(text)
    try:
        return column, frame.select(column).schema[0].dataType
    except AnalysisException as error:
        raise CovisitError(f"Source {source.name}: {_reason(error)} {fix}") from None


def as_id(column: Column, kind: DataType) -> Column:
    """An id as text. Whole numbers stored as floats, as pandas leaves a column with gaps, lose their `.0`."""
    if not isinstance(kind, FloatType | DoubleType):
        return column.cast("string")
    whole = column.try_cast("bigint")
    return F.when(whole == column, whole.cast("string")).when(~F.isnan(column), column.cast("string"))


def event_time(frame: DataFrame, source: Source) -> Column:
    """The time as an instant, or NULL. Times without a zone are read in the session's."""
    if not source.names_time:
        return F.lit(None).cast("timestamp")
    column, kind = resolve(frame, source, "time", source.time)
    number = column.cast("string").try_cast("double")
    epoch = F.when(number >= _MILLISECONDS_FROM, number / 1000).otherwise(number).try_cast("timestamp")
    if source.time_format:
        return F.try_to_timestamp(column.cast("string"), F.lit(_java_pattern(source.time_format)))
    return epoch if isinstance(kind, NumericType) else F.coalesce(column.try_cast("timestamp"), epoch)


def partition_day(frame: DataFrame, source: Source) -> Column:
    """The partition's day. It uses the partition column alone, so a condition on it limits what is read."""
    assert source.partition
    column, kind = resolve(frame, source, "partition.column", source.partition.column)
    if isinstance(kind, DateType):
        return column
    return F.try_to_date(column.cast("string"), _java_pattern(source.partition.strftime))


def has_day(spark: SparkSession, source: Source, day: date) -> bool:
    frame = open_source(spark, source)
    return not frame.where(partition_day(frame, source) == F.lit(day)).isEmpty()


def last_day(frame: DataFrame, source: Source) -> date | None:
    day = partition_day(frame, source) if source.partition else F.to_date(event_time(frame, source))
    last: date | None = frame.agg(F.max(day)).collect()[0][0]
    return last


def _read_files(spark: SparkSession, location: Location, header: bool) -> DataFrame:
    assert location.path
    kind = location.format or PurePosixPath(location.path.removesuffix(".gz")).suffix.lstrip(".") or "parquet"
    reader = spark.read.option("mode", "FAILFAST")
    if kind in ("parquet", "orc"):
        return reader.load(location.path, kind)
    if kind in ("jsonl", "json", "ndjson"):
        return reader.json(location.path, primitivesAsString=True)
    if kind in ("csv", "tsv"):
        separator = "\t" if kind == "tsv" else ","
        return reader.csv(location.path, sep=separator, header=header, encoding=location.encoding, escape='"')
    raise CovisitError(f"Spark cannot tell how to read {location.path}. Set format: parquet, orc, jsonl, csv or tsv.")


def _java_pattern(strftime: str) -> str:
    codes = {"%Y": "yyyy", "%y": "yy", "%m": "MM", "%b": "MMM", "%d": "dd", "%H": "HH", "%M": "mm", "%S": "ss"}
    if unknown := set(re.findall("%.", strftime)) - set(codes):
        raise CovisitError(f"Spark cannot read {min(unknown)} in {strftime}. Parse it in an SQL expression instead.")
    return re.sub("%.|[A-Za-z]+", lambda match: codes.get(match[0], f"'{match[0]}'"), strftime)


def _reason(error: AnalysisException) -> str:
    return re.split(r"\n| SQLSTATE", str(error).strip())[0]
