"""covisit beside its peers: the same data, cores and list sizes, in one run. docs/performance.md explains the rows."""

import argparse
import os
import platform
import sys
from itertools import product
from pathlib import Path

import live
import load
import psutil
import pyarrow.compute as pc
import pyarrow.parquet as pq
import scale
import synthetic
from harness import (
    COVISIT,
    HERE,
    NO_RANKER,
    REAL,
    TWO_LISTS,
    WORK,
    contender,
    data_file,
    new_home,
    peers_python,
    row,
    uuid_file,
    warm_warehouse,
)
from measure import Measured, measure

PARTS = ["fit", "local", "fill", "catalogue", "demo", "dag", "ids", "day", "lists", "next", "ranker", "api", "live"]
SETS = ["sparse-1m", "sparse-10m", "dense-1m", "dense-10m"]
#: These take up to an hour each, and run only when they are named.
LONG = {"large": scale.large, "wide": scale.wide}
BARE_START = """
from covisit import config
from covisit.embedded import session
def airflow():
    from airflow.utils.db import initdb
    initdb()
with session.connected(config.load(), meanwhile=airflow):
    pass
"""


def further_lists(data):
    file, orders = data_file("shop-10m", data), WORK / "orders.parquet"
    with warm_warehouse() as run:
        two, _ = run("two", file, "--session", "none", *TWO_LISTS)
        six, seconds = run("six", file, "--order", "visit", *NO_RANKER)
    row("The DAG with four more lists, shop-10m", six, "with two lists", two)
    pq.write_table(pq.read_table(file, columns=["visit", "item"]).rename_columns(["user", "item"]), orders)
    ours = Measured(seconds["lists.bought_together"], 0)
    for name, peer in (("SQL self-join", "self_join"), ("FP-Growth", "fp_growth")):
        row("`bought_together`, shop-10m", ours, name, contender(peer, orders, limit=25 * ours.seconds))


def ranker(data):
    file = data_file("shop-10m", data)
    with warm_warehouse() as run:
        plain, _ = run("plain", file, *NO_RANKER)
        ranked, _ = run("ranked", file, "--set", "predict=next_item")
    row("The DAG with the ranker, shop-10m", ranked, "without", plain)


def served(rows_of, file):
    with new_home() as (home, env):
        for cells in rows_of(home, env, file):
            print(f"| {' | '.join(cells)} |", flush=True)


def dags(sets, data, replayed):
    with warm_warehouse() as run:
        results = {name: run(name.replace("-", "_"), data_file(name, data), *TWO_LISTS) for name in sets}
    for name, (ours, seconds) in results.items():
        file = data_file(name, data)
        beside = ("RePlay", contender("replay", file, limit=10 * ours.seconds)) if name in replayed else ()
        row(f"The DAG, {name}", ours, *beside)
        if name == "gowalla":
            ours = Measured(seconds["co_count"] + seconds["jaccard"], 0)
            row("co_count and jaccard, gowalla", ours, "SQL self-join", contender("self_join", file))
    for kind in ("sparse", "dense"):
        if {f"{kind}-1m", f"{kind}-10m"} <= set(results):
            small, large = (results[f"{kind}-{size}"][0].seconds for size in ("1m", "10m"))
            work = squares(data_file(f"{kind}-10m", data)) / squares(data_file(f"{kind}-1m", data))
            print(f"| Growth from 1M to 10M, {kind} | {large / small:.1f}× | the sum of L(u)² | {work:.1f}× | |")


def squares(file):
    counts = pq.read_table(file)["user"].value_counts().field("counts")
    return pc.sum(pc.multiply(counts, counts)).as_py()


def fits(sets, data):
    for name, ids, length in product(sets, ("integers", "UUIDs"), (20, 100)):
        file = (uuid_file if ids == "UUIDs" else data_file)(name, data)
        peers = {peer: contender(peer, file, length) for peer in ("similaripy", "implicit", "sparse_dot_topn")}
        print(f"{name}: {peers}", file=sys.stderr)
        fastest = min(peers, key=lambda peer: peers[peer].seconds)
        row(f"`fit`, {name}, {ids}, top {length}", contender("covisit", file, length), fastest, peers[fastest])


