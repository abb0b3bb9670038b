"""One table of cases, read as a file, as a frame and by Spark, so that the three cannot drift apart."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from covisit import config
from covisit.files.events import EventReader
from covisit.memory.frames import Frame
from covisit_spark.settings.inputs import Partition, Source

ZONE = "Asia/Shanghai"
EVENING, MIDNIGHT = datetime(2024, 1, 31, 10, 30, tzinfo=UTC), datetime(2024, 1, 30, 16, tzinfo=UTC)


def ids(values, kept, dropped=None, **settings):
    columns = {"user": values, "item": ["i"] * len(values)}
    return columns, settings, [(user, "i", None) for user in kept], dropped or {}


def times(values, kept, dropped=None, **settings):
    columns = {"user": ["u"] * len(values), "item": ["i"] * len(values), "time": values}
    return columns, {"time": "time"} | settings, [("u", "i", time) for time in kept], dropped or {}


#: The columns, the source's settings, the events, and the dropped rows by reason.
CASES = {
    "text": ids(TEXT := ["007", "7", "NA", "null", "北京", 'a,"b"', " 7", "1.0"], TEXT),
    "integers": ids([2**53 + 1, -1, None], ["9007199254740993", "-1"], {"no_user": 1}),
    "dense integers": ids([2, 1, 2], ["2", "1", "2"]),
    "floats": ids([17850.0, 1e15, 1.5, None, float("nan")], ["17850", "1000000000000000", "1.5"], {"no_user": 2}),
    "bytes": ids([b"12", "é".encode()], ["12", "é"]),
    "booleans": ids([True, False], ["true", "false"]),
    "dates": ids([date(2024, 1, 31)], ["2024-01-31"]),
    "whole decimals": ids([Decimal(12)], ["12"]),
    "blank": ids(["u", "", "  ", None], ["u"], {"no_user": 3}),
    "ignored": ids(["0", "00", "0"], ["00"], {"ignored_user": 2}, ignore_users=("0",)),
    "ignored numbers": ids([0, 10], ["10"], {"ignored_user": 1}, ignore_users=("0",)),
    "namespace": ids([0, 7], ["app:7"], {"ignored_user": 1}, ignore_users=("0",), namespace="app"),
    "the first reason counts": (
        {"user": ["u", None, "x", "x", "u"], "item": ["i", None, "", "i", "i"], "time": [EVENING, *[None] * 4]},
        {"time": "time", "ignore_users": ("x",)},
        [("u", "i", EVENING)],
        {"no_user": 1, "no_item": 1, "ignored_user": 1, "no_time": 1},
    ),
    "instants": times([EVENING, None], [EVENING], {"no_time": 1}),
    "local times": times([datetime(2024, 1, 31, 18, 30)], [EVENING]),
    "days": times([date(2024, 1, 31)], [MIDNIGHT]),
    "year first": times(["2024-01-31 18:30:00", "2024-01-31T18:30", "2024-01-31"], [EVENING, EVENING, MIDNIGHT]),
    "zones": times(["2024-01-31T10:30:00Z", "2024-01-31T05:30:00-05:00", "2024-01-31 10:30:00 UTC"], [EVENING] * 3),
    "seconds and milliseconds": times([1706697000, 1706697000000], [EVENING] * 2),
    "seconds as floats": times([1706697000.0, None], [EVENING], {"no_time": 1}),
    "seconds as text": times(["1706697000", "1706697000000", " "], [EVENING] * 2, {"no_time": 1}),
    "a stated format": times(["31/01/2024 18:30"], [EVENING], time_format="%d/%m/%Y %H:%M"),
    "times turned off": times([EVENING, None], [None, None], time="none"),
    "a partition": times([20240131], [MIDNIGHT], time="none", partition=Partition("time")),
}


def case(name):
    columns, settings, events, dropped = CASES[name]
    return pa.table(columns), Source(name="log", user="user", item="item", **settings), (Counter(events), dropped)


def outcome(log):
    rows = [row for table in log.events() for row in table.to_pylist()]
    return Counter((row["user"], row["item"], row.get("time")) for row in rows), +log.dropped


@pytest.mark.parametrize("name", CASES)
def test_as_a_file(tmp_path, name):
    table, source, expected = case(name)
    pq.write_table(table, tmp_path / "log.parquet")
    assert outcome(EventReader(replace(source, path=str(tmp_path)), ZONE)) == expected


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("in_pandas", [False, True])
def test_as_a_frame(name, in_pandas):
    table, source, expected = case(name)
    frame = table.to_pandas(integer_object_nulls=True) if in_pandas else table
    assert outcome(EventReader(source, ZONE, frame=Frame(frame, "The frame"))) == expected


def test_in_spark(warehouse, tmp_path):
    from covisit.warehouse.spark import on_spark
    from covisit_spark.steps import events

    def read(spark, name):
        table, source, _ = case(name)
        pq.write_table(table, file := tmp_path / f"{name}.parquet")
        rows = events._events(spark.read.parquet(f"file://{file}"), source, events.Window(date.min, date.max, 0), set())
        kept, dropped = Counter(), Counter()
        for row in rows.collect():
            time = row.last_time and datetime.fromtimestamp(row.last_time / 1000, UTC)
            (dropped if row.dropped else kept)[row.dropped or (row.user_id, row.item_id, time)] += row.row_count
        return kept, dropped

    found = on_spark(config.parse({"timezone": ZONE}), lambda spark: {name: read(spark, name) for name in CASES})
    assert {name: result for name, result in found.items() if result != case(name)[2]} == {}
