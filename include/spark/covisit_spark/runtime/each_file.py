"""Having the engine's workers do something to every file of some tables."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import pyarrow as pa

from covisit_spark.errors import CovisitError
from covisit_spark.runtime.engine import Batches, Engine, Output
from covisit_spark.runtime.table_files import Folder

#: What a file system raises when it will not be read or changed. hdfs-native raises the last.
_REFUSALS = (OSError, pa.ArrowException, RuntimeError)
_NO_FOLDER = "they see no such folder"


def for_each_file(
    engine: Engine, database: str, folders: Mapping[str, Folder], act: Callable[[str, Folder, str], Any]
) -> list[tuple[str, Any]]:
    """Call `act` with each file's table, folder and name. Gives each table with a result, which must be a JSON value.

    `act` may raise a `CovisitError`, which is raised here.
    """

    def act_on_files(batches: Batches) -> Output:
        for file in (row for batch in batches for row in batch.to_pylist()):
            folder = folders[file["table"]]
            result = None
            fault = ""
            try:
                result = act(file["table"], folder, file["name"])
            except CovisitError as error:
                fault = str(error)
            except _REFUSALS as error:
                fault = _refusal(f"rewrite {file['name']} in", folder, str(error))
            yield {"table": [file["table"]], "result": [json.dumps(result)], "fault": [fault]}

    files = _list_files(engine, database, folders) if folders else []
    if not files:
        return []
    spread = engine.from_arrow(pa.Table.from_pylist(files)).repartition(engine.count_cores())
    outcomes = spread.map(act_on_files, "table string, result string, fault string").collect().to_pylist()
    if faults := [outcome["fault"] for outcome in outcomes if outcome["fault"]]:
        raise CovisitError(faults[0])
    return [(outcome["table"], json.loads(outcome["result"])) for outcome in outcomes]


def _list_files(engine: Engine, database: str, folders: Mapping[str, Folder]) -> list[dict[str, str]]:
    """Each file's `table` and `name`, as the workers see them."""

    def list_folders(batches: Batches) -> Output:
        for table in (row["table"] for batch in batches for row in batch.to_pylist()):
            names = [""]
            fault = None
            try:
                names = folders[table].files()
            except FileNotFoundError:
                fault = _NO_FOLDER
            except _REFUSALS as error:
                fault = str(error)
            columns = {"table": [table] * len(names), "name": names, "fault": [fault] * len(names)}
            yield {name: pa.array(values, pa.string()) for name, values in columns.items()}

    tables = engine.from_arrow(pa.table({"table": list(folders)})).repartition(1)
    found = tables.map(list_folders, "table string, name string, fault string").collect().to_pylist()
    for row in (row for row in found if row["fault"]):
        # A bucket need not have a folder for an empty table.
        if row["fault"] != _NO_FOLDER or engine.has_partitions(f"{database}.{row['table']}"):
            raise CovisitError(_refusal("list", folders[row["table"]], row["fault"]))
    return [{"table": row["table"], "name": row["name"]} for row in found if not row["fault"]]


def _refusal(action: str, folder: Folder, error: str) -> str:
    reason = error.partition("\n")[0].rstrip(".")  # HDFS adds its stack
    return f"The workers cannot {action} {folder.location}: {reason}. They need {folder.needs}. See docs/erasure.md."
