"""One id, number or zone, spelled in several ways."""

import unicodedata

import pandas as pd
import pytest

from covisit import CovisitError, config, fit
from covisit.files import read_catalogue, read_events
from covisit_spark.settings.inputs import Source
from support.harness import covisit


@pytest.fixture
def read(tmp_path):
    def read(lines, timezone="UTC", **settings):
        (tmp_path / "log.csv").write_text("\n".join(lines), "utf-8")
        return read_events(Source(path=str(tmp_path / "log.csv"), **settings), timezone)

    return read


@pytest.mark.parametrize("rare", ["Café-1", unicodedata.normalize("NFD", "café-1"), "ｃａｆé-１"])
def test_an_id_that_differs_only_by_case_accent_form_or_width_is_warned_of(read, caplog, rare):
    lines = ["user,item", *(f"u{n},{item}" for n in range(9) for item in ("café-1", "cafe-1"))]
    read(lines)
    assert not caplog.text
    assert read([*lines, f"u1,{rare}"])["item"][-1].as_py() == rare
    assert "only by letter case, accent form or width" in caplog.text and "rows: 1 and 9" in caplog.text


def test_an_id_with_and_without_spaces_is_refused_until_it_is_trimmed(read):
    lines = ["user,item", "u,a", "v,a ", "w,b"]
    with pytest.raises(CovisitError, match=r"both 'a' and 'a '.*--trim"):
        read(lines)
    assert read(lines, trim=True)["item"].to_pylist() == ["a", "a", "b"]


@pytest.mark.parametrize(
    ("time", "settings"),
    [
        ("2024-07-01 03:30:00 PDT", {}),
        ("2024-07-01 12:30:00 CEST", {}),
        ("Jul 1 2024 3:30 AM PDT", {"time_format": "%b %d %Y %I:%M %p %Z"}),
        ("2024-07-01 12:30 Europe/Paris", {"time_format": "%Y-%m-%d %H:%M %Z"}),
        ("2024-07-01 05:30:00 CDT", {}),
        ("2024-07-01 18:30:00 CST", {"timezone": "Asia/Shanghai"}),
        ("2024-07-01 11:30:00 IST", {"timezone": "Europe/Dublin"}),
    ],
)
def test_a_zones_abbreviation_is_read(read, time, settings):
    assert str(read(["user,item,time", f"u,a,{time}"], **settings)["time"][0].as_py()) == "2024-07-01 10:30:00+00:00"


@pytest.mark.parametrize("word", ["n/a", "N/A", "-", "on request"])
def test_a_word_among_prices_leaves_that_item_without_one(word):
    events = pd.DataFrame([(user, item) for user in "uvw" for item in "abc"], columns=["user", "item"])
    items = pd.DataFrame({"item_id": [*"abc"], "price": ["10", "11", word]})
    lists = fit(events, catalogue=items, band={"column": "price", "within": 0.5}).similar_items()
    assert lists[["item_id", "similar_id"]].values.tolist() == [["a", "b"], ["b", "a"]]
    with pytest.raises(CovisitError, match="must hold numbers"):
        fit(events, catalogue=items.assign(price=["low", "high", word]), band={"column": "price", "within": 0.5})


def test_prices_with_a_decimal_comma_are_read_beside_a_word(tmp_path):
    (file := tmp_path / "items.csv").write_text("item_id;price\na;1.200,5\nb;n/a\nc;3,25\n")
    prices = read_catalogue(config.parse({"catalogue": {"path": str(file)}}))["price"]
    assert prices.to_pylist() == ["1200.5", "n/a", "3.25"]


def test_every_command_warns_of_times_that_it_does_not_use(tmp_path):
    rows = [f"u{user},i{(user + step) % 9},2024-01-{user + 1:02} 10:00" for user in range(20) for step in range(3)]
    (file := tmp_path / "log.csv").write_text("\n".join(["user,item,seen_when", *rows]))
    for command in (["check"], ["run", "--local"], ["evaluate"]):
        done = covisit(*command, file, home=tmp_path / "home")
        assert (done.stdout + done.stderr).count("None are used") == 1, command
