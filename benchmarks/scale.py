"""How covisit bears more pairs, more items and more days."""

import json
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path

import pyarrow.parquet as pq
import synthetic
from harness import HERE, TWO_LISTS, WORK, contender, data_file, row, uuid_file, warm_warehouse

sys.path.append(str(HERE.parent / "tests"))
from support.releases import RELEASES, unpack

WINDOW = 30


def large():
    file = data_file("dense-100m")
    with warm_warehouse() as run:
        ours, _ = run("large", file, *TWO_LISTS)
    row("The DAG, dense-100m", ours, "Spark writing its distinct pairs", contender("distinct_pairs", file))
    with tempfile.TemporaryDirectory(dir=WORK) as folder, warm_warehouse(**unpack(RELEASES[0], Path(folder))) as run:
        row("The DAG, dense-100m", ours, f"release {RELEASES[0]}", run("large", file)[0])


def wide():
    with warm_warehouse() as run:
        ours, _ = run("wide", data_file("wide-2m"), *TWO_LISTS)
    row("The DAG, wide-2m", ours)
    row("The same, without mapped files", ours._replace(gigabytes=ours.unmapped))


def long_ids():
    with warm_warehouse() as run:
        long, short = (run(file.__name__, file("dense-10m"), *TWO_LISTS)[0] for file in (uuid_file, data_file))
    row("The DAG, dense-10m with UUIDs", long, "with integers", short)


def further_day():
    """The pairs of dense-10m, dealt over a window and one day more."""
    days = [date(2024, 1, 1) + timedelta(n) for n in range(WINDOW + 1)]
    with tempfile.TemporaryDirectory(dir=WORK) as folder, warm_warehouse() as run:
        synthetic.write_days(pq.read_table(data_file("dense-10m")), days, Path(folder, "logs"))
        settings = {"sources": [{"path": "logs", "partition": {"column": "dt"}}], "window_days": WINDOW}
        (config := Path(folder, "covisit.yaml")).write_text(json.dumps(settings))
        first, further = (run("daily", "--config", config, "--date", day, *TWO_LISTS)[0] for day in days[-2:])
    row(f"One further day on a {WINDOW}-day window, dense-10m", further, "the first run", first)


def fill():
    """With the default fill and UUIDs, as both the log and the catalogue grow ten times."""
    for name in ("similar_items", "user_recommendations", "mostly_fill"):
        small, big = (contender(name, uuid_file(each), 20) for each in ("sparse-1m-20k", "sparse-10m"))
        row(f"{name}, 1M pairs and 20,000 items", small, "ten times both", big)
