"""A pandas, Arrow or polars frame as one more kind of input to the reader."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from covisit.files.formats import plain_type
from covisit.files.names import Kind, distinct
from covisit.files.part import Dropped, Part
from covisit_spark.errors import CovisitError
from covisit_spark.kernels.counting.basic import first_seen

SAMPLE_ROWS = 1000


class Frame(Part):
    form = "a frame"
    by_position = True

    def __init__(self, frame: Any, name: str) -> None:
        if isinstance(frame, pd.DataFrame):
            cells = list(frame.items())
        elif hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "columns"):
            table = pa.table(frame)
            cells = list(zip(table.column_names, table.columns, strict=True))
        else:
            raise CovisitError(f"Give a pandas DataFrame, or an Arrow or polars table, not a {type(frame).__name__}.")
        self.file, self.columns = name, distinct(str(label) for label, _ in cells)
        self._cells = {name: column for name, (_, column) in zip(self.columns, cells, strict=True)}

    def read(self, kinds: Mapping[str, Kind], dropped: Dropped) -> Iterator[pa.Table]:
        def column(name: str) -> pa.ChunkedArray:
            values = _arrow(self._cells[name])
            return _encoded(values) if kinds[name] == "id" else values.cast(plain_type(values.type), safe=False)

        with ThreadPoolExecutor() as pool:
            columns = list(pool.map(column, kinds))
        yield pa.table(columns, list(kinds))

    def schema(self) -> pa.Schema:
        return pa.schema((name, _arrow(cells).type) for name, cells in self._cells.items())

    def sample(self) -> pa.Table:
        return pa.table(
            {name: _arrow(cells.take(np.arange(min(SAMPLE_ROWS, len(cells))))) for name, cells in self._cells.items()}
        )


def id_texts(ids: Iterable[object]) -> pa.Array:
    """Ids of any Python type, as text."""
    return pa.array(map(_text, filter(pd.notna, ids)), pa.large_string())


def _arrow(cells: Any) -> pa.ChunkedArray:
    if not isinstance(cells, pa.ChunkedArray):
        try:
            cells = pa.array(cells)
        except (pa.ArrowException, TypeError, OverflowError):  # cells of several types, or of one that Arrow lacks
            cells = pa.array(cells.astype(object).map(_text, na_action="ignore"), pa.string())
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def _text(cell: object) -> str | bytes:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return cell if isinstance(cell, bytes) else str(cell)


def _encoded(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """As a dictionary, so that no row is turned into text."""
    if pa.types.is_signed_integer(ids.type) and len(ids) and not ids.null_count:
        values = np.asarray(ids, np.int64)
        least = int(values.min())
        if (span := int(values.max()) - least + 1) <= len(values):
            return pa.chunked_array([pa.DictionaryArray.from_arrays(*first_seen(values, least, span), safe=False)])
    is_plain = pa.types.is_primitive(ids.type) or ids.type in (pa.string(), pa.large_string())
    return ids.dictionary_encode() if is_plain and ids.type != pa.null() else ids
