"""JSON Lines."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from covisit.files.listing import open_text
from covisit.files.part import Dropped, Part
from covisit_spark.errors import CovisitError

BATCH_LINES = 50_000
NUMBERS = ("UBIGINT", "BIGINT", "DOUBLE")  # narrowest first


class JsonLines(Part):
    form = "JSON Lines"
    spells_numbers = True

    def __init__(self, file: Path, encoding: str) -> None:
        self.file, self.encoding = file, encoding
        self.columns = list(next(map(_structure, self._lines(Dropped())), {}))

    def read(self, columns: Sequence[str], dropped: Dropped) -> Iterator[pa.Table]:
        # As text, since one file may hold an id as both 7 and "7".
        return self._read(dict.fromkeys(columns, "VARCHAR"), dropped)

    def read_typed(self, ids: Sequence[str], dropped: Dropped) -> Iterator[pa.Table]:
        return self._read(self._types | dict.fromkeys(ids, "VARCHAR"), dropped)

    def schema(self) -> pa.Schema:
        return _unpack(pa.table({"line": ["{}"]}), self._types).schema

    @cached_property
    def _types(self) -> dict[str, Any]:
        """Types that hold every line of the file, not just the first ones."""
        structure = None
        for lines in self._lines(Dropped()):
            structure = _merged(structure, _structure(lines))
        types: dict[str, Any] = _settled(structure or {})
        return types

    def _read(self, types: dict[str, Any], dropped: Dropped) -> Iterator[pa.Table]:
        return (_unpack(lines, types) for lines in self._lines(dropped))

    def _lines(self, dropped: Dropped) -> Iterator[pa.Table]:
        with open_text(self.file, self.encoding) as text:
            start = 1
            while batch := list(islice(text, BATCH_LINES)):
                lines = pa.table({"line": pc.utf8_trim_whitespace(pa.array(batch, pa.large_string()))})
                is_bad = "line <> '' AND NOT (line[1] = '{' AND json_valid(line))"
                bad = duckdb.cursor().from_arrow(lines).select(is_bad).to_arrow_table()[0]
                if (at := pc.index(bad, True).as_py()) >= 0:
                    raise CovisitError(
                        f"{self.file}, line {start + at}, is not one JSON object: {batch[at][:80]!r}. "
                        "Write one whole object per line, as `jq -c '.[]'` does from an array."
                    )
                start += len(batch)
                lines = lines.filter(pc.not_equal(lines["line"], ""))
                dropped["empty_row"] += len(batch) - len(lines)
                if len(lines):
                    yield lines


def _unpack(lines: pa.Table, types: dict[str, Any]) -> pa.Table:
    with duckdb.cursor() as db:
        db.register("lines", lines)
        return db.sql("SELECT unnest(from_json(line, ?)) FROM lines", params=[json.dumps(types)]).to_arrow_table()


def _structure(lines: pa.Table) -> Any:
    """The keys and types of these lines, nested as the values are."""
    shapes = duckdb.cursor().from_arrow(lines).select("json_structure(line) AS shape").distinct().order("shape")
    structure = None
    for (shape,) in shapes.fetchall():
        structure = _merged(structure, json.loads(shape))
    return structure


def _merged(one: Any, other: Any) -> Any:
    if one in (None, "NULL") or other in (None, "NULL"):
        return other if one in (None, "NULL") else one
    if isinstance(one, dict) and isinstance(other, dict):
        return {key: _merged(one.get(key), other.get(key)) for key in one | other}
    if isinstance(one, list) and isinstance(other, list):
        return [_merged(one[0], other[0])]
    if one in NUMBERS and other in NUMBERS:
        return max(one, other, key=NUMBERS.index)
    return one if one == other else "VARCHAR"


def _settled(structure: Any) -> Any:
    """Text stands in wherever the file shows no one type."""
    if isinstance(structure, list):
        return [_settled(structure[0])]
    if isinstance(structure, dict) and structure:
        return {key: _settled(value) for key, value in structure.items() if key}
    return structure if structure in (*NUMBERS, "BOOLEAN") else "VARCHAR"
