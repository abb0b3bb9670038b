"""What the kernels know of each item: its popularity, and the catalogue as numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covisit_spark.errors import CovisitError
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import to_numpy
from covisit_spark.settings.method import Method

PREFIX = "attribute."
NULL = -1


class Items(NamedTuple):
    """One cell per item number: items with events in (L, id) order, then the rest of the catalogue by id."""

    users: Array  # int64: L
    origins: Array  # int64: L(a), which is L unless a list's `from` and `to` differ
    eligible: Array  # bool
    group: Array  # int32: the `same` columns, numbered in the order of their values; NULL if any is null
    differ: Array  # int32, items × the `differ` columns; NULL for null
    band: Array  # float64: the band's column; NaN for null
    cap: Array  # int32: the cap's column, numbered; NULL for null
    attributes: Array  # int32, items × compared columns; NULL for null
    trend: Array  # float64: what the item's score in a user's list is multiplied by

    @property
    def active(self) -> int:
        """A: how many items have events."""
        return int(np.count_nonzero(self.users))


def describe(table: pa.Table, method: Method) -> Items:
    """Encode a table of `users`, `eligible`, maybe `recent_users`, and text named `attribute.<name>`, in item order."""
    size = table.num_rows
    group = _groups([_codes(attribute(table, name, "same")) for name in method.same], size)
    eligible = to_numpy(table["eligible"].combine_chunks(), np.int8) > 0
    users = to_numpy(table["users"].combine_chunks(), np.int64)
    recent = (
        to_numpy(table["recent_users"].combine_chunks(), np.int64) if "recent_users" in table.schema.names else users
    )
    return Items(
        users=users,
        origins=users,
        eligible=eligible,
        group=group,
        differ=_matrix(table, method.differ, "differ"),
        band=_numbers(table, method.band.column) if method.band else np.zeros(size),
        cap=_codes(attribute(table, method.cap.column, "cap")) if method.cap else np.full(size, NULL, np.int32),
        attributes=_matrix(table, _compared(table, method), "attributes"),
        trend=((recent + 1) / (users * (recent.sum() / max(users.sum(), 1)) + 1)) ** method.trend.power,
    )


def _names(table: pa.Table) -> list[str]:
    return [name.removeprefix(PREFIX) for name in table.column_names if name.startswith(PREFIX)]


def _compared(table: pa.Table, method: Method) -> Sequence[str]:
    if "attributes" not in method.fill:
        return ()
    left_out = {"name", *(name.lower() for name in method.same)}
    return method.attributes or [name for name in _names(table) if name.lower() not in left_out]


def attribute(table: pa.Table, name: str, setting: str) -> pa.Array:
    names = _names(table)
    # Hive lowers the case of column names, so a config cannot be held to it.
    matches = [name] if name in names else [other for other in names if other.lower() == name.lower()]
    if not matches:
        advice = f"Its attributes are: {', '.join(names)}." if names else "Give a catalogue that has it."
        raise CovisitError(f"{setting}: the catalogue has no column {name!r}. {advice}")
    return table[PREFIX + matches[0]].combine_chunks().cast(pa.large_string())


def _codes(column: pa.Array) -> Array:
    """Number the values in byte order."""
    encoded = column.dictionary_encode(null_encoding="encode")
    order = to_numpy(pc.sort_indices(encoded.dictionary), np.int64)
    codes = np.empty(len(order), np.int32)
    codes[order] = np.arange(len(order))
    if column.null_count:
        codes[order[-1]] = NULL
    return codes[to_numpy(encoded.indices, np.int32)]


def _matrix(table: pa.Table, names: Sequence[str], setting: str) -> Array:
    columns = [_codes(attribute(table, name, setting)) for name in names]
    return np.stack(columns, axis=1) if columns else np.empty((table.num_rows, 0), np.int32)


def _groups(columns: list[Array], size: int) -> Array:
    group = np.zeros(size, np.int64)
    known = np.ones(size, bool)
    for codes in columns:
        known &= codes != NULL
        group = np.unique(group * (size + 1) + codes + 1, return_inverse=True)[1]
    return np.where(known, group, NULL).astype(np.int32)


def _numbers(table: pa.Table, name: str) -> Array:
    encoded = attribute(table, name, "band").dictionary_encode(null_encoding="encode")
    try:
        values = np.array([float((text or "").strip() or "nan") for text in encoded.dictionary.to_pylist()])
    except ValueError as error:
        raise CovisitError(f"band: the column {name!r} must hold numbers or nothing, but {error}.") from None
    return np.where(np.isfinite(values), values, np.nan)[to_numpy(encoded.indices, np.int32)]
