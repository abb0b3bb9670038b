"""Comparing `covisit run --local` with a run of the DAG."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

from covisit.stores.base import PARTS
from support.harness import covisit

_OWN = ("build_id", "seconds", "loads", "is_one_load", "cores", "singular_values")
_OF_EARLIER_BUILDS = ("churn", "scored_ds", "user_cases", "user_hit_rate", "item_cases", "item_hit_rate", "faults")


def assert_local_run_gives(out, home, *arguments):
    """The same files as the DAG wrote in `out`, but for the build's id."""
    covisit("run", *arguments, "--local", "--out", home / "out", home=home)
    folders = (out, home / "out")
    assert len({frozenset(file.name for file in folder.iterdir()) for folder in folders}) == 1
    theirs, ours = (json.loads((folder / "summary.json").read_bytes()) for folder in folders)
    for file in out.glob("*.csv"):
        local = (home / "out" / file.name).read_bytes()
        assert local.replace(ours["build_id"].encode(), theirs["build_id"].encode()) == file.read_bytes(), file.name
    assert ours["singular_values"] in ([], pytest.approx(theirs["singular_values"]))  # none, if no list needs them
    assert ours | {key: theirs[key] for key in (*_OWN, *_OF_EARLIER_BUILDS)} == theirs
    lists = (re.search(r"<h2>Similar items</h2>.*<h2>The run", (f / "report.html").read_text(), re.S) for f in folders)
    assert len({found[0] for found in lists}) == 1


def records(file):
    """Those of a SQLite store, by kind and key, but for the parts that have item numbers of their own."""
    with closing(sqlite3.connect(file)) as db:
        kinds = set(db.execute("SELECT kinds FROM release").fetchone()[0].split()) - set(PARTS)
        return {
            kind: {key: json.loads(text) for key, text in db.execute(f"SELECT * FROM {kind}_json")} for kind in kinds
        }
