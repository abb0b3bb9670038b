"""`--list`: item lists, charts and buy again."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
import yaml

from covisit import CovisitError, config, fit
from covisit.accuracy.inputs import load
from covisit.accuracy.split import hold_out
from covisit.memory.events import encode_events
from covisit_spark.settings.inputs import Source
from covisit_spark.settings.lists import Grouping
from support.accuracy import clicks, covisit, report

CLICKS = clicks()
READING = "--session", "visit", "--order", "visit", "--position", "step", "--event", "kind"
KEYWORDS = {"session": "visit", "order": "visit", "position": "step", "event": "kind"}


def saved(frame, file):
    frame.to_csv(file, index=False)
    return file


def visits(*texts):
    """A user for each text, and a view for each letter; a capital is a purchase. A space starts a visit."""
    rows = [
        (f"u{user}", f"v{visit}", step, letter.lower(), "buy" if letter.isupper() else "view")
        for user, text in enumerate(texts)
        for visit, letters in enumerate(text.split())
        for step, letter in enumerate(letters)
    ]
    return pd.DataFrame(rows, columns=["user", "visit", "step", "item", "kind"])


def by_hand(tmp_path, train, test, name, *more):
    files = saved(visits(*train), tmp_path / "train.csv"), "--test", saved(visits(*test), tmp_path / "test.csv")
    figures = report(*files, *READING, "--list", name, "--set", "top_n=1", *more)
    return figures["cases"], figures["covisit"]["recall"]["value"], figures["popular"]["recall"]["value"]


def test_an_order_hides_its_other_items(tmp_path):
    train = ["abz", "ab", "cd", "cd", "z", "z", "z"]
    # A hit, a miss, and orders of one item, or of unknown ones, which ask nothing.
    test = ["ab", "ac", "aa b", "qr"]
    assert by_hand(tmp_path, train, test, "bought_together") == (2, 0.5, 0)
    assert by_hand(tmp_path, [*train, "ab", "ab"], ["abcd"], "bought_together")[:2] == (1, pytest.approx(1 / 3))


def test_a_click_predicts_the_next_one_of_its_session(tmp_path):
    train = ["ab", "ab", "bc", "bc", "c"]
    # a to b and b to c are hits; b to a and c to b are misses; a repeat, and a step to another visit, ask nothing.
    assert by_hand(tmp_path, train, ["aabc", "cba b"], "viewed_next") == (4, 0.5, 0.75)


def test_event_types_decide_what_is_in_hand_and_what_is_hidden(tmp_path):
    defined = "--set", "lists.then={from: [view], to: [buy], direction: forward, fill: []}"
    train = ["aB", "aB", "ac", "ac", "ac", "cD", "D", "D"]
    assert by_hand(tmp_path, train, ["acB", "Ba", "AB"], "then", *defined) == (2, 0.5, 0)


def test_buy_again_and_charts_may_list_what_a_user_has_had(tmp_path):
    train, test = ["a a b", "b", "b"], ["a", "b", "c"]
    assert by_hand(tmp_path, train, test, "buy_again") == (3, pytest.approx(2 / 3), pytest.approx(1 / 3))
    assert by_hand(tmp_path, train, test, "best_sellers")[:2] == (3, pytest.approx(1 / 3))


def test_an_item_of_the_test_file_alone_is_never_listed(tmp_path):
    assert by_hand(tmp_path, ["ab"], ["aq", "ab"], "viewed_next", "--set", "top_n=5")[2] == 0.5


def test_fit_fills_no_list_with_an_item_from_before_the_window():
    log = visits("zy", "ab").assign(time=["2024-01-01"] * 2 + ["2024-05-01"] * 2)
    filled = fit(log, window_days=7, lists={"filled": {"fill": ["popular"]}}).list("filled")
    assert set(filled["similar_id"]) == {"a", "b"}


def test_a_namespace_keeps_two_sources_guests_apart(tmp_path):
    files = (saved(visits(letter).assign(user=None), tmp_path / f"{letter}.csv") for letter in "ab")
    sources = [{"path": str(file), "order": "visit", "namespace": file.stem} for file in files]
    assert load(config.parse({"sources": sources}), 0.2).events.details["order"].to_pylist() == ["a:v0", "b:v0"]


def test_next_click_figures_are_those_of_fits_list_counted_plainly(tmp_path):
    train, test = CLICKS[:2400], CLICKS[2400:]
    published = fit(train, **KEYWORDS).list("viewed_next")
    lists = defaultdict(list, published.groupby("item_id")["similar_id"].agg(list))
    steps = test.assign(next=test.groupby(["user", "visit"], dropna=False)["item"].shift(-1)).dropna(subset="next")
    pairs = [(a, b) for a, b in zip(steps["item"], steps["next"], strict=True) if a != b and a in set(train["item"])]
    ranks = np.array([1 / (lists[a].index(b) + 1) if b in lists[a] else 0 for a, b in pairs])
    files = saved(train, tmp_path / "train.csv"), "--test", saved(test, tmp_path / "test.csv")
    figures = report(*files, *READING, "--list", "viewed_next", "--lists", saved(published, tmp_path / "lists.csv"))
    assert figures["cases"] == len(pairs)
    for who in ("covisit", "lists"):
        assert [figures[who][name]["value"] for name in ("hit_rate", "mrr")] == pytest.approx(
            [(ranks > 0).mean(), ranks.mean()]
        )


@pytest.mark.parametrize("name", ["viewed_next", "bought_together", "similar_items", "user_recommendations"])
def test_lists_beat_popularity_whatever_the_order_of_rows(tmp_path, name):
    figures, shuffled = (
        report(saved(frame, tmp_path / "log.csv"), *READING, "--list", name, "--set", "top_n=5")
        for frame in (CLICKS, CLICKS.sample(frac=1, random_state=0))
    )
    assert figures["covisit"]["recall"]["value"] > figures["popular"]["recall"]["high"]
    assert shuffled["covisit"]["ndcg"] == pytest.approx(figures["covisit"]["ndcg"])


def test_without_times_whole_groups_are_held_out_guests_too():
    events = encode_events(CLICKS, None, Source(**KEYWORDS))
    for within, whole in (("order", lambda part: part.details["order"].to_pylist()), ("user", lambda part: part.users)):
        train, test, _ = hold_out(events, 0.3, 0, Grouping(within=within))
        assert set(whole(train)) & set(whole(test)) <= {-1}
        assert 0.2 < len(test) / len(events) < 0.4 and 0.15 < (test.users < 0).sum() / (events.users < 0).sum() < 0.45


def test_tune_writes_a_lists_own_keys_and_they_do_better_on_unseen_sessions(tmp_path):
    log = CLICKS.assign(item=CLICKS["item"].mask(CLICKS["step"] == 5, "cart"))  # always later, but seldom next
    train, test = saved(log[:2400], tmp_path / "train.csv"), saved(log[2400:], tmp_path / "test.csv")
    own = "lists.viewed_next={top_n: 1, measure: conditional, reach: 50, decay: 1}"
    chosen, out = (*READING, "--list", "viewed_next"), tmp_path / "tuned.yaml"
    assert "Recall@1 " in covisit("tune", train, *chosen, "--set", own, "--out", out)
    written = yaml.safe_load(out.read_text())
    assert set(written) == {"measure", "lists"} and written["measure"] == config.load().measure
    assert written["lists"]["viewed_next"].keys().isdisjoint({"min_co_count", "min_users", "fill"})
    tuned, given = (report(train, "--test", test, *chosen, *more) for more in (["--config", out], ["--set", own]))
    assert tuned["top_n"] == 1 and tuned["covisit"]["recall"]["value"] > given["covisit"]["recall"]["high"]


def test_mistakes_name_their_cause(tmp_path):
    file, singles = saved(CLICKS, tmp_path / "log.csv"), saved(visits(*"abcabcabca"), tmp_path / "singles.csv")
    one = saved(visits("abc"), tmp_path / "one.csv")
    mistakes = {
        "Nothing is left": ["evaluate", one, *READING, "--list", "bought_together", "--share", 0.9],
        "needs the events' order": ["evaluate", file, "--list", "bought_together"],
        "There is no list 'viewed'": ["evaluate", file, *READING, "--list", "viewed"],
        "use --list NAME": ["evaluate", file, "--lists", "viewed_next"],
        "no held-out order has two items": ["evaluate", singles, *READING, "--list", "bought_together"],
        "'cart', which never occurs": ["evaluate", file, *READING, "--set", "lists.x={to: [cart]}", "--list", "x"],
        "no measure to tune": ["tune", file, "--list", "best_sellers", "--out", tmp_path / "tuned.yaml"],
    }
    for message, arguments in mistakes.items():
        with pytest.raises(CovisitError, match=message):
            covisit(*arguments)
