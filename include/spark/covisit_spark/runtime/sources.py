"""Opening a log or a catalogue in Spark, and finding its ids and days."""

import re
from collections.abc import Collection
from datetime import date
from functools import reduce
from operator import or_
from pathlib import PurePosixPath

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import (
    ArrayType,
    DataType,
    DateType,
    DecimalType,
    DoubleType,
    FloatType,
    MapType,
    NumericType,
    StringType,
    StructType,
    TimestampNTZType,
    TimestampType,
)

from covisit_spark.errors import CovisitError
from covisit_spark.runtime.forgotten import Forgotten
from covisit_spark.runtime.partitions import narrowed
from covisit_spark.runtime.versions import try_cast
from covisit_spark.runtime.window import EVENT_COLUMNS, Window
from covisit_spark.settings.inputs import Location, Source
from covisit_spark.settings.reading import (
    COMPACT,
    EARLIEST,
    EPOCHS,
    MAX_ID_BYTES,
    PLACEHOLDERS,
    ROUNDED_ID,
    SERIAL_1970,
    SERIAL_2100,
    horizon,
    zone_offsets,
)

_SPACES = " \t\r\n\xa0\u3000"
_TRANSACTIONAL = (
    "is a transactional (ACID) Hive table, which Spark cannot read. "
    "Have Hive copy its rows to an external table, and name that one."
)


def open_location(spark: SparkSession, location: Location, header: bool = True) -> DataFrame:
    """A table, or files that Spark's workers can read."""
    location.refuse_idle("sheet", "trim")
    try:
        frame = spark.table(location.table) if location.table else _read_files(spark, location, header)
        _ = frame.schema  # Spark Connect analyses lazily
        for table in _tables_behind(spark, location.table) if location.table else ():
            if _is_transactional(spark, table):
                raise CovisitError(f"{table} {_TRANSACTIONAL}")
    except AnalysisException as error:
        if "support insert-only tables" in str(error):  # the metastore's own advice would give wrong rows
            raise CovisitError(f"{location.table} {_TRANSACTIONAL}") from None
        raise CovisitError(f"Cannot read {location.table or location.path}: {_reason(error)}") from None
    return frame


def _tables_behind(spark: SparkSession, table: str) -> list[str]:
    """Those of the metastore that it reads: itself, and for a view also what that selects from."""
    ((plan,),) = spark.sql(f"EXPLAIN EXTENDED SELECT * FROM {table} WHERE false").collect()
    return sorted(set(re.findall(r"SubqueryAlias spark_catalog\.(\w+\.\w+)", plan)))


def _is_transactional(spark: SparkSession, table: str) -> bool:
    """Spark opens such a table without complaint, and misses its rows."""
    properties = spark.sql(f"SHOW TBLPROPERTIES {table}").collect()
    return any((key.lower(), value.lower()) == ("transactional", "true") for key, value in properties)


def open_source(spark: SparkSession, source: Source) -> DataFrame:
    if not source.names_time:
        source.refuse_idle("time_format")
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


def judge(frame: DataFrame, source: Source) -> DataFrame:
    """Each row's `user`, `item`, `time`, `day` and details, and in `dropped` any reason to leave it out."""
    ids = {role: resolve(frame, source, role, getattr(source, role)) for role in ("user", "item", *source.details)}
    numbers = {role: ids.pop(role)[0] for role in ("position", "quantity") if role in ids}
    if isinstance(kind := ids["item"][1], ArrayType):  # a list is one row an item
        frame = frame.withColumn("_covisit_element", F.explode_outer(ids["item"][0]))
        ids["item"] = F.col("_covisit_element"), kind.elementType
    written, time = _time(frame, source)
    rows = frame.select(
        *(_as_id(source, role, *ids[role]).alias(role) for role in ids),
        *(column.cast("string").alias(role) for role, column in numbers.items()),
        time.alias("time"),
        (partition_day(frame, source) if source.partition else F.lit(None).cast("date")).alias("day"),
        (resolve(frame, source, "where", source.where)[0] if source.where else F.lit(True)).alias("wanted"),
        written.alias("written"),
        reduce(or_, (_is_rounded(*each) for each in ids.values())).alias("rounded"),
    )
    values = {role: F.when(~_is_blank(F.col(role)), F.col(role)) for role in ids}
    values |= {role: F.when(~F.lower(F.trim(role)).isin("", *PLACEHOLDERS), F.col(role)) for role in numbers}
    unread = (values[role].isNotNull() & ~_is_number(F.col(role)) for role in numbers)
    user = F.col("user")
    day = F.col("day")
    time = F.when(F.col("time") >= EARLIEST, F.col("time"))
    reasons = {
        "filtered": ~F.coalesce("wanted", F.lit(False)),
        "future": (time > horizon()) | is_future(day),
        "no_user": F.coalesce(*(values[role] for role in ("user", "session", "order") if role in values)).isNull(),
        "no_item": values["item"].isNull(),
        "ignored_user": user.isin(*source.ignore_users) if source.ignore_users else F.lit(False),
        "long_id": F.greatest(*map(F.octet_length, ids)) > MAX_ID_BYTES,
        "rounded_id": F.col("rounded"),
        "bad_number": reduce(or_, unread, F.lit(False)),
    }
    if source.partition:
        time = F.coalesce(time, day.cast("timestamp"))
    elif source.names_time:
        reasons |= {"no_time": ~F.col("written"), "bad_time": time.isNull()}
        day = F.to_date(time)
    dropped = F.coalesce(*(F.when(found, reason) for reason, found in reasons.items()))
    values |= {role: F.nanvl(try_cast(values[role], "double"), F.lit(None)) for role in numbers}
    values |= {"time": time, "day": day, "dropped": dropped}
    return rows.select(*(column.alias(name) for name, column in values.items()))


