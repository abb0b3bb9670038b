"""Stored settings are read by their version, and what a later release wrote is refused."""

import sqlite3
from contextlib import closing

import pytest

from covisit import CovisitError, config
from covisit.settings.formats import Format
from covisit.steps import plan
from covisit.steps.context import RunRequest
from covisit.stores import Release, open_store
from covisit.warehouse import choice
from support.harness import EXAMPLE, covisit, write_pairs


def test_stored_settings_take_the_steps_after_their_version(monkeypatch):
    today = config.STORED
    kept = config.stored(config.parse({"top_n": 7}))
    later = Format(today.steps | {today.version + 1: lambda values: values | {"top_n": values["top_n"] + 1}})
    with monkeypatch.context() as patch:
        patch.setattr(config.build_settings, "STORED", later)
        assert config.restore(kept).top_n == 8
        kept = config.stored(config.restore(kept))
        assert config.restore(kept).top_n == 8
    with pytest.raises(CovisitError, match="from a newer covisit"):
        config.restore(kept)


def test_a_newer_home_is_refused_untouched(tmp_path):
    (home := tmp_path / "home").mkdir()
    (home / "format").write_text("99\n")
    for command in (["run", write_pairs(tmp_path / "log.tsv", EXAMPLE)], ["similar", "a"], ["up"]):
        assert "is in format 99, from a newer covisit" in covisit(*command, home=home, check=False).stderr
    assert [file.name for file in home.iterdir()] == ["format"]


def test_a_newer_store_stops_a_run_before_the_warehouse_is_reached(tmp_path):
    values = {"sources": [{"path": "log"}], "serving": {"path": str(tmp_path / "store")}, "hive": {"conn_id": "absent"}}
    settings = config.parse(values)
    open_store(settings).load(Release("r", "b", "d"), {})
    with closing(sqlite3.connect(tmp_path / "store")) as db, db:
        db.execute("UPDATE release SET format = 99")
    with pytest.raises(CovisitError, match="is in format 99"):
        plan.run(RunRequest("r"), choice.open_warehouse(settings, choice.HIVE))
