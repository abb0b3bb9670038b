"""Having Spark's workers do something to every file of some tables."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql import SparkSession

from covisit_spark.errors import CovisitError
from covisit_spark.runtime.table_files import Folder
from covisit_spark.runtime.workers import count_cores, map_batches

#: hdfs-native raises the last.
_REFUSALS = (OSError, pa.ArrowException, RuntimeError)
_ABSENT = "they see no such folder"


class Table(NamedTuple):
    columns: list[str]
    #: None for one that covisit did not make. Each of its own is partitioned by build, unlike a log or a copy.
    folder: Folder | None


def tables_of(spark: SparkSession, database: str) -> dict[str, Table]:
    names, views = (
        {row[1] for row in spark.sql(f"SHOW {kind} IN {database}").collect()} for kind in ("TABLES", "VIEWS")
    )

    @cache
    def hadoop(key: str) -> str:
        """Unlike `spark.conf`, SET sees core-site.xml too."""
        return str(spark.sql(f"SET `{key}`").collect()[0][1]).replace("<undefined>", "")

    tables = {}
    for table in sorted(names - views):
        about = [row[:2] for row in spark.sql(f"DESCRIBE TABLE EXTENDED {database}.`{table}`").collect()]
        columns = [name for name, _ in about]  # the columns, those of partitions under a heading, and then details
        is_ours = ("# col_name", "build_id") in pairwise(columns)
        tables[table] = Table(columns, Folder.at(dict(about)["Location"], hadoop) if is_ours else None)
    return tables


def for_each_file(
    spark: SparkSession, database: str, folders: Mapping[str, Folder], act: Callable[[str, Folder, str], Any]
) -> list[tuple[str, Any]]:
    """Call `act` with each file's table, folder and name. Gives each table with a result, which must be a JSON value.

    `act` may raise a `CovisitError`, which is raised here.
    """

    def acted(files: Iterator[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
        for table, name in (row.values() for batch in files for row in batch.to_pylist()):
            result, fault = None, ""
            try:
                result = act(table, folders[table], name)
            except CovisitError as error:
                fault = str(error)
            except _REFUSALS as error:
                fault = _refused(f"rewrite {name} in", folders[table], str(error))
            yield {"table": [table], "result": [json.dumps(result)], "fault": [fault]}

    if not folders:
        return []
    files = spark.createDataFrame(_files(spark, database, folders), "table string, name string")
    rows = map_batches(files.repartition(count_cores(spark)), acted, "table string, result string, fault string")
    outcomes = rows.collect()
    if faults := [row["fault"] for row in outcomes if row["fault"]]:
        raise CovisitError(faults[0])
    return [(row["table"], json.loads(row["result"])) for row in outcomes]


def _files(spark: SparkSession, database: str, folders: Mapping[str, Folder]) -> list[tuple[str, str]]:
    """Each file's table and name, as the workers see them."""

    def listed(tables: Iterator[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
        for table in (row["table"] for batch in tables for row in batch.to_pylist()):
            try:
                names, fault = folders[table].files(), None
            except FileNotFoundError:
                names, fault = [""], _ABSENT
            except _REFUSALS as error:
                names, fault = [""], str(error)
            columns = {"table": [table] * len(names), "name": names, "fault": [fault] * len(names)}
            yield {name: pa.array(values, pa.string()) for name, values in columns.items()}

    names = spark.createDataFrame([(table,) for table in folders], "table string").coalesce(1)
    found = map_batches(names, listed, "table string, name string, fault string").collect()
    for table, _, fault in found:
        # A bucket need not have a folder for an empty table.
        if fault and (fault != _ABSENT or spark.sql(f"SHOW PARTITIONS {database}.`{table}`").collect()):
            raise CovisitError(_refused("list", folders[table], fault))
    return [(table, name) for table, name, fault in found if not fault]


def _refused(deed: str, folder: Folder, why: str) -> str:
    why = why.partition("\n")[0].rstrip(".")  # HDFS adds its stack
    return f"Spark's workers cannot {deed} {folder.location}: {why}. They need {folder.needs}. See docs/erasure.md."
