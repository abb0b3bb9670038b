"""What the ranker makes of a catalogue, weights and a visit, with no settings."""

from functools import cache
from io import BytesIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import covisit
from covisit import config
from covisit_spark.kernels.learning.content import content_of
from covisit_spark.settings.method import Method
from support.kinds import ITEMS, KIND_OF, KINDS, NEW, liked, orders
from support.served import in_thread, listed, publish


@cache
def with_only_new_items_on_sale():
    return covisit.fit(
        orders(), catalogue=ITEMS[["item_id", "name"]].assign(eligible=ITEMS["item_id"].isin(NEW)), top_n=5
    )


def test_items_with_no_events_are_ranked_by_their_words_and_say_so():
    model = with_only_new_items_on_sale()
    lists = model.user_recommendations()
    assert model.training.is_used and set(lists["item_id"]) <= NEW
    assert np.mean([KIND_OF[item] in liked(user) for user, item in lists[["user_id", "item_id"]].values]) > 0.9

    alike = lists[lists["source"] == "text"]
    names = ITEMS.set_index("item_id")["name"].str.split().map(set)
    assert len(alike) > len(lists) / 2
    assert all(names[item] & names[because] for item, because in alike[["item_id", "because_id"]].values)
    assert len(
        alike.merge(orders().drop_duplicates(), left_on=["user_id", "because_id"], right_on=["user", "item"])
    ) == len(alike)
    user, _, item, _, _, because = alike.values[0]
    assert f"It is like {because} (" in str(model.explain(user, item, "user_recommendations"))


def test_a_saved_model_keeps_what_it_took_from_the_catalogue():
    model = with_only_new_items_on_sale()
    model.save(file := BytesIO())
    file.seek(0)
    pd.testing.assert_frame_equal(covisit.load(file).user_recommendations(), model.user_recommendations())


def test_ids_are_never_a_signal():
    size = 50
    columns = {
        "name": [f"mug {n % 5}" for n in range(size)],
        "brand_id": [n % 4 for n in range(size)],
        "tags": [f"a{n}|b{n % 3}" for n in range(size)],
        "price": [f"{n}.00 USD" for n in range(size)],
        "year": [1990 + n % 9 for n in range(size)],
        "sku": [f"AB-{n}" for n in range(size)],
        "ean": [5000 + n // 2 * 2 + n % 2 for n in range(size)],
        "serial": [7 * n for n in range(size)],
        "slug": [f"mug-{n}" for n in range(size)],
        "image_url": [f"https://shop.test/{n % 2}.png" for n in range(size)],
    }
    content = content_of(
        pa.table({f"attribute.{name}": list(map(str, cells)) for name, cells in columns.items()}), Method()
    )
    assert (set(content.categories), set(content.numbers)) == ({"brand_id", "tags"}, {"price", "year"})


def test_variety_spreads_near_copies_over_the_same_items():
    def lists(**ranker):
        model = covisit.fit(orders(), catalogue=ITEMS[:200][["item_id", "name"]], ranker=ranker)
        assert model.training.is_used
        return model.user_recommendations()

    def most_of_one_kind(lists):
        first = lists[lists["rank"] <= 6]
        return first.groupby(["user_id", first["item_id"].map(KIND_OF)]).size().groupby("user_id").max().mean()

    varied, plain = lists(), lists(variety=0)
    assert most_of_one_kind(varied) < most_of_one_kind(plain) - 0.2
    assert varied.groupby("user_id")["item_id"].agg(set).equals(plain.groupby("user_id")["item_id"].agg(set))
    assert varied.groupby("user_id")["score"].is_monotonic_decreasing.all()


def test_a_frames_weights_reach_the_ranker():
    """Each customer's second kind weighs a hundredth of their first."""
    is_first = orders()["item"].map(KIND_OF) == orders()["user"].map(lambda user: KINDS[int(user[1:]) % 8])
    model = covisit.fit(orders().assign(weight=np.where(is_first, 1, 0.01)), top_n=5)
    user = model.further.packed.user_ids.index("u0").as_py()
    votes = model.features.select(model.sequences.slice(user, user + 1))
    kinds = np.array([KIND_OF[item] for item in model.log.item_ids.take(votes.rows.items).to_pylist()])
    first, second = (votes.columns["along: all"][kinds == kind].mean() for kind in KINDS[:2])
    assert first > 1.3 * second


@pytest.mark.parametrize("enabled", [True, False])
def test_three_clicks_lead_a_known_customers_list(enabled):
    model = covisit.fit(orders(), ranker={"enabled": enabled}, top_n=6)
    assert (model.trees is not None) == enabled
    settings = config.parse({"database": f"led_{enabled:d}"})
    publish(settings, "one", model)
    with in_thread(settings) as api:
        for number in range(0, 700, 35):
            kind = KINDS[(number + 4) % 8]
            clicks = list(ITEMS["item_id"][ITEMS["kind"] == kind][1:4])
            answer = listed(api.post("/v1/recommend", json={"user": f"u{number}", "items": clicks}))
            kinds = [KIND_OF[item] for item, *_ in answer]
            own = orders().query(f"user == 'u{number}'")["item"]
            assert len(kinds) == 6 and kinds.count(kind) >= 3 and liked(f"u{number}") & set(kinds)
            assert {item for item, *_ in answer}.isdisjoint([*clicks, *own])


def test_evaluate_reports_variety_by_names_or_else_by_customers():
    by_names = covisit.fit(orders(), catalogue=ITEMS[["item_id", "name"]], ranker={"enabled": False}).evaluate()
    by_customers = covisit.fit(orders(), ranker={"enabled": False}).evaluate()
    for figures in (by_names, by_customers):
        assert 0.5 < figures.loc["variety", "covisit"] < figures.loc["variety", "popular"] < 1
