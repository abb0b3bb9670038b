"""Comparing `covisit run --local` with a run of the DAG."""

import json
import re

import pytest

from support.harness import covisit

_OWN = ("build_id", "seconds", "loads", "singular_values")


def assert_local_run_gives(out, home, *arguments):
    """The same files as the DAG wrote in `out`, but for the build's id."""
    covisit("run", *arguments, "--local", "--out", home / "out", home=home)
    folders = (out, home / "out")
    assert len({frozenset(file.name for file in folder.iterdir()) for folder in folders}) == 1
    theirs, ours = (json.loads((folder / "summary.json").read_bytes()) for folder in folders)
    for file in (out / f"{name}.csv" for name in (*theirs["rows"], "basic", "co_count", "fu", "fi", "jaccard")):
        local = (home / "out" / file.name).read_bytes()
        assert local.replace(ours["build_id"].encode(), theirs["build_id"].encode()) == file.read_bytes(), file.name
    assert ours["singular_values"] == pytest.approx(theirs["singular_values"])
    assert ours | {key: theirs[key] for key in _OWN} == theirs
    lists = (re.search(r"<h2>Similar items</h2>.*<h2>The run", (f / "report.html").read_text(), re.S) for f in folders)
    assert len({found[0] for found in lists}) == 1
