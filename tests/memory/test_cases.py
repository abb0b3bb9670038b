"""Small logs whose right answer is plain: the worked example, and faults known from other recommenders."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from covisit import CovisitError, fit
from covisit_spark.kernels.counting.measures import Evidence, llr
from covisit_spark.settings.method import MEASURES, Method
from support.reference import Reference, log_likelihood

WORKED = ["ab", "abc", "a", "cd", "a"]


def pairs(histories):
    return [(f"u{user}", item) for user, history in enumerate(histories) for item in history]


def log(histories):
    return pd.DataFrame(pairs(histories), columns=["user", "item"])


def catalogue(items, **columns):
    return pd.DataFrame({"item_id": list(items), **{name: list(values) for name, values in columns.items()}})


def similar(model, item, column="similar_id"):
    lists = model.similar_items()
    return lists.loc[lists["item_id"] == item, column].tolist()


@pytest.mark.parametrize(
    ("a", "b", "co", "expected", "sim", "jaccard"),
    [
        ("a", "b", 2, 1.585841, 1.261160, 0.5),
        ("b", "a", 2, 1.766359, 1.132273, 0.5),
        ("a", "c", 1, 1.585841, 0.630580, 0.2),
        ("c", "d", 1, 0.712303, 1.403896, 0.5),
        ("d", "c", 1, 0.448980, 2.227273, 0.5),
    ],
)
def test_worked_example(a, b, co, expected, sim, jaccard):
    for measure, score in (("probabilistic", sim), ("jaccard", jaccard)):
        lists = fit(log(WORKED), measure=measure, shrink=0).similar_items().set_index(["item_id", "similar_id"])
        assert tuple(lists.loc[(a, b), ["co_count", "score"]]) == pytest.approx((co, score), abs=1e-6)
    by_pair = {row[:2]: row[2:] for row in Reference(pairs(WORKED)).pairs()}
    assert by_pair[a, b] == pytest.approx((co, expected, sim, jaccard), abs=1e-6)


@pytest.mark.parametrize(
    ("table", "ratio"),
    [
        ((1, 0, 0, 1), 2.772589),
        ((10, 0, 0, 10), 27.72589),
        ((5, 1995, 0, 100000), 39.33052),
        ((1000, 1995, 1000, 100000), 4730.737),
        ((3, 6, 7, 14), 0),
    ],
)
def test_log_likelihood_ratios_of_apache_mahout(table, ratio):
    both, only_a, only_b, _ = np.array(table, float)[:, None]
    evidence = Evidence(both, both + only_a, both + only_b, sum(table), None, None)
    assert llr(evidence, Method())[0] == pytest.approx(ratio, rel=1e-6, abs=0)
    assert log_likelihood(*table) == pytest.approx(ratio, rel=1e-6)


def test_repeats_count_once():
    assert similar(fit(log(["aaab", "b"])), "a", "co_count") == [1]


def test_twins_list_each_other_first_and_never_themselves():
    model = fit(log(["abc", "ab", "cd"]))
    assert (similar(model, "a"), similar(model, "b")) == (["b", "c", "d"], ["a", "c", "d"])


def test_sold_items_do_not_shorten_a_list():
    items = catalogue("abcde", eligible=[1, 0, 0, 1, 1])
    model = fit(log(["abc", "abc", "abcde"]), catalogue=items, top_n=2, neighbours=2, fill=[])
    assert similar(model, "a") == ["d", "e"]


@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        ({"eligible": [True, True, False]}, {}),
        ({"city": "xxy"}, {"same": ["city"]}),
        ({"price": [10, 11, 20]}, {"band": {"column": "price", "within": 0.3}}),
        ({}, {"block": ["p"]}),
    ],
)
def test_fill_obeys_the_rules(columns, settings):
    model = fit(log("abppp"), catalogue=catalogue("abp", **columns), **settings)
    assert similar(model, "a") == model.recommend(["a"])["item_id"].tolist() == ["b"]


def test_a_user_who_has_seen_all_but_one_item_gets_one():
    lists = fit(log(["abc", "cd"]), top_n=3).user_recommendations()
    assert lists.loc[lists["user_id"] == "u0", ["item_id", "because_id"]].to_numpy().tolist() == [["d", "c"]]


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("histories", [["a", "bc"], ["ab", "ab"], ["abc"], ["a", "a"], ["a"]])
def test_degenerate_logs_give_finite_scores(histories, measure):
    model = fit(log(histories), measure=measure, shrink=0, blend={"weight": 1, "taper": -1})
    items = len(set("".join(histories)))
    assert len(model.similar_items()) == items * (items - 1)
    assert np.isfinite([*model.similar_items()["score"], *model.user_recommendations()["score"]]).all()


@pytest.mark.parametrize("weight", [0, 1])
def test_users_with_nothing_in_common_get_only_fill(weight):
    lists = fit(log(["ab", "cd"]), blend={"weight": weight}).user_recommendations()
    assert lists["source"].tolist() == ["popular"] * 4
    assert lists["because_id"].isna().all()


def test_a_tie_goes_to_the_rarer_item():
    model = fit(log(["az", *["ab"] * 3, "z", *["b"] * 15]), measure="cosine")
    assert similar(model, "a") == ["z", "b"]
    assert len(set(similar(model, "a", "score"))) == 1


def test_a_matrix_of_full_rank_gives_no_svd_fill():
    assert set(fit(log(WORKED)).similar_items()["source"]) == {"jaccard", "popular"}


def test_differently_spelled_ids_stop_with_samples_of_both():
    with pytest.raises(CovisitError, match=r"'a'.*'sku-a'"):
        fit(log(WORKED), catalogue=catalogue(["sku-a", "sku-b"]))


def test_a_cold_item_is_filled_by_attributes_and_then_popularity():
    items = catalogue("abcdz", kind="xxyyy", colour="rrrgg")
    model = fit(log(WORKED), catalogue=items, fill=["attributes", "popular"])
    assert similar(model, "z") == ["d", "c", "a", "b"]
    assert similar(model, "z", "score") == [1, 0.5, 4, 2]
    assert similar(model, "z", "source") == ["attributes"] * 2 + ["popular"] * 2


def test_of_rows_that_share_an_id_the_commonest_name_wins():
    items = catalogue("aaabc", city="xyyyx", name=["mailout", "Cup", "Cup", "Saucer", "Spoon"])
    assert similar(fit(log(["abc"]), catalogue=items, same=["city"]), "a") == ["b"]


def test_an_item_outside_the_catalogue_has_a_list_but_is_in_none():
    model = fit(log(WORKED), catalogue=catalogue("bcd"))
    assert similar(model, "a") == ["b", "c", "d"]
    assert "a" not in {*model.similar_items()["similar_id"], *model.user_recommendations()["item_id"]}


@pytest.mark.parametrize(("histories", "rank"), [(["ab", "bc", "c"], 3), (["abc", "abc"], 1)])
def test_the_rank_is_lowered(histories, rank):
    assert fit(log(histories), svd={"rank": 50}).fill_index.vectors.shape == (3, rank)


def test_ids_are_kept_exactly():
    ids = ["007", "7", str(2**70), 'a,"b"\t', "北京", " 7", "NA"]
    assert similar(fit(log([ids])), "7") == sorted(set(ids) - {"7"})


@pytest.mark.parametrize("dtype", ["int64", "Int64", "float64", "category", "object", "int64[pyarrow]"])
def test_numeric_ids_become_text_in_byte_order(dtype):
    frame = pd.DataFrame({"who": 1, "what": pd.Series([9, 10, 2**40, 2]).astype(dtype)})
    assert similar(fit(frame), "2") == ["10", str(2**40), "9"]


def test_rows_without_ids_are_dropped():
    frame = pd.DataFrame({"user": ["u", "u", "", None, "u", "u"], "item": ["a", "b", "c", "d", "", None]})
    for events in (frame, pa.table(frame)):
        assert fit(events).similar_items()["item_id"].tolist() == ["a", "b"]


def test_a_bot_is_left_out():
    model = fit(log([*WORKED, [str(item) for item in range(50_000)]]))
    pd.testing.assert_frame_equal(model.similar_items(), fit(log(WORKED)).similar_items())


def test_the_half_life_counts_from_the_end_of_the_last_local_day():
    times = ["2024-03-01 00:00", "2024-03-08 00:00", "2024-03-09 07:00", "2024-03-01 00:00"]
    frame = pd.DataFrame({"user": list("uuvv"), "item": list("aaab"), "time": times, "weight": [3, 1, 1, 1]})
    for events in (frame, frame.assign(time=pd.to_datetime(times).tz_localize("Asia/Shanghai").tz_convert("UTC"))):
        lists = fit(events, half_life_days=1, timezone="Asia/Shanghai").user_recommendations()
        assert lists["score"].tolist() == [0.5 * 3 * 0.5**2]
    assert fit(frame, window_days=2).similar_items().empty


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"top": 3}, "did you mean top_n"),
        ({"user": "who"}, "is not a column"),
        ({"weight": "item", "item": "item"}, "not a number"),
        ({"time": "item", "half_life_days": 1}, "as times"),
        ({"same": ["city"]}, "no column 'city'"),
        ({"catalogue": catalogue("ab", price=["1", "2 kg"]), "band": {"column": "price", "within": 1}}, "2 kg"),
        ({"catalogue": log(WORKED)[["user"]]}, "needs a column item_id"),
        ({"frame": log([])}, "no events"),
        ({"frame": log(["ab"]), "max_user_items": 1}, "Raise max_user_items"),
        ({"frame": pairs(WORKED)}, "Give a pandas DataFrame"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(CovisitError, match=message):
        fit(**{"frame": log(WORKED)} | arguments)
