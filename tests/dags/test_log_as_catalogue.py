"""A log as its own catalogue, where Hive or Spark reads it."""

import pandas as pd
import pytest

from covisit import config
from covisit.settings.home import home
from erasure.search import holding
from support.orders import DETAILS, PRODUCTS, orders

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", ["table", "path"])
def test_it_gives_only_the_name_and_the_columns_of_rules(warehouse, tmp_path, kind):
    pd.DataFrame(orders()).assign(name=lambda rows: rows.billing_name).to_parquet(file := tmp_path / "orders.parquet")
    warehouse.sql(f"CREATE TABLE default.orders_by_{kind} USING parquet LOCATION 'file://{file}'")
    place = {"table": "default.orders_by_table"} if kind == "table" else {"path": f"file://{file}"}
    values = {
        "database": f"own_{kind}",
        "sources": [place | {"user": "customer_id", "item": "sku"}],
        "catalogue": place | {"item": "sku"},
        "differ": ["shelf"],
        "steps": {"sim": False},
    }
    warehouse.run(config.parse(values), day="2024-03-03")
    items = warehouse.sql(f"SELECT * FROM own_{kind}.items")
    assert list(items[0]) == ["item_id", "eligible", "name", "shelf"]
    assert {item["item_id"]: item["name"] for item in items} == PRODUCTS
    for folder in (home() / "warehouse" / "tables" / f"own_{kind}.db", home() / "serving"):
        assert not any(holding(folder, detail) for detail in DETAILS)
