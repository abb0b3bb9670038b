"""The synthetic shop has what its demo is meant to show. Its own settings are run here by `fit`."""

from datetime import date, timedelta

import pyarrow as pa
import pytest

import covisit
from covisit import config
from covisit.demo import products, shop
from covisit.embedded import demo_logs
from covisit.settings.lists import PRESETS

SETTINGS, DAY = demo_logs.settings("shop"), date(2024, 3, 9)
GOODS = products.table().to_pandas().set_index("sku")


@pytest.fixture(scope="module")
def log():
    return pa.concat_tables(shop.log(DAY - timedelta(back)) for back in range(SETTINGS.window_days)).to_pandas()


@pytest.fixture(scope="module")
def model(log):
    source, values = SETTINGS.sources[0], config.dump(SETTINGS)
    columns = {key: getattr(source, key) for key in ("user", "item", "time", *source.details)}
    method = {key: values[key] for key in ("lists", "event_weights", "fill", "attributes")}
    return covisit.fit(log, catalogue=GOODS.rename_axis("item_id").reset_index(), **columns, **method)


def test_it_has_guests_returns_and_goods_that_are_new_or_sold_out(log):
    assert set(log["action"]) == {"view", "cart", "buy", "return"}
    orders = log[log["action"] == "buy"]
    assert 0.05 < orders["customer_id"].isna().mean() < 0.3
    returned = log[log["quantity"] < 0].merge(orders, on=["order_id", "sku"])
    assert len(returned) > 50 and (returned["event_time_x"] > returned["event_time_y"]).all()
    assert set(log["sku"]) < set(GOODS.index) and GOODS["name"].is_unique
    assert not GOODS.loc[log["sku"], "eligible"].all()


def test_every_list_has_something_for_whoever_the_demo_shows(model):
    assert {each.name for each in SETTINGS.definitions} > {*PRESETS, "viewed_then_bought"}
    for each in SETTINGS.definitions:
        assert (model.list(each.name)[each.shape.key] == shop.SHOWN[each.shape.key]).sum() >= 3, each.name


def test_the_lists_find_what_was_put_in(model):
    first = model.list("bought_together").query("rank == 1")
    one, other = (GOODS.loc[first[column]].reset_index() for column in ("item_id", "similar_id"))
    assert len(first) > 100 and (one["category"] == other["category"]).all()
    rising = model.list("trending").query("group_id == 'all' and rank == 1")["item_id"].item()
    assert rising == products.AISLES[DAY.toordinal() // 7 % len(products.AISLES)][1][4].sku


def test_generating_again_gives_the_same_rows():
    before = shop.log(DAY)
    shop._visits.cache_clear()
    assert shop.log(DAY).equals(before) and not shop.log(DAY, seed=1).equals(before)
