"""Writes a demo's data as Parquet files, and gives the HiveQL that makes them tables."""

import re
from collections.abc import Callable, Mapping
from datetime import date, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from covisit.drafts import replacing

DAYS = 35
HIVE_TYPES = {
    pa.string(): "STRING",
    pa.bool_(): "BOOLEAN",
    pa.int64(): "BIGINT",
    pa.float64(): "DOUBLE",
    pa.timestamp("us", "UTC"): "TIMESTAMP",
}
#: Gives a day's rows.
Log = Callable[[date], pa.Table]


def store(folder: Path, database: str, tables: Mapping[str, pa.Table], logs: Mapping[str, Log], day: date) -> list[str]:
    """Write the tables, and the logs of the five weeks up to `day`. Returns HiveQL that is safe to run again."""
    statements = [f"CREATE DATABASE IF NOT EXISTS {database}"]
    for name, table in tables.items():
        _write(table, folder / name)
        statements.append(_create_statement(database, folder / name, table.schema))
    days = [day - timedelta(days_back) for days_back in reversed(range(DAYS))]
    partitions = " ".join(f"PARTITION (dt='{each:%Y%m%d}')" for each in days)
    for name, log in logs.items():
        for each in days:
            table = log(each)
            _write(table, folder / name / f"dt={each:%Y%m%d}")
        statements.append(_create_statement(database, folder / name, table.schema, "PARTITIONED BY (dt STRING) "))
        statements.append(f"ALTER TABLE {database}.{name} ADD IF NOT EXISTS {partitions}")
    return statements


def _write(table: pa.Table, folder: Path) -> None:
    with replacing(folder / "part-0.parquet") as draft:  # a run may be reading it
        # INT96 is the one timestamp that Hive 2 reads from Parquet.
        pq.write_table(table, draft, use_deprecated_int96_timestamps=True)


def _create_statement(database: str, folder: Path, schema: pa.Schema, partitioning: str = "") -> str:
    columns = ", ".join(f"{field.name} {HIVE_TYPES[field.type]}" for field in schema)
    # Characters that mean something to Hive are written as octal escapes.
    location = re.sub(r"['\\$;]", lambda match: f"\\{ord(match[0]):03o}", f"file://{folder.resolve()}")
    return (
        f"CREATE EXTERNAL TABLE IF NOT EXISTS {database}.{folder.name} ({columns}) {partitioning}"
        "ROW FORMAT SERDE 'org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe' "
        "WITH SERDEPROPERTIES ('__globPaths__' = 'false') "  # or Spark takes a location with * or [ for a pattern
        "STORED AS INPUTFORMAT 'org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat' "
        f"OUTPUTFORMAT 'org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat' LOCATION '{location}'"
    )
