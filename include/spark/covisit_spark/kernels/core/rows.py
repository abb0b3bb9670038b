"""Rows of unequal length, as flat arrays: what every kernel takes and gives."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from covisit_spark.kernels.core.jit import Array

DTYPES: dict[str, type] = {
    **dict.fromkeys(("items", "co", "because", "session", "order", "moment", "places"), np.int32),
    **dict.fromkeys(("walk", "swing", "fi", "fu", "expected", "score", "weights", "time"), np.float64),
    "users": np.int64,
    "strength": np.float32,
    "event": np.int16,
    **dict.fromkeys(("source", "roles"), np.int8),
}


def starts_of(lengths: Array) -> Array:
    """Where rows of these lengths start, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def _spans(firsts: Array, lengths: Array) -> Array:
    """The positions of runs with these beginnings and lengths, one run after another."""
    starts = starts_of(lengths)
    positions: Array = np.repeat(firsts - starts[:-1], lengths)
    positions += np.arange(starts[-1])
    return positions


def to_numpy(array: pa.Array, dtype: type) -> Array:
    """Convert a numeric Arrow array without nulls. Arrow's own conversion would import pandas."""
    array = array.cast(pa.from_numpy_dtype(dtype))
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * np.dtype(dtype).itemsize)


def to_arrow(numbers: Array) -> pa.Array:
    """Convert a numeric array to Arrow, also without importing pandas."""
    cells = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, cells])


class Rows(NamedTuple):
    """Rows of unequal length, stored one after another in flat columns, as in a CSR matrix.

    Row r is `column[starts[r]:starts[r + 1]]` of each column. A cell is one position of the columns.
    """

    starts: Array
    columns: dict[str, Array]

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.starts) - 1

    @property
    def lengths(self) -> Array:
        return self.starts[1:] - self.starts[:-1]

    @property
    def items(self) -> Array:
        return self.columns["items"]

    @property
    def ranks(self) -> Array:
        """Each cell's place in its row, from 1."""
        return np.arange(1, self.starts[-1] + 1, dtype=np.int32) - self.spread(self.starts[:-1].astype(np.int32))

    @property
    def row_numbers(self) -> Array:
        """The number of each cell's row."""
        return self.spread(np.arange(self.count))

    def row_maximum(self, values: Array, at_least: float) -> Array:
        """For each cell, the highest of `values` in its row. The cells run along the last axis of `values`."""
        filled = self.without_empty()
        highest: Array = np.maximum(np.maximum.reduceat(values, filled.starts[:-1], axis=-1), at_least)
        return highest.repeat(filled.lengths, axis=-1)

    def spread(self, values: Array) -> Array:
        """One value per row, repeated for each of the row's cells."""
        return np.repeat(values, self.lengths)

    def select(self, *names: str) -> "Rows":
        return Rows(self.starts, {name: self.columns[name] for name in names})

    def with_columns(self, **columns: Array) -> "Rows":
        return Rows(self.starts, self.columns | columns)

    def with_constants(self, **values: float) -> "Rows":
        """Add columns that have the same value in every cell."""
        columns = {name: np.full(self.starts[-1], value, DTYPES[name]) for name, value in values.items()}
        return self.with_columns(**columns)

    def gather(self, starts: Array, positions: Array) -> "Rows":
        """New rows made of the cells at `positions`."""
        return Rows(starts, {name: column.take(positions) for name, column in self.columns.items()})

    def take(self, row_indices: Array) -> "Rows":
        """A copy of these rows, in this order."""
        firsts = self.starts[:-1][row_indices]
        lengths = self.starts[1:][row_indices] - firsts
        return self.gather(starts_of(lengths), _spans(firsts, lengths))

    def slice(self, first: int, stop: int) -> "Rows":
        """Consecutive rows, without a copy."""
        starts = self.starts[first : stop + 1]
        return Rows(starts - starts[0], {name: cells[starts[0] : starts[-1]] for name, cells in self.columns.items()})

    def spans(self, count: int) -> list[tuple[int, int]]:
        """Split the rows into `count` runs with about equally many cells. Returns the arguments of `slice` for each."""
        cell_bounds = np.linspace(0, self.starts[-1], count + 1)
        return list(pairwise(np.searchsorted(self.starts, cell_bounds).tolist()))

    def head(self, k: int) -> "Rows":
        """The first k cells of each row."""
        lengths = np.minimum(self.lengths, k)
        starts = starts_of(lengths)
        return self if starts[-1] == self.starts[-1] else self.gather(starts, _spans(self.starts[:-1], lengths))

    def where(self, keep: Array) -> "Rows":
        """The cells for which `keep` is true."""
        positions = np.flatnonzero(keep)
        return self.gather(np.searchsorted(positions, self.starts), positions)

    def without_empty(self) -> "Rows":
        return Rows(self.starts[np.append(self.lengths > 0, True)], self.columns)

    def extend(self, other: "Rows", row_indices: Array | None = None) -> "Rows":
        """Append each row of `other` to the same row here, or to the rows at the distinct `row_indices`."""
        if not other.starts[-1]:
            return self
        chosen = np.arange(self.count) if row_indices is None else row_indices
        old_lengths = self.lengths
        lengths = old_lengths.copy()
        lengths[chosen] += other.lengths
        starts = starts_of(lengths)
        old_cells = _spans(starts[:-1], old_lengths)
        new_cells = _spans(starts[chosen] + old_lengths[chosen], other.lengths)
        columns = {name: np.empty(starts[-1], column.dtype) for name, column in self.columns.items()}
        for name, column in columns.items():
            column[old_cells] = self.columns[name]
            column[new_cells] = other.columns[name]
        return Rows(starts, columns)

    @staticmethod
    def empty(count: int, *names: str) -> "Rows":
        """`count` rows without cells, which have these columns."""
        return Rows(np.zeros(count + 1, np.int64), {name: np.empty(0, DTYPES[name]) for name in names})

    @staticmethod
    def concat(parts: Sequence["Rows"]) -> "Rows":
        """The rows of all parts, one part after another."""
        if len(parts) == 1:
            return parts[0]
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
        return Rows(starts_of(np.concatenate([part.lengths for part in parts])), columns)

    @staticmethod
    def from_arrow(table: pa.Table | pa.RecordBatch, names: Iterable[str]) -> "Rows":
        """From list columns whose lengths agree. A null list is an empty row."""
        columns = {}
        for name in names:
            lists = table.column(name)
            if isinstance(lists, pa.ChunkedArray):
                lists = lists.chunk(0) if lists.num_chunks == 1 else lists.combine_chunks()
            offsets = to_numpy(lists.offsets, np.int64) if len(lists) else np.zeros(1, np.int64)
            cells = lists.values.slice(offsets[0], offsets[-1] - offsets[0])
            columns[name] = to_numpy(cells, DTYPES[name])
        return Rows(offsets - offsets[0], columns)
