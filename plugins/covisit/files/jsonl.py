"""JSON Lines."""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from covisit.files.listing import open_text
from covisit.files.names import Kind
from covisit.files.part import Dropped, Part
from covisit.files.times import as_text, select
from covisit_spark.errors import CovisitError

BATCH_LINES = 50_000


class JsonLines(Part):
    file: Path
    form = "JSON Lines"
    spells_numbers = True

    def __init__(self, file: Path, encoding: str) -> None:
        self.file, self.encoding = file, encoding
        self.columns = list(_types(islice(self._lines(Dropped()), 1)))

    def read(self, kinds: Mapping[str, Kind], dropped: Dropped) -> Iterator[pa.Table]:
        # As text, since one file may hold an id as both 7 and "7".
        types = {name: self._types[name] if kind == "own" else "VARCHAR" for name, kind in kinds.items()}
        return (_unpack(lines, types) for lines in self._lines(dropped))

    def schema(self) -> pa.Schema:
        return _unpack(pa.array(["{}"]), self._types).schema

    @cached_property
    def _types(self) -> dict[str, Any]:
        """Types that hold every line of the file, not just the first ones."""
        return _types(self._lines(Dropped()))

    def _lines(self, dropped: Dropped) -> Iterator[pa.Array]:
        with open_text(self.file, self.encoding) as text:
            start = 1
            while batch := list(islice(text, BATCH_LINES)):
                lines = as_text(pa.array(batch))
                if (at := pc.index(select(lines, "v[1] = '{' AND json_valid(v)")[0], False).as_py()) >= 0:
                    raise CovisitError(
                        f"{self.file}, line {start + at}, is not one JSON object: {batch[at][:80]!r}. "
                        "Write one whole object per line, as `jq -c '.[]'` does from an array."
                    )
                start += len(batch)
                dropped["empty_row"] += lines.null_count
                if lines.null_count < len(lines):
                    yield lines.drop_null()


def _unpack(lines: pa.Array, types: dict[str, Any]) -> pa.Table:
    return select(lines, "unnest(from_json(v, ?))", json.dumps(types))


def _types(batches: Iterable[pa.Array]) -> dict[str, Any]:
    """The keys and types of these lines, nested as the values are."""
    # One line of each shape stands for the others.
    shapes = (select(lines, "any_value(v), json_structure(v) GROUP BY 2 ORDER BY 2")[0] for lines in batches)
    examples = pa.chunked_array([chunk for lines in shapes for chunk in lines.chunks], pa.string())
    merged = json.loads(select(examples, "json_group_structure(v::JSON)")[0][0].as_py() or "{}")
    return dict(_settled(merged)) if isinstance(merged, dict) and merged else {}


def _settled(structure: Any) -> Any:
    """Text stands in wherever the file shows no one type."""
    if isinstance(structure, list):
        return [_settled(structure[0])]
    if isinstance(structure, dict) and structure:
        return {key: _settled(value) for key, value in structure.items() if key}
    return structure if structure in ("UBIGINT", "BIGINT", "DOUBLE", "BOOLEAN") else "VARCHAR"
