"""JSON Lines."""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from covisit.files.ids import from_cells
from covisit.files.listing import read_blocks, split_lines
from covisit.files.names import Kind
from covisit.files.part import Dropped, Part, require_width
from covisit.files.times import as_text, select
from covisit_spark.errors import CovisitError
from covisit_spark.settings.reading import MAX_NESTING, shown

BLOCK_CHARACTERS = 2**23
BLOCKS_SEARCHED_FOR_KEYS = 4  # the keys of the roles must occur this early
MAX_KEYS = 1000  # an object with more is a map, and is kept as text
STRING = r'"([^"\\]|\\.)*"'


class JsonLines(Part):
    file: Path
    form = "JSON Lines"
    spells_numbers = True

    def __init__(self, file: Path, encoding: str) -> None:
        self.file = file
        self.encoding = encoding
        self.columns = list(_infer_types(islice(self._lines(Dropped()), BLOCKS_SEARCHED_FOR_KEYS)))

    def read(self, kinds: Mapping[str, Kind], dropped: Dropped) -> Iterator[pa.Table]:
        # As text, since one file may hold an id as both 7 and "7".
        types = {name: self._types[name] if kind == "own" else "VARCHAR" for name, kind in kinds.items()}
        for lines in self._lines(dropped):
            table = _unpack(lines, types)
            for position, (name, kind) in enumerate(kinds.items()):
                if kind == "id" and pc.any(pc.match_substring_regex(table[name], r"^[\[{]")).as_py():
                    rows = (json.loads(line, parse_int=str, parse_float=str) for line in lines.to_pylist())
                    table = table.set_column(position, name, from_cells([row.get(name) for row in rows]))
            yield table

    def schema(self) -> pa.Schema:
        return _unpack(pa.array(["{}"]), self._types).schema

    @cached_property
    def _types(self) -> dict[str, Any]:
        """Types that hold every line of the file, not just the first ones."""
        return _infer_types(self._lines(Dropped()))

    def _lines(self, dropped: Dropped) -> Iterator[pa.Array]:
        """Batches of the lines that are not empty, each of them checked."""
        for first_line, block in read_blocks(self.file, self.encoding, BLOCK_CHARACTERS):
            lines = as_text(pa.array(split_lines(block)))
            self._check(lines, first_line)
            dropped["empty_row"] += lines.null_count
            if lines.null_count < len(lines):
                yield lines.drop_null()

    def _check(self, lines: pa.Array, first_line: int) -> None:
        not_object = select(lines, "NOT (v[1] = '{' AND json_valid(v))")[0]
        faults = {
            "is not one JSON object. Write one whole object per line, as `jq -c '.[]'` does from an array": not_object,
            f"is nested deeper than the limit of {MAX_NESTING}. Leave out the deep values": _too_deep(lines),
        }
        for fault, has_fault in faults.items():
            at = pc.index(has_fault, True).as_py()
            if at >= 0:
                raise CovisitError(f"{self.file}, line {first_line + at}, {shown(lines[at].as_py())}, {fault}.")
        key_counts = pc.count_substring(lines, '":')
        most_keys = pc.max(key_counts)
        widest_line = first_line + pc.index(key_counts, most_keys).as_py()
        require_width(f"{self.file}, line {widest_line},", most_keys.as_py() or 0)


def _too_deep(lines: pa.Array) -> pa.Array:
    """Which lines are nested too deeply. Each pass takes out the innermost brackets of the lines that have many."""
    has_many = pc.greater(pc.add(pc.count_substring(lines, "["), pc.count_substring(lines, "{")), MAX_NESTING)
    brackets = pc.replace_substring_regex(pc.if_else(has_many, lines, None), STRING + r'|[^\[\]{}"]+', "")
    for _ in range(MAX_NESTING if pc.any(has_many).as_py() else 0):
        brackets = pc.replace_substring_regex(brackets, r"\[\]|\{\}", "")
    return pc.not_equal(brackets, "")


def _unpack(lines: pa.Array, types: dict[str, Any]) -> pa.Table:
    return select(lines, "unnest(from_json(v, ?))", json.dumps(types))


def _infer_types(batches: Iterable[pa.Array]) -> dict[str, Any]:
    """The keys and types of these lines, nested as the values are."""
    # One line of each shape stands for the others.
    shapes = (select(lines, "any_value(v), json_structure(v) GROUP BY 2 ORDER BY 2")[0] for lines in batches)
    examples = pa.chunked_array([chunk for lines in shapes for chunk in lines.chunks], pa.string())
    merged = json.loads(select(examples, "json_group_structure(v::JSON)")[0][0].as_py() or "{}")
    return {key: _with_text_fallback(value) for key, value in merged.items() if key} if isinstance(merged, dict) else {}


def _with_text_fallback(structure: Any) -> Any:
    """Text stands in wherever the file shows no one type."""
    if isinstance(structure, list):
        return [_with_text_fallback(structure[0])]
    if isinstance(structure, dict) and 0 < len(structure) <= MAX_KEYS:
        return {key: _with_text_fallback(value) for key, value in structure.items() if key}
    return structure if structure in ("UBIGINT", "BIGINT", "DOUBLE", "BOOLEAN") else "VARCHAR"
