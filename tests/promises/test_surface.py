"""A program written against a release keeps working. Lines are added to released.txt at each release, never removed."""

from pathlib import Path

from promises.surface import surface


def test_all_that_was_released_is_still_there():
    released = Path(__file__).with_name("released.txt").read_text().splitlines()
    kinds = "argument asset choice column command flag frame function param parameter route setting task"
    assert {line.split()[0] for line in released} == set(kinds.split())
    assert sorted(set(released) - set(surface())) == []
