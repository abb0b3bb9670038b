"""A small shop in which each item meets a different rule, built once for the tests of the page and of explain."""

import csv
import json
import os
from pathlib import Path
from types import SimpleNamespace

from covisit import config
from support.harness import covisit
from support.reference import Reference

#: Ids and a name that would act if they were taken for SQL, a URL, markup, a template or a terminal's codes.
ODD_ID = "o'neil/../\\${x};&id=a#"
ODD_NAME = """<script>document.title='ran'</script><img src=x> "{{ 7*7 }}" \x1b[31m楼盘"""
NUL_ID = "third\x00\x1b[2J"
ODD_USER = "<b>u'0</b>"
FANS = [ODD_USER, *(f"u{n}" for n in range(1, 12))]

#: How many of the 12 users of `a` each item has, its users besides them, and what sets it apart in the catalogue.
ITEMS = {
    "a": (12, 0, {"name": "Harbour View"}),
    "sold": (11, 0, {"eligible": "false"}),
    "banned": (11, 0, {}),
    "ghost": (11, 0, None),
    "away": (11, 0, {"city": "York"}),
    "nowhere": (11, 0, {"city": ""}),
    "dear": (11, 0, {"price": 131}),
    "twice": (11, 0, {"city": "York", "price": 69}),
    "first": (10, 0, {"name": "Harbour Court", "building": "mill", "price": 130}),
    "twin": (9, 0, {"building": "mill"}),
    ODD_ID: (8, 0, {"name": ODD_NAME}),
    NUL_ID: (6, 0, {}),
    "tied": (6, 0, {}),
    "pruned": (2, 15, {}),
    "rare": (1, 0, {}),
    "stranger": (0, 5, {}),
    "cold": (0, 0, {}),
}
PAIRS = [
    (user, item)
    for item, (fans, others, _) in ITEMS.items()
    for user in [*FANS[:fans], *(f"v{n}" for n in range(others))]
] + [("crawler", f"page{n}") for n in range(30)]
#: The second day's events, which move `first` from second place in the list of `a` to the top.
LATE = [("u7", "first"), ("u8", "first"), ("u9", "first"), ("u9", "a")]
CATALOGUE = [
    {"item_id": item, "eligible": "true", "name": "", "city": "Leeds", "price": 100, "building": f"b{n}"} | apart
    for n, (item, (_, _, apart)) in enumerate(ITEMS.items())
    if apart is not None
]
RULES = {
    "top_n": 3,
    "neighbours": 3,
    "min_co_count": 2,
    "max_user_items": 25,
    "fill": ["popular"],
    "same": ["city"],
    "block": ["banned"],
    "band": {"column": "price", "within": 0.3},
    "cap": {"column": "building", "at_most": 1},
}
_BUILT = {}


def reference(measure="jaccard", **settings):
    catalogue = [{k: v or None for k, v in row.items()} | {"eligible": row["eligible"] == "true"} for row in CATALOGUE]
    return Reference(PAIRS, catalogue, RULES | {"measure": measure, "neighbours": "all"} | settings)


def build(warehouse):
    """Once for each warehouse."""
    if warehouse.flags not in _BUILT:
        _BUILT[warehouse.flags] = _build(warehouse)
    return _BUILT[warehouse.flags]


def _build(warehouse):
    """Day 1 merges the SVD with Jaccard. Day 2 is live, since a refresh of it without the block list was undone."""
    folder = Path(os.environ["COVISIT_HOME"], "explained_shop")  # `covisit demo shop` has "shop"
    folder.mkdir(parents=True)  # fails at once for the tests that follow a failed build
    events = [(*pair, "2024-03-01 10:00") for pair in PAIRS if pair not in LATE[:3]]
    events += [(*pair, "2024-03-02 10:00") for pair in LATE]
    _write(folder / "events.csv", [("user", "item", "time"), *events])
    _write(folder / "items.csv", [CATALOGUE[0].keys(), *(row.values() for row in CATALOGUE)])
    values = RULES | {
        "database": "explained_shop",
        "sources": [{"path": str(folder / "events.csv")}],
        "catalogue": {"path": str(folder / "items.csv")},
        "serving": {"store": "none"},
        "check": {"enforce": False},
    }
    file = folder / "shop.yaml"
    file.write_text(json.dumps(values))
    merging = config.load(file, ["svd.mode=merge", "neighbours=all", "svd.rank=2", "steps.sim=false"])
    merged = warehouse.run(merging, day="2024-03-01")["plan"]["build_id"]
    covisit("run", "--config", file, "--date", "2024-03-02", "--out", folder / "out", "--steps", *warehouse.flags)
    refreshed = warehouse.run(config.load(file, ["block=[]"]), mode="refresh")["plan"]["build_id"]
    warehouse.run(config.load(file), mode="rollback")
    return SimpleNamespace(config=file, values=values, out=folder / "out", merged=merged, refreshed=refreshed)


def _write(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
