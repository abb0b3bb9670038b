"""Ids as exact text, whatever type a file gave them."""

import logging
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from covisit.files.part import Part
from covisit_spark.errors import CovisitError

log = logging.getLogger(__name__)
NO_ID = pa.scalar(None, pa.string())


class IdReader:
    """Converts one column of one file, batch by batch. An empty or blank id becomes null."""

    def __init__(self, part: Part, column: str, trim: bool) -> None:
        self.where = f"{part.file}, column {column!r}"
        self.trim = trim or part.is_padded
        self.was_float: bool | None = None if part.spells_numbers else False
        self.warned = False

    def __call__(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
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
            raise CovisitError(f"{self.where} holds {kind}, not ids. Give an SQL expression that picks the id.")
        text = values.cast(pa.string())
        if pa.types.is_decimal(kind):
            return pc.replace_substring_regex(text, r"\.0+$", "")
        return self._from_text(text)

    def _from_codes(self, values: pa.DictionaryArray) -> pa.ChunkedArray:
        """The rules cost nothing per row, since only the distinct values are read."""
        ids, codes = self(pa.chunked_array([values.dictionary])).combine_chunks(), values.indices
        if not ids.equals(values.dictionary) and not pa.types.is_integer(values.type.value_type):
            merged = ids.dictionary_encode()  # some are now blank, or alike
            ids, codes = merged.dictionary, merged.indices.take(codes)
        return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, ids, safe=False)])

    def _from_floats(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        """pandas stores whole numbers as floats once one of them is missing."""
        exact_up_to = 2.0 ** (53 if values.type == pa.float64() else 24)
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
        if pc.any(blank := pc.equal(trimmed, "")).as_py():
            text = pc.if_else(blank, NO_ID, text)
        if not self.warned and pc.any(padded := pc.not_equal(text, trimmed)).as_py():
            self.warned = True
            log.warning(
                "%s has ids with spaces around them, such as %r. They are kept as they are; `trim: true` removes them.",
                self.where,
                text.filter(padded)[0].as_py(),
            )
        if self.was_float is None and text.null_count < len(text):
            # Only a column in which every id ends in .0 was a float column: 1.0 beside 1.5 or 1 is an id of its own.
            self.was_float = pc.all(pc.match_substring_regex(text, r"^-?(0|[1-9]\d*)\.0$")).as_py()
        return pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1") if self.was_float else text
