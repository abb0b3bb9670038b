"""Finds the catalogue's columns for `catalogue.sql`, and loads a catalogue that only Spark can read into a table."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from airflow.providers.common.sql.hooks.sql import DbApiHook
from airflow.sdk import Context
from pyhive.exc import OperationalError
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from covisit import files
from covisit.files.log_catalogue import SAMPLE_ROWS, attributes_from_log
from covisit.settings import Settings
from covisit.steps.staging import read_staged, staging
from covisit.warehouse import hive
from covisit.warehouse.build import Build
from covisit.warehouse.releases import read_ledger
from covisit.warehouse.spark import on_spark
from covisit_spark.errors import CovisitError
from covisit_spark.figures import Attribute
from covisit_spark.runtime.sources import open_location
from covisit_spark.settings.inputs import TRUE_WORDS, Catalogue

#: Attributes are stored as text, and the `items` view casts those of these types back.
_TYPES = ("BOOLEAN", "TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DOUBLE", "DATE", "TIMESTAMP")


@dataclass(frozen=True)
class Columns:
    attributes: tuple[Attribute, ...] = ()
    #: These two are SQL, which both Hive and Spark read.
    item: str = "item_id"
    eligible: str = "TRUE"
    #: For a catalogue that Hive reads.
    query: str | None = None
    #: The column that holds the attribute `name`.
    title: str = "name"

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.attributes]

    def selected(self) -> list[str]:
        """SQL for `item_id`, `eligible` and each attribute as text."""
        origins = {name: self.title if name == "name" else name for name in self.names}
        return [f"{self.item} AS item_id", f"{self.eligible} AS eligible", *_as_texts(origins)]


def run(build: Build, context: Context) -> Columns:
    settings = build.settings
    if build.rollback:  # it reads no catalogue, since that may be what broke
        return Columns(read_ledger(settings).latest[build.rollback.restored_id].figures.attributes)
    if settings.catalogue is None:
        found = Columns()
    elif settings.catalogue.is_for_spark:
        found = on_spark(settings, lambda spark: _load_file(spark, build))
    else:
        found = describe_query(settings)
    settings.require_attributes(found.names)
    return found


def describe_query(settings: Settings) -> Columns:
    catalogue = settings.catalogue
    assert catalogue
    catalogue.refuse_idle("sheet", "trim")
    query = _read_query(Path(catalogue.sql)) if catalogue.sql else f"SELECT * FROM {catalogue.table}"
    with hive.connect(settings) as warehouse:
        try:
            warehouse.query(f"SELECT * FROM (\n{query}\n) c LIMIT 0")
        except OperationalError as error:
            raise CovisitError(f"The catalogue {catalogue.sql or catalogue.table}: {hive.reason(error)}") from None
        types = {name.rpartition(".")[2]: kind.removesuffix("_TYPE") for name, kind, *_ in warehouse.cursor.description}

        def first_rows(columns: list[str]) -> list[hive.Row]:
            return warehouse.query(f"SELECT {', '.join(columns)} FROM (\n{query}\n) c LIMIT {SAMPLE_ROWS}")

        found = _without_customers(_describe(catalogue, types, settings), settings, first_rows)
    return replace(found, query=query)


@contextmanager
def open_file(spark: SparkSession, settings: Settings) -> Iterator[tuple[DataFrame, Columns]]:
    catalogue = settings.catalogue
    assert catalogue
    if catalogue.is_local:
        with staging() as folder:
            path = folder / "catalogue.parquet"
            pq.write_table(
                files.read_catalogue(settings), path, coerce_timestamps="us", allow_truncated_timestamps=True
            )
            frame = read_staged(spark, path)
            yield frame, _describe(Catalogue(path=catalogue.path), _types_of(frame), settings)
        return
    frame = open_location(spark, catalogue)
    if frame.isEmpty():
        raise CovisitError(f"The catalogue {catalogue.path or catalogue.table} is empty. Check the export.")

    def first_rows(columns: list[str]) -> list[hive.Row]:
        return [row.asDict() for row in frame.selectExpr(*columns).take(SAMPLE_ROWS)]

    yield frame, _without_customers(_describe(catalogue, _types_of(frame), settings), settings, first_rows)


def _types_of(frame: DataFrame) -> dict[str, str]:
    return {name: kind.upper().removesuffix("_NTZ") for name, kind in frame.dtypes}


def _load_file(spark: SparkSession, build: Build) -> Columns:
    with open_file(spark, build.settings) as (frame, found):
        cells = [part for name in found.names for part in (F.lit(name), F.col(hive.name(name)))]
        attributes = F.create_map(*cells).cast("map<string, string>")
        rows = frame.selectExpr(*found.selected()).select("item_id", "eligible", attributes)
        build.job().write(rows, "catalogue_file")
    return found


def _without_customers(
    found: Columns, settings: Settings, first_rows: Callable[[list[str]], list[hive.Row]]
) -> Columns:
    """If the catalogue is a log, only the attributes that it may give. `first_rows` takes columns as SQL."""

    def sample(names: Sequence[str]) -> pa.Table:
        rows = first_rows([f"{found.item} AS item_id", *_as_texts({name: name for name in names})])
        return pa.Table.from_pylist(rows, pa.schema((name, pa.string()) for name in ("item_id", *names)))

    origins = attributes_from_log(settings, found.names, sample)
    if origins is None:
        return found
    types = {column.name: column.type for column in found.attributes}
    attributes = tuple(Attribute(name, types[origin]) for name, origin in origins.items())
    return replace(found, attributes=attributes, title=origins.get("name", "name"))


def _as_texts(origins: dict[str, str]) -> list[str]:
    return [f"CAST({hive.name(origin)} AS STRING) AS {hive.name(name)}" for name, origin in origins.items()]


def _describe(catalogue: Catalogue, types: dict[str, str], settings: Settings) -> Columns:
    vectors = {definition.method.vectors for definition in settings.definitions}
    types = {name.lower(): kind.partition("(")[0] for name, kind in types.items()}
    item = (catalogue.item or "item_id").lower()
    if item not in types:
        raise CovisitError(f"The catalogue has no column {item}, only {', '.join(types)}. Set catalogue.item.")
    attributes = [
        Attribute(name, kind if kind in _TYPES else "DOUBLE" if kind == "DECIMAL" else "STRING")
        for name, kind in types.items()
        if name not in (item, "item_id", "eligible") and (name in vectors or not re.match("ARRAY|MAP|STRUCT", kind))
    ]
    eligible = "TRUE"
    if "eligible" in types:
        eligible = f"COALESCE(LOWER(TRIM({_as_text('eligible', types['eligible'])})) IN {TRUE_WORDS}, FALSE)"
    return Columns(tuple(attributes), _as_text(item, types[item]), eligible)


def _as_text(column: str, kind: str) -> str:
    """Whole numbers lose their `.0`, as the logs' ids do."""
    name = hive.name(column)
    text = f"CAST({name} AS STRING)"
    if kind in ("FLOAT", "DOUBLE"):
        return (
            f"IF(ABS({name}) < 1e18 AND {name} = FLOOR({name}), CAST(FLOOR({name}) AS STRING), NULLIF({text}, 'NaN'))"
        )
    return f"REGEXP_REPLACE({text}, '[.]0+$', '')" if kind == "DECIMAL" else text


def _read_query(file: Path) -> str:
    try:
        statements = DbApiHook.split_sql_string(file.read_text("utf-8-sig"), strip_semicolon=True)
    except (OSError, UnicodeDecodeError) as error:
        raise CovisitError(f"Cannot read catalogue.sql as a UTF-8 file: {error}") from None
    if len(statements) != 1:
        raise CovisitError(f"{file} must hold one query, and holds {len(statements)}.")
    return statements[0]
