"""What the DAG must know of an item beyond its counts: its events before the window, and its family."""

import shutil

import pandas as pd
import pytest

from covisit import config
from memory.test_before_window import CASES, IDLE, NEW, write_config

pytestmark = pytest.mark.both_warehouses(slow_on_hive=True)
QUICK = {"steps": {"sim": False}, "lists": {"best_sellers": False, "trending": False}, "check": {"enforce": False}}


def offered(warehouse, database):
    return {row[0] for row in warehouse.rows(f"SELECT similar_id FROM {database}.similar_items WHERE item_id = 'a'")}


def test_a_refresh_can_be_the_first_to_ask_for_events_before_the_window(warehouse, tmp_path):
    file = write_config(tmp_path, QUICK | IDLE | {"database": "quiet_items"}, is_partitioned=False)
    warehouse.run(config.load(file, ["max_idle_days=null"]), day="2024-03-10")
    assert "old" in offered(warehouse, "quiet_items")
    warehouse.run(config.load(file), mode="refresh")
    assert offered(warehouse, "quiet_items") == CASES[1][1]


def test_a_partitioned_sources_old_days_are_read_once(warehouse, tmp_path):
    settings = config.load(write_config(tmp_path, QUICK | NEW | {"database": "quiet_days"}, is_partitioned=True))
    for _ in range(2):
        warehouse.run(settings, day="2024-03-10")
        assert offered(warehouse, "quiet_days") == CASES[0][1]
        shutil.rmtree(tmp_path / "logs" / "dt=20240101", ignore_errors=True)


def test_the_daily_hit_rate_counts_any_variant(warehouse, tmp_path):
    """TEE-M is listed for those who have CAP. The next day they take TEE-S, and TEE-L, which is new."""
    first = [(f"u{n}", item) for n in range(4) for item in ("CAP", "TEE-M")] + [("u0", "TEE-S"), ("u0", "MUG")]
    first += [(user, "CAP") for user in "vwx"]
    second = [("v", "TEE-S"), ("w", "TEE-L"), ("x", "POT")]
    rows = [(*pair, f"2024-03-0{day} 10:00") for day, pairs in ((1, first), (2, second)) for pair in pairs]
    pd.DataFrame(rows, columns=["user", "item", "time"]).to_csv(tmp_path / "log.csv", index=False)
    items = pd.DataFrame({"item_id": ["CAP", "MUG", "TEE-M", "TEE-S", "TEE-L", "POT"]})
    items["style"] = items.item_id.str[:3]
    inputs = {"sources": [{"path": str(tmp_path / "log.csv")}], "catalogue": {"path": str(tmp_path / "items.csv")}}
    settings = config.parse(QUICK | inputs | {"database": "variant_hits", "variant_of": "style", "top_n": 1})
    for day, catalogue in ((1, items[:4]), (2, items)):
        catalogue.to_csv(tmp_path / "items.csv", index=False)
        scored = warehouse.run(settings, day=f"2024-03-0{day}")["hit_rate"]
    assert (scored["user_cases"], scored["user_hit_rate"]) == (3, pytest.approx(2 / 3))
