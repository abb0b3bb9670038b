"""What the speed benchmarks share: their data, homes and peers, and the rows that they print."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pyarrow.parquet as pq
import synthetic
from measure import measure

HERE = Path(__file__).resolve().parent
WORK = HERE.parent / ".bench"
COVISIT = [sys.executable, "-m", "covisit"]
REAL = {"gowalla": "gowalla/train.parquet", "ml-1m": "ml-1m-bars/train.parquet"}
NO_CHARTS = ["--set", "lists={best_sellers: false, trending: false}"]
NO_RANKER = ["--set", "ranker.enabled=false"]
TWO_LISTS = [*NO_CHARTS, *NO_RANKER]


def data_file(name, data=None):
    if name in REAL:
        return data / REAL[name]
    path = WORK / f"{name}.parquet"
    if not path.exists() and name in synthetic.SHOPS:
        synthetic.write_shop(name, data_file(synthetic.SHOPS[name][0], data), path)
    elif not path.exists():
        synthetic.write(name, path)
    return path


def uuid_file(name, data=None):
    if not (path := WORK / f"{name}-uuids.parquet").exists():
        synthetic.write_uuids(data_file(name, data), path)
    return path


def peers_python():
    python = WORK / "peers" / "bin" / "python"
    uv = Path(sys.executable).with_name("uv")
    if not python.exists():
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, WORK / "peers"], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", python, "-r", HERE / "peers.txt"], check=True)
    return python


def contender(name, *arguments, limit=None):
    python = sys.executable if name not in ("similaripy", "implicit", "sparse_dot_topn", "replay") else peers_python()
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:  # a stopped Spark leaves its shuffles behind
        env = os.environ | {"SPARK_LOCAL_DIRS": scratch}
        return measure([python, HERE / "contenders.py", name, *arguments], env, limit=limit, self_timed=True)


def row(what, ours, beside="", theirs=None):
    def cell(measured):
        memory = f", {measured.gigabytes:.1f} GB" if measured.gigabytes else ""
        return (
            f"{'over ' if measured.stopped else ''}{measured.seconds:.{2 if measured.seconds < 10 else 0}f} s{memory}"
        )

    ratio = f"{'over ' if theirs.stopped else ''}{theirs.seconds / ours.seconds:.2f}×" if theirs else ""
    print(f"| {what} | {cell(ours)} | {beside} | {cell(theirs) if theirs else ''} | {ratio} |", flush=True)


@contextmanager
def new_home():
    with tempfile.TemporaryDirectory(dir=WORK) as home:
        env = os.environ | {"COVISIT_HOME": home}
        try:
            yield Path(home), env
        finally:
            subprocess.run([*COVISIT, "down"], env=env, capture_output=True)


@contextmanager
def warm_warehouse():
    """Times whole DAG runs on a warehouse which one earlier run has warmed, as the peers' sessions are."""
    with new_home() as (home, env):
        subprocess.run([*COVISIT, "up", "--warehouse-only"], env=env, check=True, capture_output=True)
        warehouse = json.loads((home / "run" / "warehouse.json").read_text())["pid"]
        pq.write_table(pq.read_table(data_file("dense-1m"))[:100_000], home / "warm.parquet")
        measure([*COVISIT, "run", home / "warm.parquet"], env)

        def run(database, *words):
            whole = measure([*COVISIT, "run", *words, "--set", f"database={database}"], env, [warehouse])
            seconds = json.loads((home / "logs" / "seconds.json").read_text())
            print(f"{database}: {whole} {seconds}", file=sys.stderr)
            return whole, seconds

        yield run
