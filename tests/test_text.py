"""Whatever an id holds, it shows as itself and does nothing."""

import pytest

from covisit.cli.console import safe
from covisit.text import label, spellings, visible


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\x00b\x1b[2J\r\n\t\x7f\x9b", r"a\x00b\x1b[2J\r\n\t\x7f\x9b"),
        ("\u202egnp.exe\u2066\u200f", r"\u202egnp.exe\u2066\u200f"),
        ("\ufeffa\u200bb\u200d\xad\xa0\u2028", r"\ufeffa\u200bb\u200d\xad\xa0\u2028"),
        ("\u3164a\ufe0f\U000e0041\u2800", r"\u3164a\ufe0f\U000e0041\u2800"),
    ],
)
def test_hidden_characters_are_escaped(text, shown):
    assert visible(text) == safe(text) == shown


@pytest.mark.parametrize("text", ["楼盘\u3000一期", "می\u200cخواهم", "👩\u200d🍳 ❤\ufe0f", "שלום", "é o'neil \\ <b>"])
def test_any_language_is_left_as_it_is(text):
    assert visible(text) == text


def test_labels_tell_ids_apart():
    assert [label(text) for text in ("a", " a", "a ")] == ["a", r"\x20a", r"a\x20"]
    one, other = (label("x" * 5000 + end) for end in "12")
    assert one != other and len(one) == 121


def test_a_pasted_id_is_tried_as_it_is_first():
    assert spellings("u 1") == ["u 1"]
    assert spellings(" \u200bu 1\xa0\n") == [" \u200bu 1\xa0\n", "u 1"]
