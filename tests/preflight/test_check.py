"""`covisit check`, as a user runs it."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from covisit import CovisitError, config
from support.harness import EXAMPLE, command_environment, covisit, write_pairs
from support.servers import free_port


def findings(done):
    """The verdict and text of each subject."""
    lines = [line.split(maxsplit=1) for line in done.stdout.splitlines() if line.startswith(("ok ", "FAULT", "skip"))]
    return {text.partition(": ")[0]: f"{verdict} {text.partition(': ')[2]}" for verdict, text in lines}


def write_config(folder, **settings):
    (folder / "covisit.yaml").write_text(yaml.safe_dump(settings))
    return folder / "covisit.yaml"


def test_files_need_no_java(tmp_path):
    log = write_pairs(tmp_path / "log.tsv", [*EXAMPLE, ("u1", "a")])
    (tmp_path / "items.csv").write_text("item_id,eligible,city\na,1,x\nb,0,x\nz,1,y\n")
    done = covisit("check", log, "--catalogue", tmp_path / "items.csv", home=tmp_path, JAVA_HOME=str(tmp_path))
    found = findings(done)
    assert "5 users, 4 items, 9 distinct pairs" in done.stdout
    assert found["catalogue"] == "ok 3 items, 2 eligible; attributes: city"
    assert found["match of input1"] == "ok 2 of its 4 items are in the catalogue"
    assert found["cost"].startswith("ok 5 users, 4 items and 9 pairs")


def test_cost_is_of_all_sources_within_the_window(tmp_path):
    (tmp_path / "a.csv").write_text("user,item,time\nu,old,2024-01-01\nu,a,2024-03-01\n")
    (tmp_path / "b.csv").write_text("user,item,time\nu,a,2024-03-02\nu,b,2024-03-02\n")
    done = covisit("check", tmp_path / "a.csv", tmp_path / "b.csv", "--set", "window_days=2", home=tmp_path)
    assert findings(done)["cost"].startswith("ok 1 users, 2 items and 2 pairs")


def test_names_every_fault_of_files(tmp_path):
    log = write_pairs(tmp_path / "log.tsv", EXAMPLE)
    (tmp_path / "items.csv").write_text("item_id\nsku-a\n")
    rules = ("--set", "same=[city]", "--set", "max_work=1")
    done = covisit("check", log, "--catalogue", tmp_path / "items.csv", *rules, home=tmp_path, check=False)
    found = findings(done)
    assert done.returncode == 1
    assert found["catalogue"].startswith("FAULT The settings name city")
    assert "'a', 'b'" in found["match of input1"] and "'sku-a'" in found["match of input1"]
    assert found["cost"].startswith("FAULT") and "raise max_work" in found["cost"]


@pytest.fixture(scope="module")
def shop(warehouse):
    warehouse.sql(
        "CREATE DATABASE check_shop",
        "CREATE VIEW check_shop.log AS "
        "SELECT * FROM VALUES ('u', 'a', '20240301'), ('u', 'b', '20240302') t(who, what, dt)",
        "CREATE VIEW check_shop.items AS SELECT 'a' AS item_id, 'x' AS city",
        "CREATE TABLE check_shop.acid (who STRING, what STRING) PARTITIONED BY (dt STRING) "
        "CLUSTERED BY (who) INTO 1 BUCKETS STORED AS ORC TBLPROPERTIES ('transactional' = 'true')",
        "CREATE VIEW check_shop.over_acid AS TABLE check_shop.log UNION ALL SELECT * FROM check_shop.acid a",
    )
    return {"table": "check_shop.log", "user": "who", "item": "what", "partition": {"column": "dt"}}


def test_names_every_fault_of_tables(warehouse, shop, tmp_path):
    sources = [
        shop | {"name": "good"},
        shop | {"name": "lost", "table": "check_shop.nothing"},
        shop | {"name": "acid", "table": "check_shop.acid"},
        shop | {"name": "view", "table": "check_shop.over_acid"},
        shop | {"name": "column", "user": "user"},
        shop | {"name": "format", "partition": {"column": "dt", "format": "%Y-%m-%d"}},
        shop | {"name": "spelling", "item": "concat('sku-', what)"},
    ]
    file = write_config(tmp_path, database="checked", sources=sources, catalogue={"table": "check_shop.items"})
    done = covisit("check", "--config", file, check=False)
    found = findings(done)
    assert done.returncode == 1
    assert {subject for subject, text in found.items() if text.startswith("FAULT")} == {
        "source lost",
        "source acid",
        "source view",
        "source column",
        "source format",
        "match of spelling",
    }, done.stdout
    assert all(found[subject].startswith("ok") for subject in ("Hive", "Spark", "write access", "workers"))
    assert found["source good"] == "ok its 2 rows hold 1 users and 2 items, from 2024-03-01 to 2024-03-02"
    assert "check_shop.nothing" in found["source lost"]
    assert "check_shop.acid is a transactional (ACID) Hive table" in found["source acid"]
    assert found["source view"] == found["source acid"]
    assert "who, what, dt" in found["source column"]
    assert "partition.format" in found["source format"]
    assert not warehouse.sql("SHOW TABLES IN checked")


def test_a_run_refuses_a_transactional_table_too(warehouse, shop):
    settings = config.parse({"database": "from_acid", "sources": [shop | {"table": "check_shop.acid"}]})
    with pytest.raises(CovisitError, match=r"transactional .* copy its rows to an external table"):
        warehouse.run(settings, day="latest")


def test_names_a_location_that_cannot_be_written(warehouse, shop, tmp_path):
    (tmp_path / "file").touch()
    file = write_config(tmp_path, database="unwritable", sources=[shop], hive={"location": f"file://{tmp_path}/file"})
    found = findings(covisit("check", "--config", file, check=False))
    assert found["write access"].startswith("FAULT") and f"{tmp_path}/file" in found["write access"]


def test_names_dead_connections(tmp_path):
    port = free_port()
    connections = {
        f"AIRFLOW_CONN_COVISIT_{name}": json.dumps({"conn_type": kind, "host": "127.0.0.1", "port": port})
        for name, kind in (("HIVE", "hiveserver2"), ("SPARK", "spark_connect"))
    }
    found = findings(
        covisit("check", write_pairs(tmp_path / "log", EXAMPLE), home=tmp_path, check=False, **connections)
    )
    for engine in ("Hive", "Spark"):
        assert found[engine].startswith("FAULT") and f"127.0.0.1:{port}" in found[engine]


@pytest.mark.slow
def test_uses_the_connections_in_an_existing_airflow(warehouse, shop, tmp_path):
    airflow = {"AIRFLOW_HOME": str(tmp_path / "airflow")}
    hive = os.environ["AIRFLOW_CONN_COVISIT_HIVE"]
    for arguments in (["db", "migrate"], ["connections", "add", "covisit_hive", "--conn-json", hive]):
        command = [sys.executable, "-m", "airflow", *arguments]
        subprocess.run(command, env=command_environment(tmp_path, **airflow), check=True, capture_output=True)
    file = write_config(tmp_path, database="own_airflow", sources=[shop])
    found = findings(covisit("--airflow", "check", "--config", file, home=tmp_path, check=False, **airflow))
    assert found["Hive"].startswith("ok")
    assert found["Spark"].startswith("FAULT The Airflow connection covisit_spark is not defined")