def local(sets, data):
    """Whole processes, the quickest of three, from a CSV with text ids to both lists as CSV."""
    for name in (name for name in sets if name == "gowalla" or name.endswith("-1m")):
        with new_home() as (home, env):
            log, file = pq.read_table(data_file(name, data), columns=["user", "item"]).to_pandas(), home / "log.csv"
            log.astype(str).radd(["user-", "item-"]).to_csv(file, index=False)
            ours = [*COVISIT, "run", file, "--local", *TWO_LISTS, "--out", home / "out"]
            commands = {
                "script": [peers_python(), HERE / "script.py", file, home],
                "files": [*ours, "--set", "serving.store=none"],
                "files and the store": ours,
                "no settings": [*COVISIT, "run", file, "--local", "--set", "database=ranked", "--out", home / "out"],
            }
            best = quickest_of_three(commands, env)
        for what in list(commands)[1:]:
            row(f"`run --local`, {name}, {what}", best[what], "pandas and implicit", best["script"])


def next_item():
    with new_home() as (home, env):
        pq.write_table(pq.read_table(data_file("shop-1m"))[:300_000], file := home / "log.parquet")
        run = [*COVISIT, "run", file, "--local", "--out", home / "out"]
        commands = {"plain": [*run, *NO_RANKER], "ranked": [*run, "--set", "predict=next_item"]}
        best = quickest_of_three(commands, env)
    row("`run --local` with `predict: next_item`, 300,000 events", best["ranked"], "with no ranker", best["plain"])


def quickest_of_three(commands, env):
    """The commands take turns, so that a slow minute of the machine does not fall on one alone."""
    rounds = [{what: measure(command, env) for what, command in commands.items()} for _ in range(3)]
    return {what: min(times[what] for times in rounds) for what in commands}


def demo():
    with new_home() as (_, env):
        bare = measure([sys.executable, "-c", BARE_START], env)
    with new_home() as (_, env):
        row("`make demo`", measure([*COVISIT, "demo"], env), "starting the JVM and Airflow", bare)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help=f"a folder that holds {' and '.join(REAL.values())}")
    parser.add_argument("--only", nargs="+", choices=[*PARTS, *LONG], default=PARTS)
    parser.add_argument("--sets", nargs="+", choices=[*REAL, *synthetic.SETS], help="for fit, local and dag")
    parser.add_argument("--replay", nargs="*", default=["gowalla"], help="the sets that RePlay runs on")
    arguments = parser.parse_args()
    sets = arguments.sets or [*(REAL if arguments.data else ()), *SETS]
    if set(sets) & set(REAL) and not arguments.data:
        parser.error("the real sets need --data")
    WORK.mkdir(exist_ok=True)
    before = psutil.cpu_times()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| What | covisit | Beside | Its time | Its time ÷ covisit's |\n|---|---|---|---|---|", flush=True)
    if "fit" in arguments.only:
        fits(sets, arguments.data)
    if "local" in arguments.only:
        local(sets, arguments.data)
    if "fill" in arguments.only:
        scale.fill()
    if "catalogue" in arguments.only:
        scale.catalogue()
    if "demo" in arguments.only:
        demo()
    if "dag" in arguments.only:
        dags(sets, arguments.data, arguments.replay)
    if "ids" in arguments.only:
        scale.long_ids()
    if "day" in arguments.only:
        scale.further_day()
    if "lists" in arguments.only:
        further_lists(arguments.data)
    if "next" in arguments.only:
        next_item()
    if "ranker" in arguments.only:
        ranker(arguments.data)
    if "api" in arguments.only:
        served(load.under_load, data_file("shop-1m"))
    if "live" in arguments.only:
        served(live.under_load, data_file("sparse-1m"))
    for name in (name for name in LONG if name in arguments.only):
        LONG[name]()
    spent = {name: seconds - getattr(before, name) for name, seconds in psutil.cpu_times()._asdict().items()}
    print(f"\nOther virtual machines took {spent.get('steal', 0) / sum(spent.values()):.1%} of the processors' time.")


if __name__ == "__main__":
    main()