def event_rows(
    frame: DataFrame, source: Source, window: Window, forgotten: Forgotten, skipped: Collection[date], merge: bool
) -> DataFrame:
    """A source's rows in the columns of the events table, as `SourceReader.read` describes them."""
    if source.partition:
        frame = around_days(frame, source, window.first, window.last, skipped)
    rows = judge(frame, source)
    day = F.col("day")
    dropped = F.col("dropped")
    is_early = day < F.lit(window.first.isoformat()).cast("date")
    is_late = day > F.lit(window.last)
    is_within = ~is_early & ~is_late
    if source.partition:
        is_unread = ~day.isin(*skipped) if skipped else F.lit(True)
        rows = rows.where((is_within & is_unread) | is_future(day))  # the future's rows are read to be reported
    else:
        dropped = F.coalesce(dropped, F.when(is_early, "before_window").when(is_late, "after_day"))
    namespace = F.lit(f"{source.namespace}:" if source.namespace else "")
    if forgotten.digests:
        rows = forgotten.marked(rows, F.concat(namespace, "user"))
        dropped = F.coalesce(dropped, F.when(F.col("forgotten"), "forgotten"))

    def if_kept(role: str, kind: str = "string") -> Column:
        value = F.col(role) if role in rows.columns else F.lit(None).cast(kind)
        if source.namespace and role in ("user", "session", "order"):
            value = F.concat(namespace, value)
        return F.when(dropped.isNull(), value)

    keys = [
        F.lit(source.name).alias("source"),
        F.when(is_within, day.cast("string")).otherwise("").alias("event_day"),
        dropped.alias("dropped"),
        if_kept("user").alias("user_id"),
        if_kept("item").alias("item_id"),
    ]
    time = F.unix_millis("time")
    if merge:
        merged = rows.groupBy(keys).agg(F.max(time).alias("last_time"), F.count("*").alias("row_count"))
        return merged.withColumns({name: F.lit(None).cast(kind) for name, kind in EVENT_COLUMNS.values()})
    details = [if_kept(role, kind).alias(name) for role, (name, kind) in EVENT_COLUMNS.items()]
    return rows.select(*keys, time.alias("last_time"), F.lit(1).cast("long").alias("row_count"), *details)


def partition_day(frame: DataFrame, source: Source) -> Column:
    """The partition's day. It uses the partition column alone, so a condition on it limits what is read."""
    assert source.partition
    column, kind = resolve(frame, source, "partition.column", source.partition.column)
    if isinstance(kind, TimestampType | TimestampNTZType):  # as under Iceberg's days(COLUMN)
        return column.cast("date")
    if isinstance(kind, DateType):
        return column
    return F.to_date(F.try_to_timestamp(column.cast("string"), F.lit(_java_pattern(source.partition.strftime))))


def around_days(frame: DataFrame, source: Source, first: date, last: date, skipped: Collection[date] = ()) -> DataFrame:
    """Leaves out partitions of other days where it can, so that they are not read."""
    assert source.partition
    column, kind = resolve(frame, source, "partition.column", source.partition.column)
    return narrowed(frame, column, kind, source.partition.strftime, first, last, skipped)


def has_day(spark: SparkSession, source: Source, day: date) -> bool:
    frame = around_days(open_source(spark, source), source, day, day)
    return not frame.where(partition_day(frame, source) == F.lit(day)).isEmpty()


