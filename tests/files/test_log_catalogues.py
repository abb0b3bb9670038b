"""A log that is given as the catalogue gives the items their names, and nothing of the customers'."""

import pandas as pd
import pytest

import covisit
from covisit import config
from covisit.files import read_catalogue
from covisit.files.earlier_logs import without_customer_details
from covisit.files.shown import shown_attributes
from support.orders import PRODUCTS, orders, write

ROWS = orders()


def renamed(rows, **names):
    """A name of None drops the column."""
    return [{names.get(k, k): v for k, v in row.items() if names.get(k, k)} for row in rows]


def read(log, catalogue, **values):
    settings = config.parse({"sources": [{"path": str(log)}], "catalogue": {"path": str(catalogue)}} | values)
    return read_catalogue(settings).to_pydict()


def names(table):
    return dict(zip(table["item_id"], table["name"], strict=True))


@pytest.mark.parametrize("where", ["itself", "in its folder", "linked", "a copy"])
def test_a_log_is_known_wherever_it_lies(tmp_path, where):
    # With these names, only its place or its rows can tell.
    rows = (
        renamed(ROWS, order_id=None)
        if where == "a copy"
        else renamed(ROWS, order_id=None, customer_id="who", email="e")
    )
    log = write(tmp_path / "logs" / "march.csv", rows)
    (tmp_path / "link.csv").symlink_to(log)
    source, catalogue = {
        "itself": (log, log),
        "in its folder": (log.parent, log),
        "linked": (log, tmp_path / "link.csv"),
        "a copy": (log, write(tmp_path / "last year.csv", rows)),
    }[where]
    table = read(source, catalogue)
    assert list(table) == ["item_id", "eligible", "name"] and names(table) == PRODUCTS


def test_a_log_also_gives_the_columns_that_a_setting_names_but_never_its_customers(tmp_path):
    log = write(tmp_path / "log.csv", ROWS)
    table = read(log, log, same=["Shelf"], differ=["customer_id"], serving={"attributes": ["quantity"]})
    assert list(table)[2:] == ["name", "quantity", "shelf"]


@pytest.mark.parametrize("column", ["name", "title", "display_name", "label"])
@pytest.mark.parametrize("product", ["product_name", "description", None])
def test_no_product_gets_a_customers_name(tmp_path, column, product):
    log = write(tmp_path / "log.csv", renamed(ROWS, billing_name=column, description=product))
    table = read(log, log)
    assert names(table) == PRODUCTS if product else "name" not in table


def test_a_bare_name_is_the_products_if_it_goes_with_the_product(tmp_path):
    for rows in (ROWS, ROWS[:3]):  # one order too, where each item has one row
        log = write(tmp_path / "log.csv", renamed(rows, description="name"))
        assert names(read(log, log)).items() <= PRODUCTS.items()


def test_a_customer_who_buys_one_item_again_and_again_does_not_name_it(tmp_path):
    log = write(tmp_path / "log.csv", renamed([ROWS[0]] * 5, billing_name="name", description=None))
    assert list(read(log, log)) == ["item_id", "eligible"]


def test_listings_that_name_their_sellers_are_no_log(tmp_path):
    listings = [{"item_id": sku, "user_id": f"seller{n % 3}", "city": "York"} for n, sku in enumerate(PRODUCTS)]
    table = read(write(tmp_path / "log.csv", ROWS), write(tmp_path / "listings.csv", listings * 2))
    assert list(table)[2:] == ["user_id", "city"]


def test_a_frame_is_treated_as_a_file_is():
    frame = pd.DataFrame(renamed(ROWS, order_id=None, customer_id="who", email=None))
    for catalogue in (frame, frame.copy()):
        model = covisit.fit(frame, user="who", catalogue=catalogue)
        assert model.log.catalogue.column_names == ["item_id", "eligible", "attribute.name"]


def test_only_what_a_shop_shows_is_shown():
    usual = ["name", "image_url", "link", "price", "brand", "category"]
    columns = [*usual, "cost", "cost_price", "margin", "supplier", "vendor", "stock", "colour"]
    assert shown_attributes(columns, ()) == usual
    listed = config.parse({"serving": {"attributes": ["Colour"]}}).serving.attributes
    assert shown_attributes(columns, listed) == [*usual, "colour"]


@pytest.mark.parametrize(
    ("stored", "safe"),
    [
        ({"name": "Tea", "street": "1 Road", "shelf": "a"}, {"name": "Tea", "shelf": "a"}),
        ({"name": "A Customer", "product_name": "Tea"}, {"name": "Tea"}),
        ({"name": "A Customer", "description": "Tea"}, {}),
    ],
)
def test_what_stays_of_the_attributes_that_an_earlier_release_stored(stored, safe):
    values = {"sources": [{"path": "/logs"}], "same": ["shelf"]}
    assert without_customer_details(stored, config.parse(values | {"catalogue": {"path": "/logs/a.csv"}})) == safe
    assert without_customer_details(stored, config.parse(values | {"catalogue": {"path": "/items.csv"}})) == stored
