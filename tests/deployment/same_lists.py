"""One synthetic shop that takes every step of the DAG, to build on any servers and compare with the embedded run."""

import json
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pytest

from support.harness import command_environment
from support.synthetic import sessions

METHOD = {
    "top_n": 5,
    "measure": "probabilistic",
    "predict": "next_item",
    "ranker": {"events": 16_000},
    "cap": {"column": "shelf", "at_most": 2},
    "svd": {"rank": 8, "passes": 2},
}
LISTS = {
    *("similar_items", "user_recommendations", "bought_together"),
    *("viewed_next", "best_sellers", "trending", "buy_again"),
}


@dataclass
class Servers:
    """What a user would be told of running servers."""

    #: The variables that lead to them, such as Airflow's connections.
    env: dict = field(default_factory=dict)
    #: What the config needs for them.
    settings: dict = field(default_factory=dict)
    #: The Python whose Airflow and pyspark suit them.
    python: str = sys.executable


@contextmanager
def started(kind, folder):
    """The servers of a module in `servers`, whose records and logs go in a home of their own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COVISIT_HOME", str(folder / "servers"))
        with kind.running(folder) as servers:
            yield servers


def write_shop(folder, **settings):
    """The shop's log, catalogue and config. Returns the config's path."""
    log = pd.DataFrame(sessions(4000))
    log["session"] = (log["time"] - log["time"].min()) // 300
    log.to_parquet(folder / "log.parquet")
    shelves = [str(n // 4) if n % 10 else None for n in range(125)]
    pd.DataFrame({"item_id": [f"i{n}" for n in range(125)], "shelf": shelves}).to_csv(folder / "items.csv", index=False)
    values = {
        "database": "shop",
        "sources": [{"path": str(folder / "log.parquet"), "event": "event", "session": "session", "order": "order"}],
        "catalogue": {"path": str(folder / "items.csv")},
    }
    (folder / "shop.yaml").write_text(json.dumps(METHOD | values | settings))
    return folder / "shop.yaml"


def command(servers, folder, *arguments, check=True):
    """A covisit command against the servers, with its home in the folder."""
    done = subprocess.run(
        [servers.python, "-m", "covisit", *map(str, arguments)],
        env=command_environment(folder / "home", **servers.env),
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=3600,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def read_lists(out):
    """The Parquet files of a folder, without the one column that differs between builds."""
    frames = {name: pd.read_parquet(out / f"{name}.parquet").drop(columns="build_id") for name in LISTS}
    return {name: frame.sort_values(list(frame.columns[:2]), ignore_index=True) for name, frame in frames.items()}


def build(servers, folder, **settings):
    """The lists of a whole run of the DAG."""
    file = write_shop(folder, **servers.settings | settings)
    command(servers, folder, "run", "--config", file, "--out", folder / "out", "--format", "parquet")
    return read_lists(folder / "out")


@cache
def embedded():
    with TemporaryDirectory(prefix="covisit-embedded-") as folder:
        return build(Servers(), Path(folder))


def assert_same_as_embedded(lists):
    for name, expected in embedded().items():
        assert len(expected), f"{name} is empty, so it would prove nothing"
        pd.testing.assert_frame_equal(lists[name], expected, check_exact=True, obj=name)
