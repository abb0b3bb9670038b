"""A recommender's life over several days, on a partitioned log."""

from itertools import pairwise

import pandas as pd
import pytest

import covisit
from covisit import CovisitError, config
from covisit.stores import open_store
from support.reference import assert_same
from support.synthetic import day, visits

METHOD = {"top_n": 4, "neighbours": 8, "same": ["city"], "svd": {"rank": 4}}
ITEMS = [f"{city}{number:02}" for city in "xy" for number in range(20)]


class Shop:
    def __init__(self, warehouse):
        self.warehouse, self.logs, self.runs = warehouse, {}, {}
        for number in range(1, 7):
            log = self.log(number, visits(number))
        source = log | {"name": "app", "user": "device", "item": "lower(sku)", "time": "seen"}
        self.values = METHOD | {
            "database": "daily",
            "sources": [source | {"partition": {"column": "dt", "format": "YYYYMMDD"}}],
            "catalogue": self.stock(sold=[]),
            "window_days": 4,
            "late_days": 1,
            "steps": {"sim": False},
        }

    @property
    def settings(self):
        return config.parse(self.values)

    def log(self, number, pairs):
        self.logs[number] = pairs
        start = int(pd.Timestamp(day(number)).timestamp())
        rows = [(user, item.upper(), start + n) for n, (user, item) in enumerate(pairs)]
        frame = pd.DataFrame(rows, columns=["device", "sku", "seen"])
        return self.warehouse.put("daily_log", frame, f"dt={day(number):%Y%m%d}")

    def stock(self, sold):
        self.catalogue = pd.DataFrame([{"item_id": i, "eligible": i not in sold, "city": i[0]} for i in ITEMS])
        return self.warehouse.put("daily_stock", self.catalogue.astype({"eligible": int}))

    def run(self, number, **conf):
        self.runs[number] = self.warehouse.run(self.settings, day=day(number).isoformat(), **conf)
        return self.runs[number]

    def from_scratch(self, number):
        pairs = [pair for n, pairs in self.logs.items() if number - 4 < n <= number for pair in pairs]
        model = covisit.fit(pd.DataFrame(pairs, columns=["user", "item"]), catalogue=self.catalogue, **METHOD)
        return model.similar_items()

    def similar(self, number=None):
        table = f"similar_items_history WHERE ds = '{day(number)}'" if number else "similar_items"
        columns = "item_id, rank, similar_id, score, source, co_count"
        return self.warehouse.rows(f"SELECT {columns} FROM daily.{table} ORDER BY 1, 2")

    def counted_cities(self, number):
        """The cities that have neighbours from events. Items without any still get popular ones."""
        return {row[0][0] for row in self.similar(number) if row[5]}

    def live(self):
        """The build that every reader sees."""
        views = (f"SELECT build_id FROM daily.{name}" for name in ("similar_items", "user_recommendations"))
        ((build_id,),) = self.warehouse.rows(" UNION ".join(views))
        assert open_store(self.settings).release().build_id == build_id
        return build_id


@pytest.fixture(scope="module")
def shop(warehouse):
    return Shop(warehouse)


def the_first_run_sees_its_window_and_nothing_later(shop):
    assert shop.run(4)["events"]["days_read"] == 4
    assert_same(shop.from_scratch(4), shop.similar())


def the_next_reads_only_new_and_recent_days_and_scores_the_last(shop):
    listed = set(shop.warehouse.rows("SELECT user_id, item_id FROM daily.user_recommendations"))
    similar = {(row[0], row[2]) for row in shop.similar()}
    seen = {pair for number in range(1, 5) for pair in shop.logs[number]}
    shop.log(4, [*visits(4), ("late", "x00"), ("late", "x10")])

    xcoms = shop.run(5)
    assert xcoms["events"]["days_read"] == 2
    assert_same(shop.from_scratch(5), shop.similar())

    new = {pair for pair in shop.logs[5] if pair not in seen and pair[0] in {user for user, _ in listed}}
    order = list(dict.fromkeys(reversed(shop.logs[5])))[::-1]  # each pair at its last time
    moves = [(a[1], b[1]) for a, b in pairwise(order) if a[0] == b[0]]
    assert shop.warehouse.rows(f"SELECT user_hit_rate, item_hit_rate FROM daily.builds WHERE ds = '{day(5)}'") == [
        (
            pytest.approx(len({user for user, _ in new & listed}) / len({user for user, _ in new})),
            pytest.approx(sum(move in similar for move in moves) / len(moves)),
        )
    ]


