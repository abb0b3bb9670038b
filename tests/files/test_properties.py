"""Any events read back the same, whatever holds them and however their times are spelled."""

import csv
import gzip
import json
import re
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from covisit.files import read_events
from covisit.memory.events import encode_events
from covisit_spark.settings.inputs import Source

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)
TEXT = st.text(st.sampled_from([*"07aZé北,;|\t\n\"' \\{}:-"]), min_size=1, max_size=6).filter(str.strip)
TEXT = TEXT.filter(lambda text: not re.fullmatch(r"{.*,.*}", text.strip()))  # which is refused as a list
NUMBERS = st.integers(-5, 5) | st.integers(-(2**63), 2**63 - 1)
# Spaces before every item would be taken for the layout of a text file.
PAIRS = st.lists(st.tuples(TEXT, TEXT.map(str.lstrip)), min_size=1, max_size=8) | st.lists(
    st.tuples(NUMBERS, NUMBERS), min_size=1, max_size=8
)


def delimited(opener=open, **dialect):
    def write(table, path):
        with opener(path, "wt", newline="", encoding="utf-8") as file:
            csv.writer(file, **dialect).writerows([table.column_names, *(row.values() for row in table.to_pylist())])

    return write


WRITERS = {
    "log.csv": delimited(),
    "log.tsv": delimited(delimiter="\t"),
    "quoted.csv.gz": delimited(gzip.open, delimiter=";", quoting=csv.QUOTE_ALL),
    "log.jsonl": lambda table, path: path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist())),
    "log.parquet": pq.write_table,
    "log.orc": pa.orc.write_table,
}
FRAMES = {
    "arrow": lambda table: table,
    "chunks": lambda table: pa.concat_tables([table[:1], table[1:]]),
    "pandas": pa.Table.to_pandas,
    "objects": lambda table: table.to_pandas().astype(object),
    "categories": lambda table: table.to_pandas().astype("category"),
    "arrow in pandas": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
}


def table_of(pairs):
    return pa.Table.from_pylist([{"user_id": user, "item_id": item} for user, item in pairs])


def through_file(table, name):
    with TemporaryDirectory() as folder:
        WRITERS[name](table, Path(folder, name))
        return read_events(Source(path=folder), "UTC")


@pytest.mark.parametrize("name", WRITERS)
@seeded
@given(PAIRS)
def test_ids_in_any_file(name, pairs):
    for ids in zip(*pairs, strict=True):  # one id with and without spaces around it is refused
        assume(len(set(ids)) == len({str(each).strip() for each in ids}))
    read = through_file(table_of(pairs), name).to_pylist()
    assert [(row["user"], row["item"]) for row in read] == [(str(user), str(item)) for user, item in pairs]


@pytest.mark.parametrize("name", FRAMES)
@seeded
@given(PAIRS)
def test_ids_in_any_frame(name, pairs):
    events = encode_events(FRAMES[name](table_of(pairs)))
    for position, (codes, ids) in enumerate([(events.users, events.user_ids), (events.items, events.item_ids)]):
        assert ids.take(codes).to_pylist() == [str(pair[position]) for pair in pairs]
        assert len(ids.unique()) == len(ids)


SPELLINGS = [
    *(
        lambda time, form=form: time.strftime(form)
        for form in ("%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%Y%m%d%H%M%S")
    ),
    *(lambda time, unit=unit: int(time.timestamp()) * unit for unit in (1, 10**3, 10**6, 10**9)),
    datetime.isoformat,
]
TIMES = st.datetimes(datetime(1990, 1, 1), datetime(2024, 1, 1)).map(lambda t: t.replace(microsecond=0, tzinfo=UTC))


@seeded
@given(st.lists(TIMES, min_size=1, max_size=5), st.sampled_from(SPELLINGS), st.sampled_from(list(WRITERS)))
def test_times_in_any_spelling(times, spell, name):
    table = table_of([("u", "i")] * len(times)).append_column("time", pa.array(map(spell, times)))
    assert through_file(table, name)["time"].to_pylist() == times
    assert encode_events(table.to_pandas()).times.tolist() == [time.timestamp() for time in times]
