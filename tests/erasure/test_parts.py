"""The parts of an erasure that need no warehouse."""

import json
import os
import sqlite3
from contextlib import closing
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from covisit import CovisitError, config
from covisit.embedded import remembered
from covisit.scheduling.params import params, with_params
from covisit.settings.home import folder
from covisit.settings.users import stored_ids
from covisit.steps.erasure import traces
from covisit.warehouse.staging import staging
from covisit_spark.runtime import table_files
from covisit_spark.runtime.forgotten import Forgotten, digest, redacted
from covisit_spark.settings.inputs import Source
from covisit_spark.steps.forget import _erase
from erasure.search import holding
from erasure.shoppers import GONE, KEPT
from support.harness import covisit

FORGOTTEN = Forgotten({"salt": frozenset({digest("salt", GONE)})})


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("COVISIT_HOME", str(tmp_path))
    return tmp_path


def masked(user, text):
    (log := folder("logs") / "some.log").write_text(text)
    traces.erase([user], [])
    return log.read_text()


@pytest.mark.parametrize("user", ['o\'neil "x"', "楼盘\t\\1", "a.b+c@example.com", "(.*"])
def test_logs_lose_an_id_however_it_is_escaped(user):
    for spelled in (user, repr(user), json.dumps(user), json.dumps(repr(user), ensure_ascii=False), quote(user, "")):
        assert set(masked(user, f"before={spelled} after")[7:-6].strip("'\"\\")) == {"*"}


def test_a_short_id_leaves_times_and_longer_ids_alone():
    text = "12:42:07 0.42 421 u42 ['42', 9] ?user=app%3A42 app:42 x\\n42,7"
    assert masked("app:42", text) == "12:42:07 0.42 421 u42 ['**', 9] ?user=******** ****** x\\n**,7"


def test_airflows_database_loses_free_pages_and_its_wal_while_it_is_open(home):
    values = [{"bots": {"busiest": [[GONE, 9], [KEPT, 8]]}}, {"mode": "forget", "users": [GONE]}, {"block": ["7"]}]
    with closing(sqlite3.connect(folder("airflow") / "airflow.db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA secure_delete = OFF; CREATE TABLE xcom (value JSON)")
        db.executemany("INSERT INTO xcom VALUES (?)", [[json.dumps(value)] for value in (*values, [GONE] * 9000)])
        db.executescript("PRAGMA wal_checkpoint; DELETE FROM xcom WHERE rowid = 4; CREATE TABLE log (extra TEXT)")
        db.execute("INSERT INTO log VALUES (?)", [f"dags trigger --conf users={GONE}"])
        assert holding(home, GONE) == {"airflow/airflow.db", "airflow/airflow.db-wal"}
        assert traces.erase([GONE, "7"], []) == {"Airflow's records": 3}
        assert holding(home, GONE) == set()
        kept = [json.loads(value) for (value,) in db.execute("SELECT value FROM xcom")]
    assert kept[0]["bots"]["busiest"] == [["[forgotten]", 9], [KEPT, 8]]
    assert kept[2] == {"block": ["7"]}, "an item may have a user's id"


def test_remembered_settings_lose_the_id_only_where_it_is_forgotten():
    for database in ("other", "ours"):
        remembered.remember(config.parse({"database": database, "sources": [{"path": "/a", "ignore_users": ["0"]}]}))
    assert traces.erase(["0"], ["ours"]) == {"remembered settings": 2}
    ignored = [remembered.load(name).sources[0].ignore_users for name in ("other", "ours", None)]
    assert ignored == [("0",), ("[forgotten]",), ("[forgotten]",)]


def test_a_pin_goes_only_from_a_list_by_user():
    pins = [{"list": name, "key": "7", "item": "a"} for name in ("similar_items", "user_recommendations", "buy_again")]
    assert redacted({"pin": pins}, "7".__eq__) == {"pin": pins[:1]}


def test_what_killed_runs_left_goes_and_what_a_task_has_staged_stays():
    (killed := folder("staging/killed") / "a.parquet").touch()
    (shuffle := folder("warehouse/scratch/blockmgr-1/0c") / "shuffle_0_0_0.data").touch()
    with staging() as path:
        (path / "a.parquet").touch()
        traces.erase([GONE], [])
        assert (path / "a.parquet").exists() and not killed.exists() and not shuffle.exists()


@pytest.fixture
def table(home):
    (home / "build_id=1").mkdir()
    pq.write_table(pa.table({"user_id": [KEPT, GONE, None], "items": [[1], [2], [3]]}), home / "build_id=1/part")
    return table_files.Folder(f"file:{home}")


def test_a_rewrite_that_dies_loses_nothing_and_can_be_run_again(home, table, monkeypatch):
    def die(descriptor):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "fsync", die)
        _erase("t", table, "build_id=1/part", FORGOTTEN, 0)
    assert pq.read_table(home / "build_id=1").num_rows == 3
    assert [_erase("t", table, name, FORGOTTEN, 0).rows for name in table.files() * 2] == [1, 0]
    assert pq.read_table(home / "build_id=1/part").select([0, 1]).to_pydict() == {
        "user_id": [KEPT, None],
        "items": [[1], [3]],
    }
    assert os.listdir(home / "build_id=1") == ["part"] and not holding(home, GONE)


