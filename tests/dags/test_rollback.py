"""A rollback brings back the earlier lists, but nothing that has sold out or been blocked since."""

import pandas as pd
import pytest

import covisit
from covisit import CovisitError, config
from covisit.stores import open_store
from support.orders import write
from support.reference import assert_same
from support.synthetic import day, visits

pytestmark = pytest.mark.both_warehouses(slow_on_hive=True)
METHOD = {"top_n": 4, "neighbours": "all", "fill": ["popular"], "steps": {"sim": False}}
ITEMS = [f"x{number:02}" for number in range(20)]


class Shop:
    def __init__(self, warehouse, folder, database="rolled"):
        self.warehouse, self.folder, self.database = warehouse, folder, database
        self.log = [
            {"user": user, "item": item, "time": f"{day(number)} 10:00"}
            for number in (1, 2, 3)
            for user, item in visits(number, cities="x")
        ]
        self.values = METHOD | {
            "database": database,
            "sources": [{"path": str(write(folder / "log.csv", self.log))}],
            "catalogue": {"path": str(folder / "items.csv")},
            "lists": {"trending": False},
            "check": {"max_events_change": 9},
        }

    def stock(self, sold=(), listed=ITEMS):
        write(self.folder / "items.csv", [{"item_id": item, "eligible": item not in sold} for item in listed])

    def settings(self, **more):
        return config.parse(self.values | more)

    def run(self, settings=None, **conf):
        return self.warehouse.run(settings or self.settings(), **conf)

    def assert_live(self, number, without):
        """Every reader has the full lists of that day, as if those items had never been on sale."""
        log = pd.DataFrame(row for row in self.log if row["time"] < str(day(number + 1)))
        model = covisit.fit(log, block=without, **METHOD)
        columns = "item_id, rank, similar_id, score, source, co_count"
        similar = self.warehouse.rows(f"SELECT {columns} FROM {self.database}.similar_items ORDER BY 1, 2")
        assert_same(model.similar_items(), similar)
        store = open_store(self.settings())
        assert store.release().ds == str(day(number))
        assert not {entry["item_id"] for entry in store.get("best_sellers", ["all"])["all"]} & set(without)
        offered = self.warehouse.rows(f"SELECT item_id FROM {self.database}.user_recommendations")
        assert not {item for (item,) in offered} & set(without)


def test_what_has_been_withdrawn_stays_out_through_every_rollback(warehouse, tmp_path):
    shop = Shop(warehouse, tmp_path)
    shop.stock()
    first = shop.run(day=str(day(1)))
    second = shop.run(day=str(day(2)))
    shop.stock(sold=["x05"], listed=[item for item in ITEMS if item != "x06"])
    shop.run(shop.settings(block=["x07"]), day=str(day(3)))

    (tmp_path / "items.csv").write_text("broken")
    rollback = shop.run(shop.settings(block=["x08"]), mode="rollback")
    assert rollback["publish"]["status"] == "rolled_back" and "co_count" not in rollback
    withdrawn = ["x05", "x06", "x07", "x08"]
    shop.assert_live(2, withdrawn)
    for run in (rollback, second):
        shop.warehouse.rerun(shop.settings(), run, "publish", "serve")
    shop.assert_live(2, withdrawn)

    shop.run(mode="rollback")
    shop.assert_live(1, withdrawn)
    with pytest.raises(CovisitError, match="keeps no earlier published build"):
        shop.run(mode="rollback")
    assert warehouse.rows("SELECT DISTINCT ds FROM rolled.similar_items_history") == [(first["plan"]["ds"],)]

    # A catalogue that is cut off is stopped. Forced through, it is what a rollback undoes.
    shop.stock(listed=ITEMS[:3])
    with pytest.raises(CovisitError, match=r"the catalogue lost 85.0% of its items"):
        shop.run(mode="refresh")
    shop.run(mode="refresh", **{"check.enforce": False})
    assert "top_n" not in shop.run(mode="rollback")
    shop.assert_live(1, withdrawn)

    write(tmp_path / "log.csv", [row | {"time": f"{day(0)} 10:00"} for row in shop.log])
    with pytest.raises(CovisitError, match="The events end on 2024-02-29, but the lists of 2024-03-01 are live"):
        shop.run(day="latest")


def test_a_store_that_missed_a_rollback_follows_the_next_run_though_its_build_has_expired(warehouse, tmp_path):
    shop = Shop(warehouse, tmp_path, database="missed")
    shop.values["retention"] = {"days": 0}
    without_store = shop.settings(serving={"store": "none"})
    shop.stock()
    shop.run(day=str(day(1)))
    shop.run(day=str(day(3)))
    shop.run(without_store, mode="rollback")
    shop.run(without_store, mode="refresh")  # which expires the third day's build
    assert open_store(shop.settings()).release().ds == str(day(3))

    shop.run(day=str(day(2)))

    shop.assert_live(2, without=[])
