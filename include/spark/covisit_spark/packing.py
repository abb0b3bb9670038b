"""Between the kernels' ragged rows and the Arrow batches that Spark sends and takes."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from covisit_spark.kernels.rows import Rows, starts_of

#: Owners per call of a kernel, which bounds the memory that its output takes.
_SLICE = 2048
#: A stored neighbour. Spark handles an array value by value, and bytes at the speed of a copy.
NEIGHBOUR = np.dtype([("items", "<i4"), ("co", "<i4"), ("score", "<f8")])


def unpack(batch: pa.RecordBatch, names: Sequence[str]) -> Rows:
    return Rows.from_arrow(batch, names)


def neighbours_to_bytes(rows: Rows) -> pa.Array:
    records = np.rec.fromarrays([rows.columns[name] for name in NEIGHBOUR.names or ()], NEIGHBOUR)
    buffers = [None, pa.py_buffer(rows.starts * NEIGHBOUR.itemsize), pa.py_buffer(records.view(np.uint8))]
    return pa.Array.from_buffers(pa.large_binary(), rows.count, buffers).cast(pa.binary())


def neighbours_from_bytes(column: pa.Array) -> Rows:
    values = column.to_pylist()
    records = np.frombuffer(b"".join(values), NEIGHBOUR)
    starts = starts_of(np.array([len(value) for value in values])) // NEIGHBOUR.itemsize
    return Rows(starts, {name: records[name].copy() for name in NEIGHBOUR.names or ()})


def item_numbers(batch: pa.RecordBatch) -> NDArray[np.int32]:
    return np.array(batch["item_no"], dtype=np.int32)


def slices(count: int) -> Iterator[NDArray[np.int32]]:
    for start in range(0, count, _SLICE):
        yield np.arange(start, min(start + _SLICE, count), dtype=np.int32)


def gather_histories(batches: Iterable[pa.RecordBatch]) -> Rows | None:
    return gather((unpack(batch, ["items"]) for batch in batches), ["items"])


def gather(parts: Iterable[Rows], names: Sequence[str]) -> Rows | None:
    """A whole partition as rows that are mapped from local disk, since it may not fit in memory. None if empty."""
    lengths, dtypes = [], {}
    disk = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0] or None
    with ExitStack() as stack:
        files = {name: stack.enter_context(tempfile.TemporaryFile(dir=disk)) for name in names}
        for rows in parts:
            lengths.append(rows.lengths)
            for name, file in files.items():
                dtypes[name] = rows.columns[name].dtype
                file.write(rows.columns[name].data)
        if not lengths:
            return None
        starts = starts_of(np.concatenate(lengths))
        columns: dict[str, Any] = {}
        for name, file in files.items():
            file.write(bytes(dtypes[name].itemsize))  # an empty file cannot be mapped
            file.flush()
            columns[name] = np.asarray(np.memmap(file, dtypes[name], "r+"))[:-1]
    return Rows(starts, columns)


def entries(lists: Rows, **fields: Any) -> pa.ListArray:
    """Lists as arrays of structs: the rank, then `fields`, each aligned with the lists' flat columns."""
    structs = pa.StructArray.from_arrays([lists.ranks, *fields.values()], ["rank", *fields])
    return pa.ListArray.from_arrays(lists.starts.astype(np.int32), structs)
