"""Finds the catalogue's columns for `catalogue.sql`, and loads a catalogue that is a file into a table."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from airflow.providers.common.sql.hooks.sql import DbApiHook
from airflow.sdk import Context
from pyhive.exc import OperationalError
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from covisit import files
from covisit.settings import Settings
from covisit.warehouse import hive
from covisit.warehouse.build import Build
from covisit.warehouse.spark import on_spark
from covisit_spark.errors import CovisitError
from covisit_spark.figures import Attribute
from covisit_spark.runtime.sources import open_location
from covisit_spark.settings.inputs import Catalogue

#: Attributes are stored as text, and the `items` view casts those of these types back.
_TYPES = ("BOOLEAN", "TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DOUBLE", "DATE", "TIMESTAMP")
_TRUE = ("true", "t", "yes", "y", "1", "1.0")


@dataclass(frozen=True)
class Columns:
    attributes: tuple[Attribute, ...] = ()
    item: str = "item_id"
    has_eligible: bool = False
    #: For a catalogue that Hive reads.
    query: str | None = None
    true_words: tuple[str, ...] = _TRUE

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.attributes]


def run(build: Build, context: Context) -> Columns:
    settings = build.settings
    if settings.catalogue is None:
        found = Columns()
    elif settings.catalogue.path:
        found = on_spark(settings, lambda spark: _load_file(spark, build))
    else:
        found = describe_query(settings)
    settings.require_attributes(found.names)
    return found


def describe_query(settings: Settings) -> Columns:

    catalogue = settings.catalogue
    assert catalogue
    query = _read_query(Path(catalogue.sql)) if catalogue.sql else f"SELECT * FROM {catalogue.table}"
    with hive.connect(settings) as warehouse:
        try:
            warehouse.query(f"SELECT * FROM (\n{query}\n) c LIMIT 0")
        except OperationalError as error:
            raise CovisitError(f"The catalogue {catalogue.sql or catalogue.table}: {hive.reason(error)}") from None
        types = {name.rpartition(".")[2]: kind.removesuffix("_TYPE") for name, kind, *_ in warehouse.cursor.description}
    return replace(_describe(catalogue, types), query=query)


def open_file(spark: SparkSession, catalogue: Catalogue) -> tuple[DataFrame, Columns]:

    if catalogue.is_local:
        frame, catalogue = spark.createDataFrame(files.read_catalogue(catalogue)), Catalogue(path=catalogue.path)
    else:
        frame = open_location(spark, catalogue)
    return frame, _describe(catalogue, {name: kind.upper() for name, kind in frame.dtypes})


def _load_file(spark: SparkSession, build: Build) -> Columns:

    assert build.settings.catalogue
    frame, found = open_file(spark, build.settings.catalogue)
    if frame.isEmpty():
        raise CovisitError(f"The catalogue {build.settings.catalogue.path} is empty. Check the export.")
    text = {name.lower(): F.col(hive.name(name)).cast("string") for name in frame.columns}
    eligible = F.lower(F.trim(text["eligible"])).isin(*_TRUE) if found.has_eligible else F.lit(True)
    cells = [part for name in found.names for part in (F.lit(name), text[name])]
    attributes = F.create_map(*cells).cast("map<string, string>")
    build.job().write(frame.select(text[found.item], F.coalesce(eligible, F.lit(False)), attributes), "catalogue_file")
    return found


def _describe(catalogue: Catalogue, types: dict[str, str]) -> Columns:
    types = {name.lower(): "DOUBLE" if kind.startswith("DECIMAL") else kind for name, kind in types.items()}
    item = (catalogue.item or "item_id").lower()
    if item not in types:
        raise CovisitError(f"The catalogue has no column {item}, only {', '.join(types)}. Set catalogue.item.")
    attributes = [
        Attribute(name, kind if kind in _TYPES else "STRING")
        for name, kind in types.items()
        if name not in (item, "item_id", "eligible") and not re.match("ARRAY|MAP|STRUCT", kind)
    ]
    return Columns(tuple(attributes), item, "eligible" in types)


def _read_query(file: Path) -> str:

    try:
        statements = DbApiHook.split_sql_string(file.read_text("utf-8-sig"), strip_semicolon=True)
    except (OSError, UnicodeDecodeError) as error:
        raise CovisitError(f"Cannot read catalogue.sql as a UTF-8 file: {error}") from None
    if len(statements) != 1:
        raise CovisitError(f"{file} must hold one query, and holds {len(statements)}.")
    return statements[0]
