"""How covisit bears more pairs, more items and more days."""

import json
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import synthetic
from harness import TWO_LISTS, WORK, contender, data_file, row, uuid_file, warm_warehouse

WINDOW = 30


def large():
    file = data_file("dense-100m")
    with warm_warehouse() as run:
        ours, _ = run("large", file, *TWO_LISTS)
    row("The DAG, dense-100m", ours, "Spark writing its distinct pairs", contender("distinct_pairs", file))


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


def catalogue():
    """All that the ranker takes from a synthetic catalogue: its terms, and each item's most alike."""
    from covisit.memory.feature_counts import ranker_catalogue
    from covisit.settings import Settings
    from covisit_spark.kernels.core.items import describe

    def seconds(size):
        rng = np.random.default_rng(0)
        columns = {
            "item_id": np.arange(size).astype(str),
            "eligible": np.ones(size, bool),
            "users": np.ones(size, np.int64),
            "attribute.name": [" ".join(f"w{word}" for word in words) for words in rng.zipf(1.2, (size, 7)) % 30_000],
            "attribute.brand": (rng.zipf(1.3, size) % (size // 20)).astype(str).astype(object) + "b",
            "attribute.category": rng.integers(200, size=size).astype(str).astype(object) + "c",
            "attribute.price": rng.lognormal(3, 1, size).round(2).astype(str),
        }
        table = pa.table(columns)
        method = Settings().method
        started = time.monotonic()
        ranker_catalogue(table, describe(table, method), method, Settings().prediction)
        return time.monotonic() - started

    seconds(1000)  # which loads the kernels
    for size in (10_000, 100_000):
        print(f"| The catalogue's signals, {size:,} items | {seconds(size):.2f} s | | | |", flush=True)
