"""`fit` reads a frame as the reader does a file, says how, and leaves the process as it was."""

import logging
from functools import partial
from threading import Barrier, Event, Thread

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from threadpoolctl import threadpool_info

from covisit import CovisitError, fit
from covisit.blas import one_blas_thread

USERS, ITEMS = [1, 1, 2, 2, 3], [10, 20, 10, 30, 20]
DAYS = ["2024-01-01", "2024-01-01", "2024-01-30", "2024-01-31", "2024-01-31"]
PLAIN = pd.DataFrame({"user": USERS, "item": ITEMS})


def frame(**columns):
    return pd.DataFrame(columns)


def pairs(model):
    lists = model.similar_items().query("co_count > 0")
    return sorted(zip(lists["item_id"], lists["similar_id"], strict=True))


class Foreign:
    """A frame of another library, such as polars, which hands its columns over as Arrow views."""

    columns = ("user", "item")

    def __arrow_c_stream__(self, requested_schema=None):
        views = {name: pa.array(PLAIN[name].astype(str), pa.string_view()) for name in self.columns}
        return pa.table(views).__arrow_c_stream__(requested_schema)


SAME = {
    "invoices": frame(invoice=range(5), quantity=1, StockCode=ITEMS, CustomerID=np.array(USERS, float)),
    "the item first": frame(itemID=ITEMS, userID=USERS),
    "a time first": frame(wann=pd.to_datetime(DAYS), wer=USERS, was=ITEMS),
    "unnamed": pd.DataFrame(zip(USERS, ITEMS, strict=True)),
    "unknown names": frame(wer=USERS, was=ITEMS),
    "unknown names and a rating": frame(wer=USERS, rating=5, was=ITEMS),
    "one known name, second": frame(was=ITEMS, user=USERS),
    "the user in the index": PLAIN.assign(rating=5).set_index("user"),
    "both in the index": PLAIN.assign(n=1).set_index(["user", "item"]),
    "an index that numbers the rows": frame(wer=USERS, was=ITEMS).set_axis([9, 7, 5, 3, 1]),
    "bytes": frame(user=USERS, item=[str(item).encode() for item in ITEMS]),
    "mixed types": frame(user=USERS, item=[10, "20", b"10", 30.0, np.int8(20)]),
    "categories": PLAIN.astype("category"),
    "nullable": PLAIN.astype("Int64"),
    "lists": frame(user=[1, 2, 3], item=[[10, 20], [10, 30], [20]]),
    "sets, arrays and single ids": frame(user=[1, 2, 3], item=[{10, 20}, np.array([10, 30]), 20]),
    "a record batch": pa.record_batch({"user": USERS, "item": ITEMS}),
    "another library's": Foreign(),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_lists(name):
    model = fit(SAME[name])
    assert pairs(model) == [("10", "20"), ("10", "30"), ("20", "10"), ("30", "10")]
    assert set(model.user_recommendations()["user_id"]) == {"1", "2", "3"}


REFUSED = {
    "a pivot": (pd.crosstab(PLAIN["user"], PLAIN["item"]), {}, "pivot"),
    "a bare matrix": (pd.DataFrame(np.eye(3)), {}, "user= and item="),
    "a pivot of two items": (frame(user=[1, 2, 3], tea=[0, 1, 1], jam=[1, 0, 1]), {}, "item="),
    "three unknown names": (frame(a=USERS, b=ITEMS, c=ITEMS), {}, "'a', 'b', 'c'.*user= and item="),
    "an item and a rating": (frame(item=ITEMS, rating=5), {}, "user="),
    "an item and a price": (frame(was=ITEMS, preis=1.5), {}, "user="),
    "no frame": ([(1, 2)], {}, "not a list"),
    "bytes that are no text": (frame(user=[1], item=[b"\xff"]), {}, "UTF-8|utf-8"),
    "a window without times": (PLAIN, {"window_days": 2}, "window_days can have no effect.*time="),
    "decay without times": (PLAIN.assign(wann=DAYS), {"half_life_days": 2}, "no effect.*'wann'"),
    "durations": (PLAIN.assign(time=pd.to_timedelta(USERS, "D")), {"window_days": 2}, "durations, not times"),
    "the item as the order": (PLAIN, {"order": "item"}, "both the order and the item"),
    "a weight of nothing": (PLAIN.assign(weight=0), {}, "must hold a weight above 0"),
    "a quantity in words": (PLAIN.assign(n="two"), {"quantity": "n"}, "'two' is not a number"),
    "a trend without times": (PLAIN, {"trend": {"power": 1}}, "trend can have no effect"),
    "a format without times": (PLAIN, {"time_format": "%Y"}, "can have no effect"),
    "sources": (PLAIN, {"sources": [{"path": "log.csv"}]}, "Only the DAG uses sources"),
    "too much work": (PLAIN, {"max_work": 1}, r"store up to 9 pairs.*max_work is 1\b"),
    "too many pairs": (
        frame(user=np.repeat(np.arange(40), 9000), item=np.arange(40 * 9000) % 50_000),
        {"neighbours": "all"},
        r"2,500,000,000 pairs of items \(40,000 MB\).*neighbours: all",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused(name):
    events, settings, words = REFUSED[name]
    with pytest.raises(CovisitError, match=words):
        fit(events, **settings)


@pytest.mark.parametrize(
    "times",
    [
        DAYS,
        [int(day.replace("-", "")) for day in DAYS],
        pd.to_datetime(DAYS).to_period("D"),
        [1704067200, 1704067200000, 1706572800, 1706659200000, np.inf],
        [*DAYS[:4], "9999-12-31"],
    ],
)
def test_the_window_ends_at_the_last_real_day(times):
    model = fit(PLAIN.assign(**{"Order Date": times}), window_days=2)
    assert pairs(model) == [("10", "30"), ("30", "10")]
    assert model.dropped["before_window"] == 2


def test_says_what_it_chose_and_doubts(caplog):
    caplog.set_level(logging.INFO)
    events = frame(StockCode=range(100), CustomerID=["NA"] * 60 + [None, *map(str, range(39))])
    model = fit(events)
    assert (model.columns, model.dropped) == ({"user": "CustomerID", "item": "StockCode"}, {"no_user": 1})
    assert "the user is 'CustomerID', the item is 'StockCode'" in caplog.text and "ignore_users" in caplog.text
    assert fit(events, ignore_users="NA").dropped == {"no_user": 1, "ignored_user": 60}


@pytest.mark.parametrize(
    ("events", "settings", "warning"),
    [
        (SAME["unnamed"], {"measure": "cosine", "asymmetry": 0.2, "steps": {"sim": False}}, None),
        (SAME["unknown names"], {}, "the user is 'wer', the item is 'was'"),
        (PLAIN, {"asymmetry": 0.2}, "`asymmetry` has no effect without measure: cosine"),
        (PLAIN, {"trend": {"days": 3}}, "`trend` has no effect without trend.power"),
        (PLAIN, {"fill": ["attributes"]}, "without a catalogue"),
        (PLAIN, {"top_n": 3, "database": "shop"}, "Only the DAG uses database"),
        (PLAIN, {"max_user_items": 1}, "2 users have more than max_user_items"),
    ],
)
def test_warnings(caplog, events, settings, warning):
    fit(events, **settings)
    assert warning in caplog.text if warning else "WARNING" not in caplog.text


@pytest.mark.parametrize(
    "catalogue",
    [
        frame(City=["x", "x", "y"], SKU=[10.0, 20.0, 30.0]),
        frame(City=["x", "x", "y"], item_id=[b"10", b"20", b"30"]).set_index("item_id"),
        pa.table({"id": [10, 20, 30], "City": pa.array(["x", "x", "y"], pa.string_view())}),
    ],
)
def test_catalogues_are_read_the_same_way(catalogue):
    assert pairs(fit(PLAIN, catalogue=catalogue, same=["City"])) == [("10", "20"), ("20", "10")]


def test_equal_ids_are_one_whether_or_not_they_are_one_object():
    shared, rows = "item-10", np.empty((6, 2), object)  # so that a column is not contiguous
    rows[:, 0] = [f"user-{n}" for n in (1, 1, 2, 2, 3, 3)]
    rows[:, 1] = [shared, 20, shared.upper().lower(), "30", None, shared]
    model = fit(pd.DataFrame(rows, columns=["user", "item"]))
    assert pairs(model) == [("20", shared), ("30", shared), (shared, "20"), (shared, "30")]
    assert (model.log.users, model.dropped) == (3, {"no_item": 1})


def test_a_basket_is_read_as_the_frame_is():
    model = fit(PLAIN)
    assert all(model.recommend([item]).equals(model.recommend(["10"])) for item in (10, 10.0, b"10", np.int64(10)))


@pytest.mark.parametrize("call", [("similar_items",), ("list", "best_sellers"), ("recommend", [10])])
def test_results_are_ordinary_frames(call):
    get = partial(getattr(fit(PLAIN), call[0]), *call[1:])
    changed, before = get(), get().copy(deep=True)
    for column in changed:
        changed.loc[0, column] = "x" if changed[column].dtype == "str" else 9
    assert not changed.equals(before) and get().equals(before)


def test_overlapping_fits_give_blas_its_threads_back():
    both_in, first_out = Barrier(2), Event()

    def second():
        with one_blas_thread():
            both_in.wait()
            first_out.wait()

    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    before = threads()
    with one_blas_thread():
        (other := Thread(target=second)).start()
        both_in.wait()
    during = threads()
    first_out.set()
    other.join()
    assert (1 in during, threads()) == (True, before)


@pytest.mark.parametrize("kind", [pd.DataFrame, pa.table])
def test_a_frame_is_no_history_but_its_column_is(kind):
    model, cart = fit(pd.DataFrame({"user": [*"uuvv"], "item": [*"abac"]})), kind({"item": ["b"]})
    with pytest.raises(CovisitError, match="not a frame"):
        model.recommend(cart)
    with pytest.raises(CovisitError, match="not a frame"):
        model.recommend_many([cart])
    pd.testing.assert_frame_equal(model.recommend(cart["item"]), model.recommend(["b"]))


def test_a_row_dated_tomorrow_does_not_move_the_window():
    now = pd.Timestamp.now("UTC")
    zone = f"Etc/GMT{now.hour - 12:+}"  # where it is about noon
    rows = [(user, item, now) for user in "uv" for item in "ab"] + [("w", "c", now + pd.Timedelta(hours=23))]
    model = fit(pd.DataFrame(rows, columns=["user", "item", "time"]), window_days=1, timezone=zone)
    assert model.dropped == {"after_day": 1}
    assert model.similar_items()[["item_id", "similar_id"]].values.tolist() == [["a", "b"], ["b", "a"]]
