"""The DAG, end to end on a real warehouse, against the literal version of the maths."""

import csv
import json
import logging
import os
import random
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest

import covisit
from covisit import CovisitError, config
from covisit.scheduling import address
from covisit.stores import open_store
from covisit.warehouse import spark
from covisit.warehouse.build_log import BuildLog
from covisit.warehouse.gate import ROW_RULES
from covisit.warehouse.hiveserver import Cursor
from covisit.warehouse.sorted_view import SortedView
from covisit.warehouse.views import views_of
from support.harness import EXAMPLE, write_pairs
from support.reference import Reference, assert_same

CLASSIC = Path(__file__).parents[2] / "examples" / "classic.yaml"
SECRET = "open-sesame"
AWKWARD = ["007", "7", "4294967297", "a,b", "it's", 'say "hi"', "花园", "a\\b", "${x}", "{{ 1 }}", "a;--", "NULL", "%s"]


def lists(warehouse, db):
    similar = f"SELECT item_id, rank, similar_id, score, source, co_count FROM {db}.similar_items ORDER BY 1, 2"
    guesses = f"SELECT user_id, rank, item_id, score, source, because_id FROM {db}.user_recommendations ORDER BY 1, 2"
    return warehouse.rows(similar), warehouse.rows(guesses)


def assert_lists(warehouse, db, truth):
    similar, guesses = lists(warehouse, db)
    assert similar and guesses
    assert_same(similar, truth.similar_items())
    assert_same(guesses, truth.user_recommendations())


def assert_fit_agrees(warehouse, db, model):
    for published, frame in zip(
        lists(warehouse, db), (model.similar_items(), model.user_recommendations()), strict=True
    ):
        assert_same(frame, published)


