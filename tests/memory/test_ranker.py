"""The ranker in `fit`: what it predicts, what it never sees, and when it stands aside."""

import random
from functools import cache
from itertools import islice

import lightgbm
import numpy as np
import pandas as pd
import pytest

import covisit
from covisit import CovisitError
from covisit.memory import threads
from covisit.memory.folds import fold_features
from covisit_spark.kernels.learning.held_out import hold_out
from covisit_spark.kernels.learning.trees import Trees
from support.random_cases import random_catalogue, random_events, random_settings
from support.reference_lists import Shop
from support.synthetic import sessions

LOG = pd.DataFrame(sessions(4000)).rename(columns={"order": "bon", "event": "kind"})  # read only when named
UNTIMED = {"time": "none"}
KINDS = {
    "next item by time": {"predict": "next_item"},
    "next item by position": {"predict": "next_item", "position": "position", **UNTIMED},
    "next basket": {"predict": "next_basket", "order": "bon", "position": "position", **UNTIMED},
    "purchases": {"target": ["buy"], "event": "kind", **UNTIMED},
    "new items": {"ranker": {"enabled": True}, **UNTIMED},
    "new items by position": {"predict": "new_items", "position": "position", **UNTIMED},
}


@cache
def fitted(kind):
    return covisit.fit(LOG, top_n=5, **KINDS[kind])


def histories_of(log):
    return log.groupby("user")["item"].agg(list)


def test_it_beats_the_fixed_mix_on_visits_that_it_never_saw():
    visits = histories_of(pd.DataFrame(sessions(1500, seed=1)))
    prefixes, answers = [visit[:-1] for visit in visits], np.array([visit[-1] for visit in visits])

    def mrr(model):
        lists = model.recommend_many(prefixes)
        return (1 / lists["rank"][lists["item_id"].to_numpy() == answers[lists["history"]]]).sum() / len(answers)

    model = fitted("next item by time")
    fixed = covisit.fit(LOG, top_n=5, predict="next_item", ranker={"enabled": False})
    assert mrr(model) > mrr(fixed) + 0.05 > mrr(covisit.fit(LOG, top_n=5, ranker={"enabled": False})) + 0.05
    assert fixed.training is None and model.training.is_used
    assert model.training.ranker["mrr"] == pytest.approx(mrr(model), abs=0.08)
    assert sum(share for _, share in model.training.signals) == pytest.approx(1)


@pytest.mark.parametrize("kind", KINDS)
def test_no_held_out_event_reaches_the_signals_of_any_case(kind):
    """Every answer, and all else that is held out, becomes another item. A case's history and signals must stay."""
    model = covisit.fit(LOG[:6000], **KINDS[kind])
    log, ids, settings = model.further.packed._replace(events=model.sequences), model.log.item_ids, model.log.settings
    fold, sequences = hold_out(log.events, log.types, settings.prediction, 0), model.sequences
    cases = np.unique(fold.customers, return_index=True)[1]  # later ones have held-out events in their histories
    assert len(cases) > 30

    owners, steps = sequences.spread(np.arange(sequences.count)), sequences.columns["moment"]
    cuts = np.zeros(sequences.count, np.int64)
    cuts[fold.customers[cases]] = fold.cuts[cases]
    hidden = ~fold.counted & ~(fold.known & (steps < cuts[owners]))
    answered = {(c, item) for c, item in zip(fold.answers.spread(fold.customers), fold.answers.items, strict=True)}
    assert answered <= set(zip(owners[~fold.counted], sequences.items[~fold.counted], strict=True))

    def signals(events):
        refitted = fold_features(log._replace(events=events), ids, None, settings, fold)
        candidates = refitted.features.describe(refitted.select(cases))
        return {"items": refitted.model.log.item_ids.take(candidates.rows.items).to_pylist(), **candidates.signals}

    np.testing.assert_equal(
        signals(sequences), signals(sequences.with_columns(items=np.where(hidden, 0, sequences.items)))
    )
    with pytest.raises(AssertionError):
        np.testing.assert_equal(
            signals(sequences), signals(sequences.with_columns(items=np.where(hidden, sequences.items, 0)))
        )


