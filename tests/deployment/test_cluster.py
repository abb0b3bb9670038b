"""On a Spark cluster the DAG gives the lists that `covisit.fit` gives."""

import random
import subprocess

import pandas as pd
import pytest
import yaml

import covisit as library
from covisit import config
from covisit.embedded import dag_run
from covisit.warehouse import hive
from deployment.cluster import spark_cluster
from support.harness import covisit, dag_of, write_pairs

pytestmark = pytest.mark.slow

RANDOM = random.Random(0)
PAIRS = sorted({(f"u{n}", f"i{int(60 * RANDOM.random() ** 2)}") for n in range(80) for _ in range(3)})
METHOD = {"measure": "probabilistic", "top_n": 25, "svd": {"rank": 4, "passes": 2}}


@pytest.fixture(scope="module")
def cluster(request, tmp_path_factory):
    """A test that harms it asks for one of its own, by giving a parameter."""
    folder = tmp_path_factory.mktemp(getattr(request, "param", "shared"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COVISIT_HOME", str(folder / "home"))
        with spark_cluster(folder) as running:
            yield running


def write_config(folder, database, **settings):
    source = {"path": write_pairs(folder / "log.tsv", PAIRS)}
    values = {"database": database, "sources": [source], "serving": {"store": "none"}, **METHOD, **settings}
    (folder / "covisit.yaml").write_text(yaml.safe_dump(values))
    return folder / "covisit.yaml"


def assert_lists_equal_fits(read):
    model = library.fit(pd.DataFrame(PAIRS, columns=["user", "item"]), **METHOD)
    for name in ("similar_items", "user_recommendations"):
        expected = getattr(model, name)()
        assert {"probabilistic", "svd"} <= set(expected.source)
        columns, frames = list(expected.columns), []
        for frame in (read(name), expected):
            ordered = frame[columns].sort_values(columns[:2]).astype({"score": "float32"}).astype(object)
            frames.append(ordered.where(ordered.notna(), None).to_numpy().tolist())
        assert frames[0] == frames[1]


def test_the_workers_have_no_covisit(cluster, tmp_path):
    for package in ("covisit", "covisit_spark", "airflow"):
        done = subprocess.run([cluster.python, "-c", f"import {package}"], cwd=tmp_path, capture_output=True, text=True)
        assert "ModuleNotFoundError" in done.stderr


def test_check_names_the_package_that_the_workers_lack(cluster, tmp_path):
    file, numba = write_config(tmp_path, "checked"), cluster.packages / "numba"
    numba.rename(cluster.packages / "hidden")
    try:
        done = covisit("check", "--config", file, home=tmp_path, check=False, **cluster.by_connect)
    finally:
        (cluster.packages / "hidden").rename(numba)
    assert "The check failed for: workers." in done.stderr, done.stdout
    assert str(cluster.python) in done.stdout and "lacks numba." in done.stdout


def test_through_a_master_url(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file, out = write_config(tmp_path, "by_master"), tmp_path / "out"
    covisit("run", "--config", file, "--out", out, "--format", "parquet", home=tmp_path, **cluster.by_master)
    assert_lists_equal_fits(lambda name: pd.read_parquet(out / f"{name}.parquet"))


@pytest.mark.parametrize("cluster", ["harmed"], indirect=True)
def test_through_spark_connect_in_shards_with_a_worker_killed(cluster, tmp_path, monkeypatch):
    for name, value in (cluster.by_connect | {"COVISIT_HOME": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    settings = config.load(write_config(tmp_path, "by_connect", spark={"shard_pairs": len(PAIRS) * 5 // 6}))
    alive = {}

    def on_start(task):
        if task == "co_count":
            alive["before"] = sum(worker.is_alive() for worker in cluster.workers)
            cluster.trap.touch()

    def on_end(task, seconds):
        alive[task] = sum(worker.is_alive() for worker in cluster.workers)

    dag_run.prepare()
    outcome = dag_run.run(dag_of(settings), {"day": "2024-03-01"}, on_start, on_end)
    assert (alive["before"], alive["co_count"]) == (2, 1)
    assert outcome.xcoms["index"]["cores"] == 2
    with hive.HiveWarehouse(settings) as session:
        assert_lists_equal_fits(lambda name: pd.DataFrame(session.query(f"SELECT * FROM by_connect.{name}")))
