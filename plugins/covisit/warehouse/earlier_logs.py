"""Takes customers' details out of the items that earlier releases stored. See files/earlier_logs.py."""

import json
from collections.abc import Iterable
from pathlib import Path

import pyarrow.parquet as pq

from covisit import config
from covisit.files.earlier_logs import FIRST_SAFE_FORMAT, safe_attributes
from covisit.settings.home import locked
from covisit.warehouse.base import Row, Warehouse
from covisit_spark.runtime.item_files import ITEM_TABLES, Origins, keep_only
from covisit_spark.runtime.table_files import Folder
from covisit_spark.steps import clean_items


def clean_database(warehouse: Warehouse) -> None:
    """The engine's workers rewrite the files, wherever they are."""
    if origins := _origins(warehouse.query(f"SELECT build_id, settings, figures FROM {warehouse.db}.build_log")):
        with locked(f"{warehouse.db}.publish"):
            warehouse.on_engine(lambda engine: clean_items.run(engine, warehouse.db, origins))


def clean_folder(database: Path) -> None:
    """The same for a database of the embedded warehouse, with no JVM."""
    log = Folder(f"file:{database / 'build_log'}")
    with locked(f"{database.stem}.publish"):
        entries = (
            row | {"build_id": name.partition("/")[0].removeprefix("build_id=")}
            for name in log.files()
            if name.startswith("build_id=")
            for row in pq.ParquetFile(database / "build_log" / name).read().to_pylist()
        )
        if origins := _origins(entries):
            for table in (table for table in ITEM_TABLES if (database / table).exists()):
                folder = Folder(f"file:{database / table}")
                for name in folder.files():
                    keep_only(folder, name, origins)


def _origins(entries: Iterable[Row]) -> Origins:
    """By build, for those whose catalogue was a log. One that failed before the gate has no figures, and keeps none."""
    origins: dict[str, dict[str, str]] = {}
    for entry in entries:
        stored = json.loads(entry["settings"])
        figures = json.loads(entry["figures"])
        if stored.get("format", 1) < FIRST_SAFE_FORMAT:
            names = [column["name"] for column in figures.get("attributes", ())]
            kept = safe_attributes(config.restore(stored), names)
            if kept is not None:
                origins[entry["build_id"]] = origins.get(entry["build_id"], {}) | kept
    return origins