def test_a_half_written_file_goes_once_no_task_can_be_writing_it(home, table):
    half = (home / "build_id=1/part").read_bytes()[:-20]
    (folder("_temporary") / "part").write_bytes(half)
    assert _erase("t", table, "_temporary/part", FORGOTTEN, 3600).busy
    _erase("t", table, "_temporary/part", FORGOTTEN, 0)
    assert table.files() == ["build_id=1/part"]
    (home / "build_id=1/part").write_bytes(half)
    with pytest.raises(CovisitError, match="build_id=1/part is damaged"):
        _erase("t", table, "build_id=1/part", FORGOTTEN, 0)


@pytest.mark.parametrize(
    ("s3a", "options"),
    [
        ({"endpoint": "http://store:9000/", "endpoint.region": "r"}, "store%3A9000&scheme=http&region=r"),
        ({"endpoint": "other", "bucket.lake.endpoint": "store"}, "store&scheme=https&region="),
        ({"endpoint": "store", "connection.ssl.enabled": "false"}, "store&scheme=http&region="),
        ({"endpoint": "s3.amazonaws.com"}, ""),
        ({}, ""),
    ],
)
def test_a_bucket_is_looked_for_where_s3a_has_it(s3a, options):
    found = table_files.Folder.at("s3a://lake/t", lambda key: s3a.get(key.removeprefix("fs.s3a."), ""))
    assert found.options.removeprefix("?endpoint_override=") == options


def test_an_id_needs_its_namespace_only_where_there_are_several():
    plain, app, web = Source(), Source(namespace="app"), Source(namespace="web")
    assert stored_ids(["7"], [plain, app]) == ["7"]
    assert stored_ids(["7", "app:8"], [app]) == ["7", "app:7", "app:8"]
    assert stored_ids(["web:7"], [app, web]) == ["web:7"]
    with pytest.raises(CovisitError, match="app:ID or web:ID"):
        stored_ids(["7"], [app, web])


@pytest.mark.parametrize(
    ("conf", "fault"),
    [
        ({"mode": "forget"}, "Name the users"),
        ({"mode": "forget", "users": ["", " "]}, "Name the users"),
        ({"mode": "forget", "users": ["a"], "reload": True}, "cannot use reload"),
        ({"users": ["a"]}, "`users` is for `mode`: forget"),
    ],
)
def test_a_run_refuses_params_that_do_not_go_together(conf, fault):
    settings = config.load()
    with pytest.raises(CovisitError, match=fault):
        with_params(settings, {key: param.value for key, param in params(settings).items()} | conf, conf)


@pytest.mark.parametrize(
    ("arguments", "fault"), [([], "Name the users"), (["a"], "Nothing has run"), (["--file", "absent"], "Cannot read")]
)
def test_the_command_refuses_before_it_starts_anything(home, arguments, fault):
    done = covisit("forget", *arguments, home=home, check=False)
    assert done.returncode == 1 and fault in done.stderr and not (home / "warehouse").exists()
