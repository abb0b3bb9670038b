"""Named arrays, tables and JSON in one zip. Nothing in it is code, and each member has a checksum."""

import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import IO, Any

import numpy as np
import pyarrow as pa

from covisit.settings.formats import Format
from covisit_spark.errors import CovisitError
from covisit_spark.kernels.core.rows import Rows

#: By name: an array, a table, `Rows`, or a JSON value. A reader passes over the names that it does not know.
Parts = dict[str, Any]
#: Each step brings the parts up to date.
FORMAT = Format[Callable[[Parts], Parts]]({})
_HEAD = "covisit.json"


def write(parts: Parts, file: IO[bytes]) -> None:
    """Write the parts as a zip; the same parts give the same bytes. It empties `parts` as it goes, to free memory."""
    head: dict[str, Any] = {"format": FORMAT.version, "values": {}, "arrays": [], "tables": [], "rows": {}}
    with zipfile.ZipFile(file, "w") as archive:

        def member(name: str) -> IO[bytes]:
            return archive.open(zipfile.ZipInfo(name), "w", force_zip64=True)

        def add(name: str, array: Any) -> None:
            with member(f"{name}.npy") as stream:
                np.save(stream, array, allow_pickle=False)

        for name in list(parts):
            part = parts.pop(name)
            if isinstance(part, np.ndarray):
                head["arrays"].append(name)
                add(name, part)
            elif isinstance(part, Rows):
                head["rows"][name] = list(part.columns)
                for column, cells in {"starts": part.starts, **part.columns}.items():
                    add(f"{name}/{column}", cells)
            elif isinstance(part, pa.Table):
                head["tables"].append(name)
                with member(f"{name}.arrow") as stream, pa.ipc.new_stream(stream, part.schema) as writer:
                    writer.write_table(part)
            else:
                head["values"][name] = part
        with member(_HEAD) as stream:
            stream.write(json.dumps(head, indent=1).encode())


def read(file: IO[bytes]) -> Parts:
    """Read the parts back, in the current format. Call it, and whatever uses the parts, within `intact`."""
    with zipfile.ZipFile(file) as archive:

        def array(name: str) -> Any:
            return np.load(BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)

        head = json.loads(archive.read(_HEAD))
        steps = FORMAT.pending(head["format"], "The model")
        parts: Parts = head["values"] | {name: array(name) for name in head["arrays"]}
        for name, columns in head["rows"].items():
            parts[name] = Rows(array(f"{name}/starts"), {column: array(f"{name}/{column}") for column in columns})
        for name in head["tables"]:
            parts[name] = pa.ipc.open_stream(archive.read(f"{name}.arrow")).read_all()
            parts[name].validate(full=True)
    for step in steps.values():
        parts = step(parts)
    return parts


@contextmanager
def intact(what: str, fix: str) -> Iterator[None]:
    """Report any error as damage to `what`, since damage can make the readers underneath fail in any way."""
    try:
        yield
    except (CovisitError, MemoryError):
        raise
    except Exception as error:
        raise CovisitError(f"{what} is damaged, or is not a covisit model: {error}. {fix}") from error


def require_within(rows: Rows, size: int) -> Rows:
    """Give `rows` back if they are well formed and their items are under `size`. The kernels check no bounds."""
    column_sizes = {len(column) for column in rows.columns.values()}
    is_whole = rows.starts[0] == 0 and column_sizes == {rows.starts[-1]} and rows.lengths.min(initial=0) >= 0
    if not is_whole or rows.items.min(initial=0) < 0 or rows.items.max(initial=-1) >= size:
        raise ValueError("its arrays do not fit together")
    return rows
