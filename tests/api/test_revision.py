"""Stored lists under `exclude`, and all lists once a pin or a boost has ended, beside models built that way."""

from datetime import UTC, datetime

import pytest

from covisit.settings import Settings
from support.served import MERCHANDISED, fitted, framed, in_thread, listed, publish, records_of, shop

CATALOGUE = shop()[1].set_index("item_id")
SHORT = {"top_n": 4, "lists": {"best_sellers": {"by": "aisle"}, "trending": {"by": "aisle", "min_users": 1}}}
#: A key of each list, whose list is full.
KEYS = {
    "similar_items": "i20",
    "user_recommendations": "u17",
    "best_sellers": "B",
    "bought_together": "i20",
    "trending": "B",
    "buy_again": "u17",
}
REMADE = ["similar_items", "user_recommendations", "best_sellers"]
LAST_SECOND = datetime(2124, 3, 31, 15, 59, 59, tzinfo=UTC)  # of the 31st in Shanghai
MIDNIGHT = datetime(2124, 3, 31, 16, tzinfo=UTC)


def set_clock(monkeypatch, moment):
    """Fix the time from which `Settings.today` is worked out."""

    class Clock(datetime):
        @classmethod
        def now(cls, tz=None):
            return moment.astimezone(tz)

    monkeypatch.setattr(f"{Settings.__module__}.datetime", Clock)


def stored(api, name, key=None, **query):
    return listed(api.get(f"/v1/lists/{name}", params={"key": key or KEYS[name], **query}))


def built(model, name, key=None):
    frame = model.list(name)
    return framed(frame, "source" not in frame and name, **{frame.columns[0]: key or KEYS[name]})


def ids(rows):
    return [item for item, *_ in rows]


@pytest.mark.parametrize("changes", [{}, {"predict": "next_item", "ranker": {"enabled": False}}, {"neighbours": 2}])
def test_an_excluded_items_place_is_taken(settings, changes):
    model = fitted(**SHORT, **changes)
    publish(settings, "one", model)
    with in_thread(settings) as api:
        for name, key in KEYS.items():
            whole = stored(api, name)
            rest = stored(api, name, exclude=whole[0][0])
            assert len(whole) == len({*ids(rest)} - {whole[0][0]}) == 4, name
            if not changes:
                assert rest[:3] == whole[1:]
            if name in REMADE and not changes:
                assert rest == built(fitted(**SHORT | {"top_n": 5}), name)[1:]
            if key == "B":
                assert set(CATALOGUE["aisle"][ids(rest)]) == {"B"}
        own = set(shop()[0].query("user == 'u17'")["item"])
        assert set(ids(stored(api, "buy_again", exclude=stored(api, "buy_again")[0][0]))) <= own
        first = stored(api, "bought_together")[0][0]
        cart = api.post("/v1/recommend", json={"items": ["i20"], "list": "bought_together", "exclude": [first]})
        assert listed(cart) == stored(api, "bought_together", exclude=first)


def test_a_list_that_held_all_there_was_is_not_padded(api):
    whole = stored(api, "buy_again", "u1")
    assert 1 < len(whole) < 8 and stored(api, "buy_again", "u1", exclude=whole[0][0]) == whole[1:]


def test_excluding_a_variant_takes_out_its_family_within_the_rules(settings):
    model = fitted(**MERCHANDISED | SHORT, cap={"column": "aisle", "at_most": 2})
    publish(settings, "one", model)
    brands = CATALOGUE["brand"]
    with in_thread(settings) as api:
        for name in KEYS:
            key = "all" if KEYS[name] == "B" else KEYS[name]
            whole = stored(api, name, key)
            shown = next(item for item, _, source in whole if source not in ("pin", "new"))
            (variant,) = set(brands[brands == brands[shown]].index) - {shown}
            rest = stored(api, name, key, exclude=variant)
            assert len(set(brands[ids(rest)]) - {brands[shown]}) == len(rest) == len(whole) - (name == "buy_again"), (
                name
            )
            assert CATALOGUE["aisle"][ids(rest)].value_counts().max() <= 2
            assert [(n, row) for n, row in enumerate(rest) if row[2] == "pin"] == [
                (n, row) for n, row in enumerate(whole) if row[2] == "pin"
            ]
            if name == "user_recommendations":
                assert rest == listed(api.post("/v1/recommend", json={"user": key, "exclude": [variant]}))


@pytest.mark.parametrize(
    "changes", [{}, {key: MERCHANDISED[key] for key in ("variant_of", "text", "fill", "new_items")}]
)
def test_pins_and_boosts_end_with_their_last_day_in_the_shops_zone(settings, monkeypatch, changes):
    lasting = [{"item": "i45", "list": name, "rank": 2, "until": "2124-04-01"} for name in KEYS]
    ending = [{"item": "i55", "list": name, "until": "2124-03-31"} for name in KEYS]
    boost = [{"where": {"aisle": "B"}, "factor": 4, "until": "2124-03-31"}]
    common = SHORT | changes | {"timezone": "Asia/Shanghai"}
    before, after = fitted(**common, pin=ending + lasting, boost=boost), fitted(**common, pin=lasting)
    publish(settings, "one", before)
    set_clock(monkeypatch, LAST_SECOND)
    with in_thread(settings) as api:

        def made(**body):
            return listed(api.post("/v1/recommend", json=body))

        for name in KEYS:
            assert stored(api, name) == built(before, name) and ids(stored(api, name))[:2] == ["i55", "i45"]
        assert made(items=["i1"]) == framed(before.recommend(["i1"]))

        set_clock(monkeypatch, MIDNIGHT)
        assert made(items=["i1"]) == framed(after.recommend(["i1"]))
        assert made() == stored(api, "similar_items", "unknown") == built(after, "best_sellers", "all")
        for name in REMADE:
            assert stored(api, name) == built(after, name)
        for item in CATALOGUE.index:
            assert stored(api, "similar_items", item) == built(after, "similar_items", item)
        for name in KEYS.keys() - REMADE:
            rows = stored(api, name)
            assert len(rows) == 4 and ids(rows)[1] == "i45" and ("i55", 0) not in [row[:2] for row in rows], name
            plain = {item: score for item, score, _ in built(fitted(**common | {"top_n": 60}), name)}
            scored = {item: score for item, score, source in rows if source != "popular" and item != "i45"}
            assert scored == pytest.approx({item: plain[item] for item in scored}) and len(scored) == 2
            assert list(scored.values()) == sorted(scored.values(), reverse=True)
        assert made(items=["i20"], list="bought_together") == stored(api, "bought_together")


def test_an_old_release_that_goes_live_again_does_not_bring_back_an_ended_pin(settings, monkeypatch):
    plain = fitted()
    pinned = fitted(pin=[{"item": "i55", "until": "2124-03-31"}])
    records = records_of(pinned)
    set_clock(monkeypatch, datetime(2124, 4, 2, tzinfo=UTC))
    publish(settings, "new", plain)
    with in_thread(settings) as api:
        publish(settings, "old", pinned, records)
        answer = api.get("/v1/lists/similar_items?key=i20")
        assert (answer.json()["release_id"], listed(answer)) == ("old", built(plain, "similar_items"))
