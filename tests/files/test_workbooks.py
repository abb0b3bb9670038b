"""Excel's files as they are really saved."""

import re
import zipfile
from datetime import datetime

import openpyxl
import pytest

from covisit import CovisitError, config
from covisit.files import read_catalogue, read_events
from covisit_spark.settings.inputs import Source

NOON = datetime(2024, 1, 31, 12)
ROWS = [("user", "item", "time"), ("u", "a", NOON), ("v", 7, NOON)]
STRICT = {
    b"http://schemas.openxmlformats.org/spreadsheetml/2006/main": b"http://purl.oclc.org/ooxml/spreadsheetml/main",
    b"http://schemas.openxmlformats.org/officeDocument/2006/relationships": (
        b"http://purl.oclc.org/ooxml/officeDocument/relationships"
    ),
}


def saved(file, rows, change=lambda name, part: part):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(file)
    with zipfile.ZipFile(file) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(file, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, change(name, part))
    return file


def events(file):
    rows = read_events(Source(path=str(file)), "UTC").to_pylist()
    return [(row["user"], row["item"], row["time"].replace(tzinfo=None)) for row in rows]


def as_strict(name, part):
    for usual, strict in STRICT.items():
        part = part.replace(usual, strict)
    return part


def with_an_empty_fill(name, part):
    return re.sub(rb"<fill>.*?</fill>", b"<fill/>", part) if name == "xl/styles.xml" else part


@pytest.mark.parametrize("change", [as_strict, with_an_empty_fill])
def test_forms_that_openpyxl_does_not_know_are_read(tmp_path, change):
    file = saved(tmp_path / "log.xlsx", ROWS, change)
    assert file.read_bytes() != saved(tmp_path / "plain.xlsx", ROWS).read_bytes()
    assert events(file) == [("u", "a", NOON), ("v", "7", NOON)]


@pytest.mark.parametrize("first", [10**15, 123456789012345000, 1.23456789012345e17])
def test_ids_that_excel_has_rounded_are_refused(tmp_path, first):
    with pytest.raises(CovisitError, match=r"'user'.*lost their last digits.*text"):
        events(saved(tmp_path / "log.xlsx", [*ROWS, (first, "a", NOON)]))


def test_the_longest_exact_number_and_longer_text_are_ids(tmp_path):
    rows = [ROWS[0], (10**15 - 1, "123456789012345678", NOON)]
    assert events(saved(tmp_path / "log.xlsx", rows)) == [("9" * 15, "123456789012345678", NOON)]


def test_a_time_in_microseconds_is_no_rounded_id(tmp_path):
    assert events(saved(tmp_path / "log.xlsx", [ROWS[0], ("u", "a", 1706702400 * 10**6)])) == [("u", "a", NOON)]


@pytest.mark.parametrize("error", ["#N/A", "#REF!", "#DIV/0!", "#VALUE!"])
def test_an_error_is_an_empty_cell(tmp_path, error):
    assert events(saved(tmp_path / "log.xlsx", [*ROWS, ("w", error, NOON)])) == [("u", "a", NOON), ("v", "7", NOON)]
    items = saved(tmp_path / "items.xlsx", [("item_id", "price"), ("a", 2), ("b", error)])
    assert read_catalogue(config.parse({"catalogue": {"path": str(items)}}))["price"].to_pylist() == ["2", None]
