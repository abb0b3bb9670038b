"""Input past a limit is refused by a short message that names the file and the place, without being read whole."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from covisit import CovisitError
from covisit.files import read_catalogue, read_events
from covisit.settings import Settings
from covisit_spark.settings.inputs import Catalogue, Source
from covisit_spark.settings.reading import MAX_COLUMNS, MAX_ID_BYTES, MAX_LINE_CHARACTERS, MAX_NESTING

CSV, JSON = "user,item\nu,a\n", '{"user": "u", "item": "a"}\n'
READERS = {
    "events": lambda file: read_events(Source(path=str(file)), "UTC"),
    "catalogue": lambda file: read_catalogue(Settings(catalogue=Catalogue(path=str(file)))),
}


def row(**values):
    return json.dumps({"user": "u", "item": "b"} | values) + "\n"


def nested(depth):
    return '{"user": "u", "item": "b", "x": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}\n"


PAST = {
    "line.csv": (lambda: CSV + "u," + "x" * MAX_LINE_CHARACTERS, "line 3, is longer than the limit"),
    "line.jsonl": (lambda: JSON + row(item="x" * MAX_LINE_CHARACTERS), "line 2, is longer than the limit"),
    "id.csv": (lambda: CSV + "u," + "x" * 10**6, "row 2: .* longer than the limit"),
    "id.jsonl": (lambda: JSON + row(item="x" * (MAX_ID_BYTES + 1)), "row 2: .* longer than the limit"),
    "quote.csv": (lambda: CSV + 'u,"b\n' + ("u," + "a" * 999 + "\n") * 11_000, "line 3: a quote opens"),
    "endless row.csv": (lambda: CSV + ('"' + "a" * 999 + '\n",') * 14_000, "line 3: a quote opens"),
    "columns.csv": (lambda: "user,item" + ",c" * MAX_COLUMNS + "\nu,a\n", "line 1, has 20,002 columns"),
    "columns.jsonl": (lambda: JSON + row(**{str(n): 0 for n in range(MAX_COLUMNS)}), "line 2, has 20,002 columns"),
    "just too deep.jsonl": (lambda: JSON + nested(MAX_NESTING + 1), "line 2, .* nested deeper"),
    "deep.jsonl": (lambda: JSON + nested(200_000), "line 2, .* nested deeper"),
}


@pytest.mark.parametrize("name", PAST)
@pytest.mark.parametrize("kind", READERS)
def test_past_a_limit(tmp_path, kind, name):
    content, words = PAST[name]
    (tmp_path / name).write_text(content())
    with pytest.raises(CovisitError, match=f"{name}.*{words}") as refusal:
        READERS[kind](tmp_path / name)
    assert len(str(refusal.value)) < 500


@pytest.mark.parametrize("kind", READERS)
def test_at_the_limits(tmp_path, kind):
    (file := tmp_path / "log.jsonl").write_text(nested(MAX_NESTING) + row(item="x" * MAX_ID_BYTES, note="[" * 99))
    assert len(READERS[kind](file)) == 2


def test_a_long_line_is_not_read_to_its_end(tmp_path):
    # The damage after the line would be met first, were the line read whole.
    (file := tmp_path / "log.gz").write_bytes(gzip.compress(b"x" * MAX_LINE_CHARACTERS, 1) * 3 + b"damage")
    with pytest.raises(CovisitError, match="line 1, is longer than the limit"):
        READERS["events"](file)


def test_a_long_id_in_parquet(tmp_path):
    pq.write_table(pa.table({"user": ["u", "v" * 10**6], "item": [1, 2]}), file := tmp_path / "log.parquet")
    with pytest.raises(CovisitError, match="column 'user', data row 2"):
        READERS["events"](file)


def test_a_long_list_is_not_copied_for_each_of_its_items(tmp_path):
    (file := tmp_path / "log.jsonl").write_text(row(item=list(range(200_000))))
    assert len(READERS["events"](file)) == 200_000
