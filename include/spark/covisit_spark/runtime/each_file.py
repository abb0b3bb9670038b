"""Calling a function on the engine's workers for every file of some tables."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from covisit_spark.errors import CovisitError
from covisit_spark.runtime.engine import Batches, Engine, Output
from covisit_spark.runtime.table_files import Folder

#: What a file system raises when it will not be read or changed. hdfs-native raises the last.
_STORAGE_ERRORS = (OSError, pa.ArrowException, RuntimeError)
_NO_FOLDER = "they see no such folder"


def for_each_file(
    engine: Engine, database: str, folders: Mapping[str, Folder], act: Callable[[str, Folder, str], Any]
) -> list[tuple[str, Any]]:
    """Call `act(table, folder, name)` for each file, and give a pair of the table and the result for each.

    A result must be a JSON value. A `CovisitError` that `act` raises on a worker is raised again here.
    """

    def act_on_files(batches: Batches) -> Output:
        for file in _rows(batches):
            folder = folders[file["table"]]
            result = None
            fault = ""
            try:
                result = act(file["table"], folder, file["name"])
            except CovisitError as error:
                fault = str(error)
            except _STORAGE_ERRORS as error:
                fault = _storage_error_message(f"rewrite {file['name']} in", folder, str(error))
            yield {"table": [file["table"]], "result": [json.dumps(result)], "fault": [fault]}

    files = _list_files(engine, database, folders) if folders else []
    if not files:
        return []
    tasks = engine.from_arrow(pa.Table.from_pylist(files)).repartition(engine.count_cores())
    outcomes = tasks.map(act_on_files, "table string, result string, fault string").collect().to_pylist()
    if faults := [outcome["fault"] for outcome in outcomes if outcome["fault"]]:
        raise CovisitError(faults[0])
    return [(outcome["table"], json.loads(outcome["result"])) for outcome in outcomes]


def _list_files(engine: Engine, database: str, folders: Mapping[str, Folder]) -> list[dict[str, str]]:
    """Each file's `table` and `name`, as the workers see them."""

    def list_folders(batches: Batches) -> Output:
        for row in _rows(batches):
            table = row["table"]
            names = [""]
            fault = None
            try:
                names = folders[table].files()
            except FileNotFoundError:
                fault = _NO_FOLDER
            except _STORAGE_ERRORS as error:
                fault = str(error)
            columns = {"table": [table] * len(names), "name": names, "fault": [fault] * len(names)}
            yield {name: pa.array(values, pa.string()) for name, values in columns.items()}

    tables = engine.from_arrow(pa.table({"table": list(folders)})).repartition(1)
    found = tables.map(list_folders, "table string, name string, fault string").collect().to_pylist()
    for row in found:
        if not row["fault"]:
            continue
        # A bucket need not have a folder for an empty table.
        if row["fault"] != _NO_FOLDER or engine.has_partitions(f"{database}.{row['table']}"):
            raise CovisitError(_storage_error_message("list", folders[row["table"]], row["fault"]))
    return [{"table": row["table"], "name": row["name"]} for row in found if not row["fault"]]


def _rows(batches: Batches) -> Iterator[dict[str, Any]]:
    for batch in batches:
        yield from batch.to_pylist()


def _storage_error_message(action: str, folder: Folder, error: str) -> str:
    reason = error.partition("\n")[0].rstrip(".")  # HDFS adds its stack
    return f"The workers cannot {action} {folder.location}: {reason}. They need {folder.needs}. See docs/erasure.md."
