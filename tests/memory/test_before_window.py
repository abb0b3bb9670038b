"""An item that has gone quiet is idle and not new, even once its events have left the window."""

import json

import pandas as pd
import pytest

from covisit import fit
from support.harness import covisit

#: `old` sold only before the window, `back` before it and in it, `fresh` only in it, and `never` not at all.
EVENTS = pd.DataFrame(
    [(f"u{n}", item, "2024-03-10") for n in range(4) for item in ("a", "b")]
    + [("u0", "fresh", "2024-03-10"), ("u1", "back", "2024-03-10")]
    + [("v", item, "2024-01-01") for item in ("a", "b", "old", "back")],
    columns=["user", "item", "time"],
)
ITEMS = pd.DataFrame({"item_id": ["a", "b", "old", "back", "fresh", "never"]})
NEW = {"window_days": 7, "fill": [], "min_co_count": 2, "new_items": {"slots": 4, "days": 14}}
IDLE = {"window_days": 7, "fill": ["popular"], "max_idle_days": 30}
CASES = [(NEW, {"b", "fresh", "never"}), (IDLE, {"b", "back", "fresh", "never"})]


def offered(lists):
    return set(lists[lists.item_id == "a"].similar_id)


def write_config(folder, settings, is_partitioned):
    for day, events in EVENTS.groupby("time"):
        (place := folder / "logs" / f"dt={day.replace('-', '')}").mkdir(parents=True)
        events.to_csv(place / "part.csv", index=False)
    ITEMS.to_csv(folder / "items.csv", index=False)
    source = {"path": "logs"} | ({"partition": {"column": "dt"}} if is_partitioned else {})
    (folder / "covisit.yaml").write_text(
        json.dumps(settings | {"sources": [source], "catalogue": {"path": "items.csv"}})
    )
    return folder / "covisit.yaml"


@pytest.mark.parametrize(("settings", "expected"), CASES)
def test_in_fit(settings, expected):
    assert offered(fit(EVENTS, catalogue=ITEMS, **settings).similar_items()) == expected


@pytest.mark.parametrize("is_partitioned", [False, True])
def test_in_a_local_run(tmp_path, is_partitioned):
    settings, expected = CASES[is_partitioned]
    file = write_config(tmp_path, settings, is_partitioned)
    covisit("run", "--config", file, "--local", "--out", tmp_path / "out", home=tmp_path / "home")
    assert offered(pd.read_csv(tmp_path / "out" / "similar_items.csv")) == expected
