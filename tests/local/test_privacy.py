"""What leaves the shop after a local run: the report, the store and the API's answers."""

import sqlite3
from base64 import b64decode
from contextlib import closing

import pytest

from covisit import config
from support.harness import covisit
from support.orders import PRODUCTS, customer_id, details_in, orders, write
from support.served import in_thread

SECRETS = {"cost": "7.654321", "margin": "0.123456", "supplier": "Wholesale Depot"}
REQUESTS = (
    ("/v1/lists/similar_items?key=SKU1", None),
    ("/v1/lists/similar_items?key=SKU1&exclude=SKU2", None),
    ("/v1/lists/similar_items?key=unknown", None),
    ("/v1/lists/best_sellers", None),
    (f"/v1/lists/buy_again?key={customer_id(1)}", None),
    ("/v1/recommend", {"items": ["SKU1"]}),
    ("/v1/recommend", {"items": ["SKU1"], "list": "bought_together"}),
    ("/v1/recommend", {"user": customer_id(1)}),
)


def answers(api):
    found = [api.post(path, json=body) if body else api.get(path) for path, body in REQUESTS]
    assert all(answer.json()["items"] for answer in found)
    return found


def attributes(api):
    return {tuple(entry["attributes"]) for answer in answers(api) for entry in answer.json()["items"]}


def stored_bytes(file):
    """The file, and the model that it holds in pieces."""
    with closing(sqlite3.connect(file)) as db:
        pieces = db.execute("SELECT value FROM _model_json WHERE key <> 'count' ORDER BY CAST(key AS INT)").fetchall()
    return file.read_bytes() + b"".join(b64decode(text[1:-1]) for (text,) in pieces)


def run(tmp_path, catalogue, *more):
    log = write(tmp_path / "orders.csv", orders())
    covisit("run", log, "--order", "order_id", "--catalogue", catalogue, "--local", "--out", tmp_path / "out", *more)
    return (tmp_path / "out" / "report.html").read_text()


@pytest.fixture
def feed(tmp_path):
    """It lacks SKU0, which has been ordered."""
    items = [{"sku": sku, "name": name, "price": 9, "colour": "teal"} | SECRETS for sku, name in PRODUCTS.items()]
    return write(tmp_path / "items.csv", items[1:])


def test_a_running_api_follows_what_each_release_may_show(home, tmp_path, feed):
    report = run(tmp_path, feed)
    assert "Teacup" in report and not any(secret in report for secret in (*SECRETS.values(), "teal"))
    with in_thread(config.load(home / "last.yaml")) as api:
        assert attributes(api) == {("name", "price")}
        assert api.post("/v1/recommend", json={"items": ["SKU1"], "where": {"colour": "teal"}}).json()["items"]

        assert "teal" in run(tmp_path, feed, "--set", "serving.attributes=[Colour]")
        assert attributes(api) == {("name", "price", "colour")}

        report = run(tmp_path, tmp_path / "orders.csv")
        assert attributes(api) == {("name",)}
        asking = api.post("/v1/recommend", json={"items": ["SKU1"], "where": {"street": "1 Synthetic Street"}})
        assert asking.status_code == 422
    assert details_in(report) == details_in(stored_bytes(home / "serving" / "covisit_scratch.sqlite")) == []
    assert "The items that the most users are offered" in report
    assert not any(customer_id(number) in report for number in range(30))
