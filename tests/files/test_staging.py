import subprocess
import sys
from dataclasses import replace
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from covisit import CovisitError
from covisit.files import last_day, partition_days, read_events, stage_events
from covisit_spark.settings.inputs import Partition, Source

FIRST, SECOND = date(2024, 1, 1), date(2024, 1, 2)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "staged" / "events.parquet"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return str(path)


def column(staged, sql):
    return pq.read_table(staged.path)[sql.strip("`")].to_pylist()


def test_plain_columns_are_staged_alone_and_rules_are_left_to_spark(tmp_path, out):
    path = write(tmp_path / "e.csv", "user,item,time,price\n007,a,2024-01-01 08:00,1\n\n,b,,2\n")
    staged = stage_events(Source(path=path, ignore_users=("007",), namespace="app"), "Asia/Shanghai", out)
    assert (staged.rows, staged.dropped, len(pq.read_schema(out))) == (2, {"empty_row": 1}, 3)
    assert column(staged, staged.source.user) == ["007", None]
    assert column(staged, staged.source.time) == [datetime(2024, 1, 1, tzinfo=UTC), None]


def test_expressions_get_the_other_columns(tmp_path, out):
    write(tmp_path / "log/1.jsonl", '{"uid": 1, "context": {"id": "007"}, "price": 1}\n')
    write(tmp_path / "log/2.jsonl", '{"uid": "02", "context": {"id": "8", "page": 1}, "price": 1.5, "new": true}\n')
    staged = stage_events(Source(path=str(tmp_path / "log"), item="context.id", where="price > 1"), "UTC", out)
    assert (staged.source.item, staged.source.where, staged.source.time) == ("context.id", "price > 1", None)
    assert column(staged, staged.source.user) == ["1", "02"]
    assert column(staged, "context") == [{"id": "007", "page": None}, {"id": "8", "page": 1}]
    assert (column(staged, "price"), column(staged, "new")) == ([1.0, 1.5], [None, True])


def test_an_expression_shows_where_the_header_is(tmp_path, out):
    path = write(tmp_path / "e.csv", "Export\nwho,city,number\nu,25,007\n")
    staged = stage_events(Source(path=path, user="who", item="concat(city, '_', number)"), "UTC", out)
    assert column(staged, "number") == ["007"]


def test_types_that_spark_cannot_read_are_changed(tmp_path, out):
    table = pa.table({"user": [1], "item": [2], "seen": pa.array([1001], pa.timestamp("ns")), "blank": [None]})
    pq.write_table(table, tmp_path / "e.parquet")
    stage_events(Source(path=str(tmp_path / "e.parquet"), where="user > 0"), "UTC", out)
    assert pq.read_schema(out).types[-2:] == [pa.timestamp("us"), pa.string()]


@pytest.fixture(params=["folders", "column"])
def partitioned(request, tmp_path):
    if request.param == "folders":
        write(tmp_path / "log/dt=20240101/hour=01/part-0", "u1\ta\n")
        write(tmp_path / "log/dt=20240102/hour=00/part-0", "u2\tb\n")
        write(tmp_path / "log/dt=20240103/_temporary/part-0", "u3\tc\n")
    else:
        write(tmp_path / "log/all.csv", "user,item,DT\nu1,a,20240101\nu2,b,20240102\n")
    return Source(path=str(tmp_path / "log"), partition=Partition())


def test_partitions(partitioned, out):
    assert partition_days(partitioned) == {FIRST, SECOND}
    assert last_day(partitioned, "UTC") == SECOND
    assert read_events(partitioned, "Asia/Shanghai")["time"][1].as_py() == datetime(2024, 1, 1, 16, tzinfo=UTC)
    staged = stage_events(partitioned, "UTC", out, {SECOND})
    assert (column(staged, staged.source.user), column(staged, "dt")) == (["u2"], ["20240102"])


def test_days_with_no_data_stage_no_rows(partitioned, out):
    staged = stage_events(partitioned, "UTC", out, set())
    assert (staged.rows, column(staged, staged.source.item), column(staged, "dt")) == (0, [], [])


def test_a_wrong_partition_format_is_named(partitioned):
    with pytest.raises(CovisitError, match=r"partition\.format"):
        partition_days(replace(partitioned, partition=Partition(format="yyyy-MM-dd")))


def test_other_days_are_not_read(tmp_path, out):
    write(tmp_path / "log/dt=20240101/0.parquet", "damaged")
    write(tmp_path / "log/dt=20240102/0.csv", "user,item,time\nu,i,2024-01-02\n")
    assert stage_events(Source(path=str(tmp_path / "log"), partition=Partition()), "UTC", out, {SECOND}).rows == 1


def test_row_groups_suit_spark(tmp_path, out):
    pq.write_table(pa.table({"user": range(600_000), "item": range(600_000)}), tmp_path / "e.parquet", 7000)
    stage_events(Source(path=str(tmp_path / "e.parquet")), "UTC", out)
    metadata = pq.read_metadata(out)
    assert [metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)] == [250_000, 250_000, 100_000]


def test_a_failure_leaves_no_file(tmp_path, out):
    with pytest.raises(CovisitError):
        stage_events(Source(path=write(tmp_path / "e.csv", "user,item,time\nu,i,soon\n")), "UTC", out)
    assert not list(out.parent.iterdir())


def test_neither_airflow_nor_spark_is_imported():
    code = "import sys, covisit.files; sys.exit(bool({'airflow', 'pyspark'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_details_and_guests_are_staged(tmp_path):
    (file := tmp_path / "log.csv").write_text("user,item,Order No,n,kind\nu,a,007,2,buy\n,b,8,-1.5,\nv,c,,\\N,view\n")
    source = Source(path=str(file), order="order no", quantity="n", event="kind", position="n + 1", session="none")
    staged = stage_events(source, "UTC", tmp_path / "staged.parquet")
    table, named = pq.read_table(staged.path), staged.source
    columns = [table[sql.strip("`")].to_pylist() for sql in (named.user, named.order, named.quantity, named.event)]
    assert columns == [["u", None, "v"], ["007", "8", None], [2, -1.5, None], ["buy", None, "view"]]
    assert (named.position, named.session, "n" in table.column_names) == ("n + 1", None, True)
