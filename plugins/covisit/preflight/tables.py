"""Checks of the sources and the catalogue that only the warehouse can read."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from covisit.files.input_warnings import placeholder_warnings, sampled
from covisit.files.part import counted
from covisit.settings import Settings
from covisit.steps import remote_catalogue
from covisit_spark.errors import CovisitError
from covisit_spark.runtime.sources import validate_rows
from covisit_spark.runtime.versions import to_arrow
from covisit_spark.settings.inputs import Source
from covisit_spark.settings.reading import refuse_damage

#: A log may be any size, so only this many of its rows are read.
SAMPLE_ROWS = 100_000


def sample_source(frame: DataFrame, source: Source) -> tuple[str, pa.ChunkedArray]:
    """Read a source's first rows, which tests all its columns and expressions. Returns a finding, and their items."""
    validated = validate_rows(frame, source)
    meets_where = ~F.col("dropped").eqNullSafe("filtered")
    rows = to_arrow(validated.where(meets_where).drop("time").limit(SAMPLE_ROWS))
    if not rows.num_rows:
        raise CovisitError("No row meets its `where`." if source.where else "It has no rows.")
    dropped = Counter(rows["dropped"].drop_null().to_pylist())
    refuse_damage(source.name, dropped)
    _require_values(rows, source)
    kept = rows.filter(pc.is_null(rows["dropped"]))
    if not kept.num_rows:
        raise CovisitError(f"Its first {rows.num_rows:,} rows are all dropped: {counted(dropped)}.")

    findings = [_describe_sample(source, rows.num_rows, kept)]
    if dropped:
        findings.append(f"dropped: {counted(dropped)}")
    for role in ("user", "item"):
        findings += placeholder_warnings(role, sampled(kept[role]), kept.num_rows, ())
    return "; ".join(findings), pa.chunked_array([_distinct(kept["item"])])


def _require_values(rows: pa.Table, source: Source) -> None:
    """Refuse a sample in which a needed column is always null, and name the setting to correct."""
    setting_by_column = {"user": "user", "item": "item"}
    if source.partition or source.names_time:
        setting_by_column["day"] = "partition.format" if source.partition else "time"
    for column, setting in setting_by_column.items():
        if rows[column].null_count == rows.num_rows:
            raise CovisitError(f"None of its first {rows.num_rows:,} rows has a {column}. Correct its `{setting}`.")


def _describe_sample(source: Source, rows_read: int, kept: pa.Table) -> str:
    text = f"the first {SAMPLE_ROWS:,} rows" if rows_read == SAMPLE_ROWS else f"its {rows_read:,} rows"
    if source.where:
        text += " that meet its where"
    text += f" hold {len(_distinct(kept['user'])):,} users and {len(_distinct(kept['item'])):,} items"
    if days := _distinct(kept["day"]).to_pylist():
        text += f", from {min(days)} to {max(days)}"
    return text


def _distinct(column: pa.ChunkedArray) -> pa.Array:
    return column.drop_null().unique()


def read_catalogue(settings: Settings, spark: SparkSession | None) -> tuple[str, pa.ChunkedArray]:
    """Read the catalogue with the engine that a run would use. Returns a finding, and the item ids."""
    table = remote_catalogue.read(settings, spark)
    attributes = table.column_names[2:]
    settings.require_attributes(attributes)
    if not len(table):
        raise CovisitError("It holds no item with an id.")
    return f"{len(table['item_id'].unique()):,} items; attributes: {', '.join(attributes) or 'none'}", table["item_id"]