def last_day(frame: DataFrame, source: Source) -> date | None:
    """The future has no say in it."""
    if source.partition:
        day = partition_day(frame, source)
        frame = frame.where(~is_future(day))
    else:
        frame = judge(frame, source).where(F.col("time") <= horizon())
        day = F.col("day")
    last: date | None = frame.agg(F.max(day)).collect()[0][0]
    return last


def is_future(day: Column) -> Column:
    return day > F.to_date(F.lit(horizon()))


def _as_id(source: Source, role: str, column: Column, kind: DataType) -> Column:
    """An id as text. Whole numbers stored as floats, as pandas leaves a column with gaps, lose their `.0`."""
    if isinstance(kind, ArrayType | MapType | StructType):
        raise CovisitError(f"Source {source.name}: its {role} holds {kind.typeName()}s, not ids. Pick the id in SQL.")
    if isinstance(kind, DecimalType) and kind.scale:
        return F.regexp_replace(column.cast("string"), r"\.0+$", "")
    if not isinstance(kind, FloatType | DoubleType):
        return column.cast("string")
    whole = try_cast(column, "bigint")
    return F.when(whole == column, whole.cast("string")).when(~F.isnan(column), column.cast("string"))


def _is_rounded(column: Column, kind: DataType) -> Column:
    if isinstance(kind, StringType):
        return column.contains("+") & column.rlike(ROUNDED_ID)  # the first test spares nearly every id the second
    if not isinstance(kind, FloatType | DoubleType):
        return F.lit(False)
    return F.abs(F.nanvl(column, F.lit(0))) > 2.0 ** (24 if isinstance(kind, FloatType) else 53)


def _is_number(text: Column) -> Column:
    return F.coalesce(F.abs(try_cast(text, "double")) != float("inf"), F.lit(False))


def _is_blank(text: Column) -> Column:
    may_be = (text < "!") | (text >= "\xa0")  # spares nearly every id the trimming
    return text.isNull() | (may_be & (F.btrim(text, F.lit(_SPACES)) == ""))


def _time(frame: DataFrame, source: Source) -> tuple[Column, Column]:
    """Whether a time is written, and it as an instant or NULL. Times without a zone are read in the session's."""
    if not source.names_time:
        return F.lit(False), F.lit(None).cast("timestamp")
    column, kind = resolve(frame, source, "time", source.time)
    if isinstance(kind, TimestampType | TimestampNTZType | DateType):
        return column.isNotNull(), column.cast("timestamp")
    text = F.trim(column.cast("string"))
    is_number = isinstance(kind, NumericType)
    number = try_cast(column if is_number else text, "double")
    if source.time_format == "%s":
        time = try_cast(number, "timestamp")
    elif source.time_format:
        time = F.try_to_timestamp(text, F.lit(_java_pattern(source.time_format)))
    elif is_number:
        time = _from_number(number)
    else:
        dashed = F.regexp_replace(text, r"^(\d{4})/(\d+)/", "$1-$2-")
        dated = try_cast(_with_offset(dashed, frame.sparkSession), "timestamp")
        time = F.when(text.rlike(r"^[\d.]+([eE]\+?\d+)?$"), _from_number(number)).otherwise(dated)
    # NaN is above infinity here.
    return F.coalesce(F.abs(number) < float("inf"), F.lit(False)) if is_number else ~_is_blank(text), time


def _with_offset(text: Column, spark: SparkSession) -> Column:
    """An abbreviation at the end as an offset. Spark knows few, and takes BST for Bangladesh's."""
    offsets = zone_offsets(spark.conf.get("spark.sql.session.timeZone") or "UTC")
    known = F.map_from_arrays(F.lit(list(offsets)), F.lit(list(offsets.values())))
    offset = F.try_element_at(known, F.substring_index(text, " ", -1))
    return F.when(offset.isNull(), text).otherwise(F.concat(F.regexp_replace(text, r" +\w+$", ""), offset))


def _from_number(number: Column) -> Column:
    def within(low: float, high: float, time: Column) -> Column:
        return F.when((number >= low) & (number < high), time)

    digits = try_cast(number, "bigint").cast("string")
    serial = F.timestamp_seconds(F.round((number - SERIAL_1970) * 86_400))
    return F.coalesce(
        *(within(low, high, F.try_to_timestamp(digits, F.lit(_java_pattern(form)))) for low, high, form in COMPACT),
        *(within(low, high, F.timestamp_micros(F.round(number * unit).cast("bigint"))) for low, high, unit in EPOCHS),
        within(SERIAL_1970, SERIAL_2100, F.to_utc_timestamp(serial, F.current_timezone())),
    )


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