def write_csv(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return str(path)


def random_pairs(seed, users, items):
    rng = random.Random(seed)
    weights = [1 / (place + 3) for place in range(len(items))]
    return [(user, item) for user in users for item in rng.choices(items, weights, k=rng.randint(1, 5))]


@pytest.fixture(scope="module")
def example(warehouse, tmp_path_factory):
    repeated = [*EXAMPLE, ("u1", "a"), ("u1", "a"), ("", "a"), ("u1", "")]
    path = write_csv(tmp_path_factory.mktemp("example") / "log.csv", ["user", "item"], repeated)
    secrets = {engine: {"conf": {"spark.shop.password": f"{SECRET}-{engine}"}} for engine in ("hive", "spark")}
    settings = config.parse({"database": "example", "sources": [{"path": path}], **secrets})
    xcoms = warehouse.run(settings, day="2024-01-01")
    # Read now, since other tests change this build's step tables and add builds that fail.
    xcoms["views"] = {view: warehouse.sql(f"SELECT * FROM example.{view}") for view in ("sim", "iteminfo", "builds")}
    return settings, xcoms


@pytest.mark.both_warehouses
def test_the_worked_example(warehouse, example):
    _, xcoms = example
    assert xcoms["totals"] == {"users": 5, "items": 4, "pairs": 9, "work": 19}
    assert xcoms["pi"] == pytest.approx(9 / 11)
    assert xcoms["events"]["dropped"] == {"no_user": 1, "no_item": 1}
    counted = "SELECT item_a, item_b, co, jaccard FROM example.co_count c JOIN example.jaccard j USING (item_a, item_b)"
    sim = {(row["item_a"], row["item_b"]): (row["expected"], row["sim"]) for row in xcoms["views"]["sim"]}
    found = {(a, b): (co, *sim[a, b], jaccard) for a, b, co, jaccard in warehouse.rows(counted)}
    assert found["a", "b"] == pytest.approx((2, 1.585841, 1.261160, 0.5), abs=1e-6)
    assert found["b", "a"] == pytest.approx((2, 1.766359, 1.132273, 0.5), abs=1e-6)
    assert found["a", "c"] == pytest.approx((1, 1.585841, 0.630580, 0.2), abs=1e-6)
    assert found["c", "d"] == pytest.approx((1, 0.712303, 1.403896, 0.5), abs=1e-6)
    assert found["d", "c"] == pytest.approx((1, 0.448980, 2.227273, 0.5), abs=1e-6)
    assert_lists(warehouse, "example", Reference(EXAMPLE))
    assert warehouse.rows("SELECT * FROM example.basic ORDER BY 1, 2") == EXAMPLE
    (info,) = (row for row in xcoms["views"]["iteminfo"] if row["item_id"] == "a")
    arrays = [json.loads(cell) if isinstance(cell, str) else cell for cell in (info["items"], info["co"], info["fi"])]
    assert arrays == [["b", "c"], [2, 1], [1.5, 1.5]]
    (build,) = xcoms["views"]["builds"]
    assert [build[name] for name in ("ds", "status", "users", "items", "pairs")] == ["2024-01-01", "published", 5, 4, 9]


def test_conf_reaches_the_engines_and_its_secrets_are_stored_nowhere(warehouse, example, caplog, monkeypatch):
    settings, xcoms = example
    assert SECRET not in str([xcoms, address.of(settings)])
    with closing(sqlite3.connect(Path(os.environ["AIRFLOW_HOME"], "airflow.db"))) as airflow:
        assert SECRET not in "\n".join(airflow.iterdump())
    monkeypatch.setattr(logging.getLogger("pyhive.hive"), "handlers", [caplog.handler])
    with (
        caplog.at_level(logging.INFO, "pyhive.hive"),
        patch.object(Cursor, "execute", autospec=True, side_effect=Cursor.execute) as execute,
        patch.object(spark, "conf", wraps=spark.conf) as conf,
    ):
        warehouse.rerun(settings, xcoms, "totals", "jaccard")
    assert f"SET spark.shop.password={SECRET}-hive" in [call.args[1] for call in execute.call_args_list]
    assert conf.call_args.args[0].spark.conf == {"spark.shop.password": f"{SECRET}-spark"}
    assert "SELECT" in caplog.text and SECRET not in caplog.text


@pytest.mark.both_warehouses
def test_a_changed_xcom_changes_what_is_downstream(warehouse, example):
    settings, xcoms = example
    warehouse.rerun(settings, xcoms, "sim", changed={"pi": 0.0})
    assert warehouse.rows("SELECT DISTINCT expected FROM example.sim WHERE item_a = 'a'") == [(4.0,)]

    totals = xcoms["totals"] | {"users": 8, "items": 6}
    warehouse.rerun(settings, xcoms, "fu", "fi", "iteminfo", "userinfo", "sim", changed={"totals": totals, "pi": 1.0})
    assert warehouse.rows("SELECT fu FROM example.fu WHERE user_id = 'u4'") == [(2.0,)]
    assert warehouse.rows("SELECT fi FROM example.fi WHERE item_id = 'c'") == [(3.0,)]
    assert warehouse.rows("SELECT expected FROM example.sim WHERE item_a = 'd'") == [(pytest.approx(1 / 7),)]


@pytest.mark.both_warehouses
def test_check_stops_lists_that_break_a_rule_even_when_not_enforced(warehouse, example):
    settings, xcoms = example
    build_id, before = xcoms["plan"]["build_id"], lists(warehouse, "example")

    def entry(rank, item, score=1.0):
        return {"rank": rank, "similar_id": item, "score": score, "source": "x", "co_count": 1}

    broken = [entry(1, "a"), entry(2, "b"), entry(3, "b"), entry(4, "gone"), entry(9, "c", float("nan"))]
    similar = {"item_no": 0, "item_id": "a", "item_users": 4, "items": b"", "co": b"", "score": b"", "entries": broken}
    seen = {"rank": 1, "item_id": "a", "score": 1.0, "source": "x", "because_id": "b"}
    items = [{"item_id": item, "eligible": True, "attributes": [("city", item), ("style", "one")]} for item in "abcd"]
    partition = {"build_id": build_id, "ds": "2024-01-01"}
    warehouse.overwrite("example.top_n_by_build", partition, [similar])
    warehouse.overwrite("example.user_top_n_by_build", partition, [{"user_id": "u1", "entries": [seen]}])
    warehouse.overwrite("example.items_by_build", partition, items)
    with pytest.raises(AssertionError, match=r"but .* were copied"):
        warehouse.rerun(settings, xcoms, "publish")
    waived = replace(settings, check=replace(settings.check, enforce=False))
    ruled = config.stored(replace(waived, same=("city",), differ=("style",), variant_of="style"))
    with pytest.raises(AssertionError, match="No setting waives this") as stopped:
        warehouse.rerun(settings, xcoms, "check", changed={"plan": xcoms["plan"] | {"settings": ruled}})
    assert [wording for wording in ROW_RULES.values() if wording not in str(stopped.value)] == []
    assert "fill makes up 100.0% of the lists (check.max_fill_share allows 95.0%)" in str(stopped.value)
    assert lists(warehouse, "example") == before


@pytest.mark.both_warehouses
def test_the_live_build_stays_published_when_its_plan_is_cleared(warehouse, example):
    settings, xcoms = example
    warehouse.rerun(settings, xcoms, "plan")
    status = f"SELECT status, pairs FROM example.builds WHERE build_id = '{xcoms['plan']['build_id']}'"
    assert warehouse.rows(status) == [("published", 9)]


@pytest.mark.parametrize("day", ["2962-01-01", "0001-01-01"])
@pytest.mark.both_warehouses
def test_a_day_that_cannot_be_built_is_refused(warehouse, example, day):
    with pytest.raises(CovisitError, match=r"cannot be built. Give a day from 1900-01-01 to today"):
        warehouse.run(example[0], day=day)


@pytest.mark.both_warehouses
def test_rules_fill_and_awkward_ids_over_many_shards(warehouse, tmp_path, monkeypatch):
    items = [*AWKWARD, *(f"i{n}" for n in range(17))]
    pairs = random_pairs(1, [*AWKWARD, *(f"u{n}" for n in range(40))], items) + [("bot", item) for item in items]
    rng = random.Random(2)
    catalogue = [
        {"item_id": item, "eligible": rng.random() < 0.8, "city": rng.choice(["上海", "it's"]), "block": str(n % 7)}
        for n, item in enumerate([*items[:-2], "cold1", "cold2", *items[:3]])
    ]
    method = {
        **{"measure": "probabilistic", "shrink": 1, "top_n": 5, "neighbours": 3, "max_user_items": 20},
        **{"same": ["city"], "block": ["it's", "${x}"], "cap": {"column": "block", "at_most": 1}},
        **{"fill": ["svd", "attributes", "popular"], "svd": {"rank": 20}},
    }
    files = {
        "sources": [{"path": write_csv(tmp_path / "log.csv", ["user", "item"], pairs)}],
        "catalogue": {"path": write_csv(tmp_path / "items.csv", catalogue[0], [row.values() for row in catalogue])},
    }
    settings = config.parse({"database": "rules", "spark": {"shard_pairs": 50}, **files, **method})
    monkeypatch.setattr("covisit_spark.runtime.spark_engine.ROWS_AT_ONCE", 60)
    monkeypatch.setattr("covisit.warehouse.local.engine._SORTED_ROWS_AT_ONCE", 20)
    xcoms = warehouse.run(settings, day="2024-01-01")

    assert xcoms["check"]["bots"] == {"count": 1, "pairs": 30, "busiest": []}, "no XCom names a user"
    named = "SELECT get_json_object(figures, '$.bots.busiest') FROM rules.builds"
    assert json.loads(warehouse.rows(named)[0][0]) == [["bot", 30]]
    assert_lists(warehouse, "rules", Reference(pairs, catalogue, method))
    assert {row[4] for row in lists(warehouse, "rules")[0]} == {"probabilistic", "svd", "attributes", "popular"}
    frame = pd.DataFrame(pairs[::-1], columns=["user", "item"])
    assert_fit_agrees(warehouse, "rules", covisit.fit(frame, catalogue=pd.DataFrame(catalogue), **method))
    assert warehouse.rows("SELECT COUNT(*), COUNT(DISTINCT city) FROM rules.items") == [(30, 2)]
    for kind, rows in zip(("similar_items", "user_recommendations"), lists(warehouse, "rules"), strict=True):
        served = open_store(settings).get(kind, [row[0] for row in rows])
        assert len(rows) > 60  # or it was loaded in one part
        assert [(key, entry["rank"]) for key in served for entry in served[key]] == [row[:2] for row in rows]
        with warehouse.connect(settings) as session:
            build_log = BuildLog.read(session)
            parts = list(
                session.on_engine(partial(SortedView, session, view=views_of(build_log.live, build_log)[kind]))
            )
        assert len(parts) > 1
        assert [(*row.values(),)[:3] for part in parts for row in part.to_pylist()] == [row[:3] for row in rows]


@pytest.mark.both_warehouses(slow_on_hive=True)
def test_the_walk_with_a_blend_a_trend_and_weighted_histories(warehouse, tmp_path):
    end, rng = datetime(2024, 1, 11, tzinfo=UTC), random.Random(3)
    users, items = [f"u{n}" for n in range(40)], [f"i{n}" for n in range(16)]
    views, orders = (
        [(*pair, end - timedelta(hours=rng.randint(1, 200))) for pair in random_pairs(seed, users[:size], items)]
        for seed, size in ((4, 40), (5, 10))
    )
    later = [("u1", "not-yet", end)]
    sources = [
        {"name": "views", "path": write_csv(tmp_path / "views.csv", ["user", "item", "time"], views + later)},
        {"name": "orders", "path": write_csv(tmp_path / "orders.csv", ["user", "item", "time"], orders), "weight": 3},
    ]
    method = {"measure": "walk", "neighbours": 4, "top_n": 4, "half_life_days": 2, "svd": {"rank": 6}}
    method |= {"blend": {"weight": 0.3}, "trend": {"power": 0.7, "days": 3}, "steps": {"sim": False}}
    xcoms = warehouse.run(config.parse({"database": "walks", "sources": sources, **method}), day="2024-01-10")

    last = {(user, item): time for user, item, time in sorted(views + orders, key=lambda event: event[2])}
    bought = {event[:2] for event in orders}
    weighted = [(*p, (3 if p in bought else 1) * 0.5 ** ((end - time) / timedelta(2))) for p, time in last.items()]
    recent = [pair for pair, time in last.items() if end - time <= timedelta(3)]
    assert_lists(warehouse, "walks", Reference(weighted, None, method, recent))
    assert xcoms["events"]["dropped"] == {"after_day": 1}
    assert "sim" not in xcoms and "jaccard" in xcoms


@pytest.mark.both_warehouses(slow_on_hive=True)
def test_the_classic_recommenders(warehouse, tmp_path):
    pairs = random_pairs(6, [f"u{n}" for n in range(30)], [f"i{n}" for n in range(15)])
    source = f"sources=[{{path: {write_pairs(tmp_path / 'log.tsv', pairs)}}}]"
    settings = config.load(CLASSIC, ["database=classic", source, "svd.rank=5"])
    warehouse.run(settings, day="2024-01-01")

    method = config.dump(settings)
    assert_lists(warehouse, "classic", Reference(pairs, None, method))
    assert {row[4] for row in lists(warehouse, "classic")[0]} == {"jaccard", "svd"}
    every_pair = sorted({(a, b) for u, a in pairs for v, b in pairs if u == v and a != b})
    for table in ("co_count", "sim", "jaccard"):
        assert warehouse.rows(f"SELECT item_a, item_b FROM classic.{table} ORDER BY 1, 2") == every_pair


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sources": [{"table": "default.absent", "user": "u", "item": "i"}]}, "Cannot read default.absent"),
        ({"sources": [{"table": "example.basic", "user": "user", "item": "item_id"}]}, "no column user. Its columns"),
        (
            {"sources": [{"table": "example.basic", "user": "user_id", "item": "upper(sku)"}]},
            "`sku` cannot be resolved",
        ),
        (
            {"sources": [{"table": "example.basic", "user": "user_id", "item": "item_id", "where": "1 = 0"}]},
            "No events up to 2024-01-02. Rows dropped: 9 filtered",
        ),
        (
            {"catalogue": {"table": "example.fu", "item": "user_id"}},
            "Only 0 of the 4 items .* like 'a', 'b', 'c', 'd'; the catalogue has 'u1', 'u2'",
        ),
        ({"catalogue": {"table": "example.fi"}, "same": ["city"]}, "name city, which the catalogue lacks. It has fi"),
        ({"max_work": 1, "svd.rank": 1, "neighbours": 1}, "max_work is 1. Most of it comes from neighbours: 1"),
    ],
)
def test_a_bad_build_stops_early_and_leaves_the_lists(warehouse, example, changes, message):
    before = lists(warehouse, "example")
    with pytest.raises(CovisitError, match=message):
        warehouse.run(config.parse(config.dump(example[0]), changes), day="2024-01-02")
    assert lists(warehouse, "example") == before
