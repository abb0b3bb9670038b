"""Taking attributes out of the files of the item tables."""

import re
from collections.abc import Mapping
from contextlib import suppress

import pyarrow as pa

from covisit_spark.runtime.table_files import Folder, batches, is_unfinished, rewrite

ITEM_TABLES = ("catalogue_file_by_build", "items_by_build", "items_by_release")
#: By build: the attributes that stay, each with the one that holds its value.
Origins = Mapping[str, Mapping[str, str]]
_Cells = list[tuple[str, str | None]] | None


def keep_only(folder: Folder, name: str, origins: Origins) -> None:
    """Rewrite one file, if it is of one of those builds. Doing so again changes nothing."""
    build = re.search("(?:^|/)build_id=([^/]+)", name)
    if not build or build[1] not in origins:
        return
    kept = origins[build[1]]
    (storage, root) = folder.open()
    path = f"{root}/{name}"

    def changed(cells: _Cells) -> _Cells:
        values = dict(cells or ())
        # Hive cannot read an empty map from Parquet.
        return [(key, values.get(origin, values.get(key))) for key, origin in kept.items()] or None

    def change(batch: pa.RecordBatch) -> pa.RecordBatch:
        rows = [row | {"attributes": changed(row["attributes"])} for row in batch.to_pylist()]
        return pa.RecordBatch.from_pylist(rows, batch.schema)

    with suppress(FileNotFoundError):  # a build has just dropped it
        if is_unfinished(name):  # a killed task's
            storage.delete_file(path)
        elif any(
            changed(cells) != cells for batch in batches(storage, path) for cells in batch["attributes"].to_pylist()
        ):
            rewrite(storage, path, change)
