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
    """Resolves every column and expression. Returns a finding, and the sample's distinct items."""
    validated = validate_rows(frame, source)
    rows = to_arrow(validated.where(~F.col("dropped").eqNullSafe("filtered")).drop("time").limit(SAMPLE_ROWS))
    if not rows.num_rows:
        raise CovisitError("No row meets its `where`." if source.where else "It has no rows.")
    dropped = Counter(rows["dropped"].drop_null().to_pylist())
    refuse_damage(source.name, dropped)
    needed = {"user": "user", "item": "item"}
    if source.partition or source.names_time:
        needed["day"] = "partition.format" if source.partition else "time"
    for column, setting in needed.items():
        if rows[column].null_count == rows.num_rows:
            raise CovisitError(f"None of its first {rows.num_rows:,} rows has a {column}. Correct its `{setting}`.")
    kept = rows.filter(pc.is_null(rows["dropped"]))
    if not kept.num_rows:
        raise CovisitError(f"Its first {rows.num_rows:,} rows are all dropped: {counted(dropped)}.")
    users, items, days = (kept[column].drop_null().unique() for column in ("user", "item", "day"))
    notes = [f"dropped: {counted(dropped)}"] if dropped else []
    notes += [
        note for role in ("user", "item") for note in placeholder_warnings(role, sampled(kept[role]), kept.num_rows, ())
    ]
    span = f", from {min(days.to_pylist())} to {max(days.to_pylist())}" if len(days) else ""
    size = f"the first {SAMPLE_ROWS:,}" if rows.num_rows == SAMPLE_ROWS else f"its {rows.num_rows:,}"
    finding = (
        f"{size} rows{' that meet its where' * bool(source.where)} hold {len(users):,} users and {len(items):,} items"
    )
    return "; ".join([finding + span, *notes]), pa.chunked_array([items])


def read_catalogue(settings: Settings, spark: SparkSession | None) -> tuple[str, pa.ChunkedArray]:
    """Reads it with the engine that a run uses. Returns a finding, and its ids."""
    table = remote_catalogue.read(settings, spark)
    attributes = table.column_names[2:]
    settings.require_attributes(attributes)
    if not len(table):
        raise CovisitError("It holds no item with an id.")
    return f"{len(table['item_id'].unique()):,} items; attributes: {', '.join(attributes) or 'none'}", table["item_id"]
