"""Takes forgotten users out of a database's tables. Only hashes come here, so Spark's plans and logs get no id."""

import json
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs

from covisit_spark.errors import CovisitError
from covisit_spark.runtime.each_file import for_each_file
from covisit_spark.runtime.engine import Batches, Engine, Output
from covisit_spark.runtime.forgotten import Forgotten, redacted
from covisit_spark.runtime.table_files import Folder, batches, is_unfinished, rewrite

_LOG = "build_log"
#: The columns of the build log that may name a user.
_JSON_COLUMNS = ["settings", "figures"]


@dataclass
class Erased:
    #: How many rows were erased, by table.
    rows: Counter[str] = field(default_factory=Counter)
    #: Tables with a `user_id` that someone else made.
    foreign: list[str] = field(default_factory=list)
    #: Half-written files that a task may still be writing.
    busy: int = 0


class _Outcome(NamedTuple):
    rows: int = 0
    busy: bool = False


def find(engine: Engine, database: str, wanted: Forgotten) -> set[str]:
    """The ids of the `wanted` users who have rows in the events table."""

    def keep_wanted(batches: Batches) -> Output:
        for batch in batches:
            yield {"user_id": pa.array([user for user in batch["user_id"].to_pylist() if user in wanted], pa.string())}

    users = engine.sql(f"SELECT DISTINCT user_id FROM {database}.events WHERE user_id IS NOT NULL")
    return set(users.map(keep_wanted, "user_id string").collect()["user_id"].to_pylist())


def run(engine: Engine, database: str, forgotten: Forgotten, longest_write: float) -> Erased:
    """Erase the users from every file of the database's tables, and report what was done.

    A half-written file is deleted if it is older than `longest_write` seconds. A newer one is counted as busy.
    """
    tables = engine.stored_tables(database)
    personal = {name: table.folder for name, table in tables.items() if name == _LOG or "user_id" in table.columns}
    result = Erased(foreign=[name for name, folder in personal.items() if folder is None])
    folders = {name: folder for name, folder in personal.items() if folder}

    def erase(table: str, folder: Folder, name: str) -> _Outcome:
        return _erase(table, folder, name, forgotten, longest_write)

    for table, (rows, is_busy) in for_each_file(engine, database, folders, erase):
        result.rows += Counter({table: rows})
        result.busy += is_busy
    return result


def _erase(table: str, folder: Folder, name: str, forgotten: Forgotten, longest_write: float) -> _Outcome:
    storage, root = folder.open()
    path = f"{root}/{name}"
    erase_file = _redact_records if table == _LOG else _drop_rows
    with suppress(FileNotFoundError):  # a build has just moved or dropped it
        try:
            return erase_file(storage, path, forgotten)
        except pa.ArrowInvalid as error:
            info = storage.get_file_info(path)
            if not info.size:
                return _Outcome()
            if not is_unfinished(name):
                raise CovisitError(f"{path} is damaged, so it cannot be erased. Delete it. {error}") from None
            if time.time() - info.mtime.timestamp() < longest_write:
                return _Outcome(busy=True)
            storage.delete_file(path)
    return _Outcome()


def _drop_rows(storage: fs.FileSystem, path: str, forgotten: Forgotten) -> _Outcome:
    users: set[str] = set()
    rows = 0
    for batch in batches(storage, path, ["user_id"]):
        distinct, counts = pc.value_counts(batch["user_id"].drop_null()).flatten()
        for user, count in zip(distinct.to_pylist(), counts.to_pylist(), strict=True):
            if user in forgotten:
                users.add(user)
                rows += count
    if users:
        ids = pa.array(users, pa.string())
        rewrite(storage, path, lambda batch: batch.filter(pc.invert(pc.is_in(batch["user_id"], ids))))
    return _Outcome(rows)


def _redact_records(storage: fs.FileSystem, path: str, forgotten: Forgotten) -> _Outcome:
    def redact_json(text: str) -> str:
        record = json.loads(text)
        kept = redacted(record, forgotten.__contains__)
        return text if kept == record else json.dumps(kept)

    def change(batch: pa.RecordBatch) -> pa.RecordBatch:
        rows = [row | {column: redact_json(row[column]) for column in _JSON_COLUMNS} for row in batch.to_pylist()]
        return pa.RecordBatch.from_pylist(rows, batch.schema)

    rows = sum(batch.num_rows for batch in batches(storage, path) if change(batch) != batch)
    if rows:
        rewrite(storage, path, change)
    return _Outcome(rows)
