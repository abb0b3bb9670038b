"""Finds the catalogue's columns for `catalogue.sql`, and loads a catalogue that is a file into a table."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context

from covisit.settings import Settings
from covisit.warehouse import hive
from covisit.warehouse.build import Build
from covisit.warehouse.spark import on_spark
from covisit_spark.errors import CovisitError
from covisit_spark.settings.inputs import Catalogue

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

#: Attributes are stored as text, and the `items` view casts those of these types back.
_TYPES = ("BOOLEAN", "TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DOUBLE", "DATE", "TIMESTAMP")
_TRUE = ("true", "t", "yes", "y", "1", "1.0")


def run(build: Build, context: Context) -> dict[str, Any]:
    settings = build.settings
    if settings.catalogue is None:
        found: dict[str, Any] = {"attributes": []}
    elif settings.catalogue.path:
        found = on_spark(settings, lambda spark: _load_file(spark, build))
    else:
        found = describe_query(settings)
    settings.require_attributes([column["name"] for column in found["attributes"]])
    return found | {"true_words": list(_TRUE)}


def describe_query(settings: Settings) -> dict[str, Any]:
    from pyhive.exc import OperationalError

    catalogue = settings.catalogue
    assert catalogue
    query = _read_query(Path(catalogue.sql)) if catalogue.sql else f"SELECT * FROM {catalogue.table}"
    with hive.connect(settings) as warehouse:
        try:
            warehouse.query(f"SELECT * FROM (\n{query}\n) c LIMIT 0")
        except OperationalError as error:
            raise CovisitError(f"The catalogue {catalogue.sql or catalogue.table}: {hive.reason(error)}") from None
        types = {name.rpartition(".")[2]: kind.removesuffix("_TYPE") for name, kind, *_ in warehouse.cursor.description}
    return _describe(catalogue, types) | {"query": query}


def open_file(spark: "SparkSession", catalogue: Catalogue) -> tuple["DataFrame", dict[str, Any]]:
    from covisit import files
    from covisit_spark.runtime.sources import open_location

    if catalogue.is_local:
        frame, catalogue = spark.createDataFrame(files.read_catalogue(catalogue)), Catalogue(path=catalogue.path)
    else:
        frame = open_location(spark, catalogue)
    return frame, _describe(catalogue, {name: kind.upper() for name, kind in frame.dtypes})


def _load_file(spark: "SparkSession", build: Build) -> dict[str, Any]:
    from pyspark.sql import functions as F

    assert build.settings.catalogue
    frame, found = open_file(spark, build.settings.catalogue)
    if frame.isEmpty():
        raise CovisitError(f"The catalogue {build.settings.catalogue.path} is empty. Check the export.")
    text = {name.lower(): F.col(hive.name(name)).cast("string") for name in frame.columns}
    eligible = F.lower(F.trim(text["eligible"])).isin(*_TRUE) if found["has_eligible"] else F.lit(True)
    cells = [part for column in found["attributes"] for part in (F.lit(column["name"]), text[column["name"]])]
    attributes = F.create_map(*cells).cast("map<string, string>")
    build.job().write(
        frame.select(text[found["item"]], F.coalesce(eligible, F.lit(False)), attributes), "catalogue_file"
    )
    return found


def _describe(catalogue: Catalogue, types: dict[str, str]) -> dict[str, Any]:
    types = {name.lower(): "DOUBLE" if kind.startswith("DECIMAL") else kind for name, kind in types.items()}
    item = (catalogue.item or "item_id").lower()
    if item not in types:
        raise CovisitError(f"The catalogue has no column {item}, only {', '.join(types)}. Set catalogue.item.")
    attributes = [
        {"name": name, "type": kind if kind in _TYPES else "STRING"}
        for name, kind in types.items()
        if name not in (item, "item_id", "eligible") and not re.match("ARRAY|MAP|STRUCT", kind)
    ]
    return {"item": item, "has_eligible": "eligible" in types, "attributes": attributes}


def _read_query(file: Path) -> str:
    from airflow.providers.common.sql.hooks.sql import DbApiHook

    try:
        statements = DbApiHook.split_sql_string(file.read_text("utf-8-sig"), strip_semicolon=True)
    except (OSError, UnicodeDecodeError) as error:
        raise CovisitError(f"Cannot read catalogue.sql as a UTF-8 file: {error}") from None
    if len(statements) != 1:
        raise CovisitError(f"{file} must hold one query, and holds {len(statements)}.")
    return statements[0]
