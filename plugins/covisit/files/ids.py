"""Ids as exact text, whatever type a file gave them."""

import logging
import math
from collections.abc import Sequence
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covisit.files.names import PLURALS, Role, listed, normalise_name
from covisit.files.part import SAMPLE_ROWS, Part
from covisit_spark.errors import CovisitError
from covisit_spark.settings.reading import MAX_ID_BYTES, ROUNDED_ID, shown

log = logging.getLogger(__name__)
NO_ID = pa.scalar(None, pa.string())
LISTS = (list, set, frozenset, tuple, np.ndarray)
SIGNIFICANT_BITS = {64: 53, 32: 24, 16: 11}  # of a float, by its width
#: Three or more ids in one cell, as in a,b,c or 1 2 3.
JOINED = r"^[^,;| ]+([,;|][^,;| ]+){2,}$|^\d+( \d+){2,}$"


class IdReader:
    """Converts one column of one file, batch by batch. An empty or blank id becomes null."""

    def __init__(self, part: Part, column: str, role: Role, trim: bool) -> None:
        self.where = f"{part.file}, column {column!r}"
        self.role = role
        self.trim = trim or part.is_padded
        #: Whether the text was written from a float column, so that 7.0 means 7. None until the first ids tell.
        self.was_float: bool | None = None if part.spells_numbers else False
        self.list_pattern = "[,;|]" if normalise_name(column) in PLURALS else r"^[\[{].*,.*[\]}]$"
        self.rows = 0
        self.warned: set[str] = set()
        #: The ids that came with spaces around them, trimmed.
        self.spaced: list[pa.Array] = []

    def __call__(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        ids = self._converted(values)
        distinct = ids.chunk(0).dictionary if pa.types.is_dictionary(ids.type) else ids
        if len(long := distinct.filter(pc.greater(pc.binary_length(distinct), MAX_ID_BYTES))):
            row = self.rows + pc.index(pc.is_in(ids, long[:1]), True).as_py() + 1
            raise CovisitError(
                f"{self.where}, data row {row:,}: the id {shown(long[0].as_py())} is longer than the limit of "
                f"{MAX_ID_BYTES:,} bytes. Name another column with {self.role.option}, or shorten the ids."
            )
        self.rows += len(ids)
        return ids

    def _converted(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        kind = values.type
        if pa.types.is_dictionary(kind):
            return self._from_codes(values.chunk(0) if values.num_chunks == 1 else values.combine_chunks())
        if pa.types.is_integer(kind):
            return values.cast(pa.string())
        if pa.types.is_floating(kind):
            return self._from_floats(values)
        if kind == pa.uuid():
            return pa.chunked_array([[v and str(UUID(str(v))) for v in values.to_pylist()]], pa.string())
        if pa.types.is_nested(kind):
            return self._converted(self._field(values))
        try:
            text = values.cast(pa.string())
        except pa.ArrowInvalid:
            raise CovisitError(f"{self.where} holds bytes that are not UTF-8. Write them as text, as in hex.") from None
        return pc.replace_substring_regex(text, r"\.0+$", "") if pa.types.is_decimal(kind) else self._from_text(text)

    def _field(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        """The id within an object, such as each of an order's lines."""
        names = values.type.names if pa.types.is_struct(values.type) else []
        found = self.role.candidates(names) or [name for name in names if name == "id" or len(names) == 1]
        if len(found) != 1:
            held = f"objects of {listed(names)}" if names else "lists or maps"
            raise CovisitError(f"{self.where} holds {held}, not ids. Give a column, or SQL, that has one id a row.")
        return pc.struct_field(values, [names.index(found[0])])

    def _from_codes(self, values: pa.DictionaryArray) -> pa.ChunkedArray:
        """The rules cost nothing per row, since only the distinct values are read."""
        ids = self._converted(pa.chunked_array([values.dictionary])).combine_chunks()
        codes = values.indices
        if not ids.equals(values.dictionary) and not pa.types.is_integer(values.type.value_type):
            merged = ids.dictionary_encode()  # some are now blank, or alike
            ids = merged.dictionary
            codes = merged.indices.take(codes)
        return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, ids, safe=False)])

    def _from_floats(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        """pandas stores whole numbers as floats once one of them is missing."""
        exact_up_to = 2.0 ** SIGNIFICANT_BITS[values.type.bit_width]
        values = values.cast(pa.float32()) if values.type == pa.float16() else values
        values = pc.if_else(pc.is_nan(values), None, values)
        if (largest := pc.max(pc.abs(values)).as_py() or 0) > exact_up_to:
            raise CovisitError(
                f"{self.where} holds ids as floating-point numbers, such as {largest!r}, which have lost their last "
                "digits. Export them again as text or integers."
            )
        whole = pc.trunc(values)
        return pc.if_else(pc.equal(values, whole), whole.cast(pa.int64()).cast(pa.string()), values.cast(pa.string()))

    def _from_text(self, text: pa.ChunkedArray) -> pa.ChunkedArray:
        trimmed = pc.utf8_trim_whitespace(text)
        text = trimmed if self.trim else text
        is_blank = pc.equal(trimmed, "")
        if pc.any(is_blank).as_py():
            text = pc.if_else(is_blank, NO_ID, text)
        sample = text[:SAMPLE_ROWS]
        if not self.rows:
            self._refuse_lists(sample)
        is_spaced = pc.not_equal(text, trimmed)
        if pc.any(is_spaced).as_py():
            self.spaced.append(trimmed.filter(is_spaced).unique())
            self._warn("have spaces around them. They are kept; `trim: true` removes them", text, is_spaced)
        joined = pc.match_substring_regex(sample, JOINED)
        if _are_many(joined):
            self._warn("look like lists, but each is read as one id. If they are, write one id a row", sample, joined)
        self._refuse_rounded(text)
        return self._without_point_zero(text)

    def _refuse_lists(self, sample: pa.ChunkedArray) -> None:
        is_list = pc.match_substring_regex(sample, self.list_pattern)
        if _are_many(is_list):
            raise CovisitError(
                f"{self.where} holds lists written as text, such as {shown(sample.filter(is_list)[0].as_py())}. "
                "Write one id a row, or real lists in Parquet, JSON Lines or a frame."
            )

    def _without_point_zero(self, text: pa.ChunkedArray) -> pa.ChunkedArray:
        if self.was_float is None and text.null_count < len(text):
            # Only a column in which every id ends in .0 was a float column: 1.0 beside 1.5 or 1 is an id of its own.
            self.was_float = pc.all(pc.match_substring_regex(text, r"^-?(0|[1-9]\d*)\.0$")).as_py()
        return pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1") if self.was_float else text

    def _refuse_rounded(self, text: pa.ChunkedArray) -> None:
        signed = text.filter(pc.match_substring(text, "+"))  # which spares nearly every id the pattern
        if len(rounded := signed.filter(pc.match_substring_regex(signed, ROUNDED_ID))):
            raise CovisitError(
                f"{self.where}: ids such as {shown(rounded[0].as_py())} have lost their last digits, as long numbers "
                "do in a spreadsheet, so different ids are now alike. Export them again, into a column of text."
            )

    def _warn(self, warning: str, text: pa.ChunkedArray, marked: pa.ChunkedArray) -> None:
        if warning not in self.warned and pc.any(marked).as_py():
            self.warned.add(warning)
            log.warning("%s: ids such as %s %s.", self.where, shown(text.filter(marked)[0].as_py()), warning)


def _are_many(marked: pa.ChunkedArray) -> bool:
    return (pc.mean(marked).as_py() or 0) > 0.3


def flattened(lists: pa.ChunkedArray) -> tuple[pa.Array, pa.ChunkedArray]:
    """Each element's row, and the elements. An empty list gives one null."""
    lists = lists.cast(pa.large_list(lists.type.value_type))
    lists = pc.if_else(
        pc.greater(pc.list_value_length(lists), 0).fill_null(False), lists, pa.scalar([None], lists.type)
    )
    return pc.list_parent_indices(lists), pc.list_flatten(lists)


def from_cells(cells: Sequence[object]) -> pa.Array:
    """Python values of mixed types as text, or as lists of it if any is a list."""
    if any(isinstance(cell, LISTS) for cell in cells):
        return pa.array([list(map(as_id, cell if isinstance(cell, LISTS) else [cell])) for cell in cells])
    return pa.array(map(as_id, cells))


def as_id(cell: object) -> object:
    """A Python value as the text of an id, so that 7, 7.0 and "7" are one id. A dict stays a dict, of such texts."""
    match cell:
        case None:
            return None
        case dict():
            return {str(key): as_id(value) for key, value in cell.items() if not isinstance(value, (dict, *LISTS))}
        case bool():
            return str(cell).lower()
        case float() if math.isnan(cell):
            return None
        case float() if cell.is_integer():
            return str(int(cell))
        case bytes():
            return cell.decode()
    return str(cell)