def test_on_noise_the_held_out_figure_is_that_of_chance():
    """An answer that leaked into its own signals would be found far more often."""
    rng = np.random.default_rng(0)
    noise = pd.DataFrame({"user": np.arange(40_000) // 8, "item": rng.integers(60, size=40_000), "at": range(40_000)})
    found = covisit.fit(noise, predict="next_item", position="at", top_n=6).training
    assert found.ranker["hit_rate"] == pytest.approx(6 / 60, abs=0.03)
    assert not found.is_used and "does not clearly beat" in found.verdict


def signals_of(model, sequences):
    return model.features.describe(model.features.select(sequences)).signals


def test_signals_depend_neither_on_reasons_nor_on_other_histories_candidates():
    model = fitted("next item by time")
    sequences = model.sequences.slice(0, 300)
    explained = model.features.select(sequences, explain=True)
    is_kept = explained.rows.row_numbers % 3 == 1
    some = model.features.describe(explained.where(is_kept)).signals
    np.testing.assert_equal(some, {name: column[is_kept] for name, column in signals_of(model, sequences).items()})


def test_training_makes_the_signals_that_fit_makes_of_the_same_events():
    model = fitted("next item by position")
    log, settings = model.further.packed._replace(events=model.sequences), model.log.settings
    fold = hold_out(log.events, log.types, settings.prediction, 0)
    refitted = fold_features(log, model.log.item_ids, None, settings, fold)
    counted = log.events.where(fold.counted)
    frame = {"user": log.user_ids.take(counted.spread(np.arange(counted.count))), "position": counted.columns["moment"]}
    frame = pd.DataFrame(frame | {"item": model.log.item_ids.take(counted.items)})
    again = covisit.fit(frame, top_n=5, predict="next_item", position="position")
    histories = refitted.histories(np.arange(200))
    np.testing.assert_equal(signals_of(refitted, histories), signals_of(again, histories))


def test_the_trees_score_as_lightgbm_does():
    model = fitted("next item by time")
    signals = signals_of(model, model.sequences.slice(0, 300))
    expected = lightgbm.Booster(model_str=model.trees.text).predict(
        np.stack(list(signals.values()), axis=1), raw_score=True
    )
    assert Trees(model.trees.text).scores(signals) == pytest.approx(expected, abs=1e-12)
    assert np.unique(expected).size > 1000


def test_a_users_list_is_that_of_their_history_however_it_is_asked_for():
    model, visits = fitted("next item by position"), histories_of(LOG)[:200]
    stored, many = model.user_recommendations().groupby("user_id"), model.recommend_many(visits)
    assert list(many.columns) == ["history", "rank", "item_id", "score"]
    for place, (user, visit) in enumerate(visits[:40].items()):
        own = stored.get_group(user).drop(columns="user_id").reset_index(drop=True)
        pd.testing.assert_frame_equal(model.recommend(["unknown", *visit]), own)
        assert many[many["history"] == place].iloc[:, 1:].values.tolist() == own.iloc[:, :3].values.tolist()
    assert not model.recommend(["i1", "i50"]).equals(model.recommend(["i50", "i1"]))


def test_neither_the_order_of_the_rows_nor_the_cores_change_the_lists(monkeypatch):
    monkeypatch.setattr(threads, "CORES", 3)
    shuffled, model = LOG.sample(frac=1, random_state=0), fitted("next item by time")
    again = covisit.fit(shuffled, top_n=5, predict="next_item")
    assert again.trees.text == model.trees.text
    pd.testing.assert_frame_equal(again.user_recommendations(), model.user_recommendations())


def test_only_target_events_count_as_seen():
    model = fitted("purchases")
    lists = model.user_recommendations().rename(columns={"user_id": "user", "item_id": "item"})
    met = lists.merge(LOG, on=["user", "item"])
    assert set(met["kind"]) == {"view", "cart"} and set(met["source"]) == {"history"}
    assert "i3" not in set(model.recommend([{"item_id": "i3", "event": "cart"}])["item_id"])  # it is happening now


def test_baskets_are_lists_and_loose_items_share_one_until_an_item_comes_again():
    model = fitted("next basket")
    nested = model.recommend([["i1", "i2"], ["i1", "i9"]])
    pd.testing.assert_frame_equal(model.recommend(["i2", "i1", "i1", "i9"]), nested)
    assert not nested.equals(model.recommend([["i1", "i9"], ["i1", "i2"]]))


@pytest.mark.parametrize("events", [300, 700])
def test_with_too_little_data_it_says_so_and_new_items_are_listed_as_without_it(events):
    model, plain = (covisit.fit(LOG[:events], ranker={"enabled": enabled}) for enabled in (True, False))
    pd.testing.assert_frame_equal(model.user_recommendations(), plain.user_recommendations())
    assert not model.training.is_used and "too few to train" in model.training.verdict


def test_it_learns_from_a_bounded_sample():
    found = covisit.fit(LOG, predict="next_item", ranker={"events": 2000}).training
    assert 1500 < found.events < 2500


def assert_rules_and_reasons(model, events, catalogue, settings):
    shop = Shop(events, catalogue, settings)
    lists, logged = model.user_recommendations(), pd.DataFrame(shop.events)
    items = pd.DataFrame(catalogue).set_index("item_id")
    logged["customer"] = logged["user"].fillna("guest")
    holders, held = (logged.groupby(a)[b].agg(set) for a, b in (("item", "customer"), ("customer", "item")))
    for user, own in islice(lists.groupby("user_id"), 200):
        listed, history = items.loc[own["item_id"]], items.reindex(sorted(held[user]))
        assert own["item_id"].is_unique and own["rank"].tolist() == list(range(1, len(own) + 1))
        assert len(own) <= settings["top_n"] and np.isfinite(own["score"]).all()
        assert listed["eligible"].all() and not set(listed.index) & set(settings.get("block", ()))
        if cap := settings.get("cap"):
            assert (listed[cap["column"]].str.split("|").explode().value_counts() <= cap["at_most"]).all()
        for column in settings.get("same", ()):
            held_values = set(history[column].dropna().str.split("|").explode())
            assert all(held_values.intersection(cell.split("|")) for cell in listed[column])
        assert not set(own["item_id"]) & shop.given_back[user]
        for row in own.itertuples():
            assert (row.source == "popular") == pd.isna(row.because_id)
            assert row.source == "popular" or row.because_id in held[user]
            assert (row.source == "history") == (row.item_id in held[user]) == (row.because_id == row.item_id)
            if row.source == model.method.measure:
                assert holders[row.item_id] & holders[row.because_id]
            if row.source != "history" and "band" in settings:
                price, prices = float(items["price"][row.item_id]), history["price"].astype(float)
                assert ((price - prices).abs() <= 0.3001 * prices).any()
    return set(lists["source"])


@pytest.mark.parametrize("seed", range(30))
def test_the_fixed_mix_keeps_the_rules_and_gives_true_reasons(seed):
    rng = random.Random(seed)
    events, settings = random_events(rng), random_settings(rng, rules=True) | {"max_user_items": None}
    catalogue = list({row["item_id"]: row for row in random_catalogue(rng, 16)}.values())
    settings |= {"predict": rng.choice(["next_item", "next_basket"]), "target": rng.choice([[], ["buy"]])}
    settings |= rng.choice([{}, {"half_life_days": 2, "event_weights": {"buy": 3}, "blend": {"weight": 1}}])
    columns = {key: key for key in ("event", "session", "order", "position")}
    model = covisit.fit(pd.DataFrame(events), catalogue=pd.DataFrame(catalogue), **columns, **settings)
    assert_rules_and_reasons(model, events, catalogue, settings)


def test_so_do_the_trees():
    catalogue = [
        {"item_id": f"i{n}", "eligible": n % 11 > 0, "city": str(n // 40), "building": str(n // 2)} for n in range(120)
    ]
    settings = {"top_n": 30, "same": ["city"], "cap": {"column": "building", "at_most": 1}, "block": ["i1"]}
    model = covisit.fit(LOG, catalogue=pd.DataFrame(catalogue), predict="next_item", **settings)
    assert assert_rules_and_reasons(model, LOG.to_dict("records"), catalogue, settings) >= {"history", "jaccard"}
    assert model.training.is_used


def test_an_empty_or_unknown_history_gets_popular_items():
    lists = fitted("next item by time").recommend_many([[], ["nothing"], [None]])
    assert lists.groupby("history").size().tolist() == [5, 5, 5]
    assert fitted("next item by time").recommend_many([]).empty


@pytest.mark.parametrize(
    "histories, message",
    [
        ("i1", "list of lists"),
        (["i1", "i2"], r"as a list, such as \['i1'\]"),
        ([[{"id": "i1"}]], "item_id and event"),
        ([[[["i1"]]]], "baskets of events"),
    ],
)
def test_a_malformed_history_is_refused(histories, message):
    with pytest.raises(CovisitError, match=message):
        fitted("next item by time").recommend_many(histories)


def test_a_target_that_never_occurs_is_refused():
    with pytest.raises(CovisitError, match="'purchase', which never occurs"):
        covisit.fit(LOG, event="kind", target=["purchase"])


@pytest.mark.parametrize("options", [{}, {"zero_as_missing": True}, {"use_missing": False}])
@pytest.mark.parametrize("trains_on_nan", [False, True])
def test_missing_signals_go_the_way_that_lightgbm_sends_them(options, trains_on_nan):
    rng = np.random.default_rng(0)
    whole = rng.normal(size=(3000, 3)).astype(np.float32) * (rng.random((3000, 3)) < 0.8)
    holed = np.where(rng.random(whole.shape) < 0.2, np.float32("nan"), whole)
    learnt = holed if trains_on_nan else whole
    target = np.nan_to_num(learnt, nan=2) @ [1, -2, 0.5]
    data = lightgbm.Dataset(learnt, target, feature_name=[*"abc"])
    booster = lightgbm.train({"verbose": -1, "num_threads": 1, **options}, data, 20)
    scores = Trees(booster.model_to_string()).scores(dict(zip("abc", holed.T, strict=True)))
    assert scores == pytest.approx(booster.predict(holed, raw_score=True), abs=1e-12)
