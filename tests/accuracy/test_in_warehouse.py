"""Sources and catalogues that only Spark or Hive can read give the figures of the same events in a plain file."""

import json
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml

from covisit import CovisitError, config
from covisit.accuracy.held_file import source_of
from covisit.accuracy.inputs import load
from support import harness
from support.accuracy import clicks, covisit, report, tastes

EVENTS = tastes().assign(dt=np.repeat(pd.date_range("2024-05-01", periods=30).strftime("%Y%m%d"), 100))
PLAIN = EVENTS.assign(user="app:" + EVENTS["user"].astype(str), item="x" + EVENTS["item"].astype(str))
ITEMS = pd.DataFrame({"item_id": [f"x{n}" for n in range(320)], "eligible": np.arange(320) % 7 > 0}).assign(
    aisle=np.arange(320) // 80
)
SOURCE = {"user": "user", "item": "concat('x', item)", "where": "kind = 'view'", "namespace": "app"}


@pytest.fixture(scope="module")
def folder(warehouse, tmp_path_factory):
    folder = tmp_path_factory.mktemp("warehouse")
    raw = pd.concat([EVENTS.assign(kind="view"), EVENTS.assign(kind="ad", item=1)])
    for name, frame in (("raw", raw), ("plain", PLAIN), ("items", ITEMS), ("clicks", clicks())):
        frame.to_parquet(folder / f"{name}.parquet", index=False)
    tables = (
        f"CREATE TABLE accuracy.{n} USING parquet LOCATION '{folder}/{n}.parquet'" for n in ("raw", "items", "clicks")
    )
    warehouse.sql("CREATE DATABASE accuracy", *tables)
    return folder


def test_a_hive_source_and_catalogue_are_evaluated(folder):
    source, rules = (
        SOURCE | {"table": "accuracy.raw", "partition": {"column": "dt"}},
        {"same": ["aisle"], "window_days": 16},
    )
    (folder / "rules.yaml").write_text(yaml.safe_dump(rules))
    (folder / "hive.yaml").write_text(
        yaml.safe_dump({"sources": [source], "catalogue": {"table": "accuracy.items"}} | rules)
    )
    figures = json.loads(harness.covisit("evaluate", "--config", folder / "hive.yaml", "--json").stdout)
    plain = report(folder / "plain.parquet", "--catalogue", folder / "items.parquet", "--config", folder / "rules.yaml")
    assert figures["split"] == plain["split"] and figures["users"] == plain["users"]
    for name, figure in plain["covisit"].items():
        assert figures["covisit"][name] == pytest.approx(figure)


def test_an_item_list_of_a_hive_table_with_guests_is_evaluated_and_tuned(folder, monkeypatch):
    monkeypatch.setattr("covisit.embedded.session.connected", lambda _: nullcontext())  # this process is connected
    keys = {"user": "user", "item": "item", "session": "visit", "position": "step", "event": "kind", "namespace": "a"}
    lists = {"viewed_next": {"to": ["buy"], "top_n": 3}}
    results = []
    for where in ({"table": "accuracy.clicks"}, {"path": str(folder / "clicks.parquet")}):
        (folder / "clicks.yaml").write_text(yaml.safe_dump({"sources": [keys | where], "lists": lists}))
        chosen = "--config", folder / "clicks.yaml", "--list", "viewed_next"
        covisit("tune", *chosen, "--out", folder / "tuned.yaml")
        results.append((report(*chosen), (folder / "tuned.yaml").read_text()))
    assert results[0] == results[1] and results[0][0]["covisit"]["recall"]["value"] > 0.2


def pairs(events):
    return sorted(
        zip(events.user_ids.take(events.users).to_pylist(), events.item_ids.take(events.items).to_pylist(), strict=True)
    )


def test_sql_applies_to_a_file_and_to_a_test_file_that_has_its_columns(folder, caplog):
    catalogue = {"path": f"file://{folder}/items.parquet"}
    settings = config.parse({"sources": [SOURCE | {"path": str(folder / "raw.parquet")}], "catalogue": catalogue})
    pd.read_parquet(folder / "raw.parquet").to_csv(folder / "test.csv", index=False)
    events, test, items = load(settings, 0.2, source_of(folder / "test.csv", settings))
    assert pairs(events) == pairs(test) == sorted(zip(PLAIN["user"], PLAIN["item"], strict=True))
    assert items["eligible"].to_pylist() == ITEMS.sort_values("item_id")["eligible"].tolist()
    assert source_of(folder / "plain.parquet", settings).where is None and "all its rows count" in caplog.text


def test_a_large_source_is_sampled_by_user_and_an_empty_one_is_refused(folder, monkeypatch, caplog):
    monkeypatch.setattr("covisit.accuracy.remote.MOST_EVENTS", 1000)
    settings = config.parse({"sources": [SOURCE | {"table": "accuracy.raw"}]})
    sample = pairs(load(settings, 0.2).events)
    whole = PLAIN[PLAIN["user"].isin(dict(sample))]
    assert 700 < len(sample) == len(whole) < 1300 and "33% of the users" in caplog.text
    with pytest.raises(CovisitError, match="filtered 6,000"):
        load(replace(settings, sources=(replace(settings.sources[0], where="kind = 'buy'"),)), 0.2)
