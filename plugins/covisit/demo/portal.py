"""Writes the synthetic portal as Parquet files, and gives the HiveQL that makes them tables."""

from datetime import date, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from covisit.demo import listings
from covisit.demo.visits import Visits

DAYS = 35
HIVE_TYPES = {
    pa.string(): "STRING",
    pa.int64(): "BIGINT",
    pa.float64(): "DOUBLE",
    pa.timestamp("us", "UTC"): "TIMESTAMP",
}


def generate(folder: Path, last_day: date, seed: int = 0) -> list[str]:
    """Write five weeks of logs and the catalogue. The statements create database `portal`, and can be run again."""
    projects = listings.projects(seed)
    statements = ["CREATE DATABASE IF NOT EXISTS portal"]
    for name, table in listings.tables(projects).items():
        _write(table, folder / name)
        statements.append(_create(folder / name, table.schema))

    visits = Visits(projects, seed)
    days = {f"{day:%Y%m%d}": day for day in (last_day - timedelta(back) for back in reversed(range(DAYS)))}
    for name, log in (("app_log", visits.app), ("web_log", visits.web)):
        for dt, day in days.items():
            table = log(day)
            _write(table, folder / name / f"dt={dt}")
        statements.append(_create(folder / name, table.schema, "PARTITIONED BY (dt STRING) "))
        statements.append(
            f"ALTER TABLE portal.{name} ADD IF NOT EXISTS " + " ".join(f"PARTITION (dt='{dt}')" for dt in days)
        )
    return statements


def _write(table: pa.Table, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    # INT96 is the one timestamp that Hive 2 reads from Parquet.
    pq.write_table(table, folder / "part-0.parquet", use_deprecated_int96_timestamps=True)


def _create(folder: Path, schema: pa.Schema, partitioning: str = "") -> str:
    columns = ", ".join(f"{field.name} {HIVE_TYPES[field.type]}" for field in schema)
    location = f"file://{folder.resolve()}".replace("\\", "\\\\").replace("'", "\\'")
    return (
        f"CREATE EXTERNAL TABLE IF NOT EXISTS portal.{folder.name} ({columns}) "
        f"{partitioning}STORED AS PARQUET LOCATION '{location}'"
    )