def an_older_day_is_kept_without_going_live(shop):
    live = shop.live()
    assert shop.run(2)["publish"]["status"] == "archived"
    assert shop.live() == live
    assert_same(shop.from_scratch(2), shop.similar(2))


def a_missing_partition_is_named(shop):
    with pytest.raises(CovisitError, match=r"No logs for 2024-03-07 yet in app \(.*daily_log, dt=20240307\)"):
        shop.run(7)


def a_day_run_again_after_a_city_lost_its_events(shop):
    live, other_day, shop.good = shop.live(), shop.similar(4), shop.runs[5]
    for number in range(2, 6):
        shop.log(number, visits(number, cities="x"))
    with pytest.raises(CovisitError, match=r"events changed by 50.1% since 2024-03-05.*max_events_change allows 40.0%"):
        shop.run(5, reload=True, **{"check.max_events_change": 0.4})
    assert shop.live() == live

    assert shop.run(5, **{"check.max_events_change": 0.4, "check.enforce": False})["check"]["faults"]
    assert_same(shop.from_scratch(5), shop.similar())
    assert shop.counted_cities(5) == {"x"}
    assert shop.similar(4) == other_day


def a_rollback_holds_against_retries(shop):
    bad, good = shop.runs[5], shop.good["plan"]["build_id"]
    rollback = shop.warehouse.run(shop.settings, mode="rollback")
    assert shop.live() == good
    shop.warehouse.rerun(shop.settings, bad, "publish", "serve")
    shop.warehouse.rerun(shop.settings, rollback, "publish", "serve")
    assert shop.live() == good
    assert shop.counted_cities(5) == {"x", "y"}


def a_refresh_drops_sold_items_without_counting(shop):
    shop.logs |= {number: visits(number) for number in range(2, 6)} | {
        4: [*visits(4), ("late", "x00"), ("late", "x10")]
    }
    assert "x05" in {row[2] for row in shop.similar()}
    shop.stock(sold=["x05"])
    xcoms = shop.warehouse.run(shop.settings, mode="refresh")

    assert not {"events", "basic", "co_count", "svd"} & set(xcoms)
    assert shop.live() == xcoms["plan"]["build_id"]
    assert_same(shop.from_scratch(5), shop.similar())
    assert shop.warehouse.rows("SELECT COUNT(*) FROM daily.user_recommendations WHERE item_id = 'x05'") == [(0,)]
    shop.warehouse.rerun(shop.settings, shop.good, "publish", "serve")
    assert shop.live() == xcoms["plan"]["build_id"]


def a_changed_source_reloads_and_retention_spares_the_last_two(shop):
    refresh = shop.live()
    shop.values["sources"][0]["where"] = "device <> 'x-user1'"
    shop.values["retention"] = {"days": 0}
    for number in range(3, 7):
        shop.log(number, visits(number))
    xcoms = shop.warehouse.run(shop.settings, day="latest")

    assert (xcoms["plan"]["ds"], xcoms["events"]["days_read"]) == ("2024-03-06", 4)
    shop.logs = {number: [pair for pair in pairs if pair[0] != "x-user1"] for number, pairs in shop.logs.items()}
    assert_same(shop.from_scratch(6), shop.similar())
    kept = {build_id for (build_id,) in shop.warehouse.rows("SELECT DISTINCT build_id FROM daily.top_n_by_build")}
    assert kept == {shop.live(), refresh, shop.good["plan"]["build_id"]}  # the refresh needs the build that counted
    assert shop.warehouse.rows("SELECT DISTINCT ds FROM daily.similar_items_history ORDER BY 1") == [
        ("2024-03-05",),
        ("2024-03-06",),
    ]


@pytest.mark.both_warehouses(slow_on_hive=True)
def test_a_week_in_a_shop(shop):
    """One test, since each step goes on from the one before."""
    the_first_run_sees_its_window_and_nothing_later(shop)
    the_next_reads_only_new_and_recent_days_and_scores_the_last(shop)
    an_older_day_is_kept_without_going_live(shop)
    a_missing_partition_is_named(shop)
    a_day_run_again_after_a_city_lost_its_events(shop)
    a_rollback_holds_against_retries(shop)
    a_refresh_drops_sold_items_without_counting(shop)
    a_changed_source_reloads_and_retention_spares_the_last_two(shop)
