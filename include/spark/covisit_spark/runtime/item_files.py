"""Taking attributes out of the files of the item tables."""

import re
from collections.abc import Mapping
from contextlib import suppress

import pyarrow as pa

from covisit_spark.runtime.table_files import Folder, batches, is_unfinished, rewrite

ITEM_TABLES = ("catalogue_file_by_build", "items_by_build", "items_by_release")
#: By build: the attributes that stay, each with the one that holds its value.
Origins = Mapping[str, Mapping[str, str]]
_Attributes = list[tuple[str, str | None]] | None


def keep_only(folder: Folder, name: str, origins: Origins) -> None:
    """Rewrite the file `name` with only the attributes that `origins` keeps for its build. It is idempotent."""
    build = re.search("(?:^|/)build_id=([^/]+)", name)
    if not build or build[1] not in origins:
        return
    kept = origins[build[1]]
    storage, root = folder.open()
    path = f"{root}/{name}"

    def filtered(attributes: _Attributes) -> _Attributes:
        values = dict(attributes or ())
        # Hive cannot read an empty map from Parquet.
        return [(key, values.get(origin, values.get(key))) for key, origin in kept.items()] or None

    def filter_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
        rows = [row | {"attributes": filtered(row["attributes"])} for row in batch.to_pylist()]
        return pa.RecordBatch.from_pylist(rows, batch.schema)

    def needs_rewrite() -> bool:
        for batch in batches(storage, path):
            if any(filtered(attributes) != attributes for attributes in batch["attributes"].to_pylist()):
                return True
        return False

    with suppress(FileNotFoundError):  # a build has just dropped it
        if is_unfinished(name):  # left by a killed task
            storage.delete_file(path)
        elif needs_rewrite():
            rewrite(storage, path, filter_batch)
