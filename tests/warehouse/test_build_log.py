"""What the build log says is live, what stands for each day, what a build is compared with, and what has expired."""

from datetime import UTC, datetime, timedelta

import pytest

from covisit.settings import Retention, Settings
from covisit.steps.clean import to_expire
from covisit.warehouse.build import Build
from covisit.warehouse.build_log import BuildLog, LogEntry, timestamp
from covisit_spark.figures import Figures

START = datetime(2026, 1, 1, tzinfo=UTC)


def entry(build_id, status, written=0):
    """Build 5b is the second one of day 5."""
    ds = f"2024-01-0{build_id[0]}"
    return LogEntry(
        build_id, ds, status, build_id[1], build_id, "", "", {}, Figures(), timestamp(START + timedelta(written))
    )


def build(build_id):
    return Build(build_id, build_id, entry(build_id, "").ds, "build", build_id[1], Settings())


def log(text):
    """One entry a day, from `build:status` words."""
    return BuildLog([entry(*word.split(":"), n) for n, word in enumerate(text.split())])


@pytest.mark.parametrize(
    ("entries", "live", "history"),
    [
        ("1a:started", None, ""),
        ("1a:published 2a:published 3a:rejected", "2a", "1a 2a"),
        ("2a:published 1a:archived 1b:archived", "2a", "1b 2a"),
        ("2b:published 2a:archived 3a:published", "3a", "2b 3a"),
        ("1a:published 2a:published 2b:published 2b:rolled_back", "2a", "1a 2a"),
        ("1a:published 2a:published 3a:published 3a:rolled_back 2a:rolled_back", "1a", "1a"),
        ("1a:published 2a:published 2a:started 2a:rejected", "2a", "1a 2a"),
        ("1a:published 2a:published 1a:expired", "2a", "2a"),
    ],
)
def test_what_is_live(entries, live, history):
    build_log = log(entries)
    assert (build_log.live and build_log.live.build_id) == live
    assert [found.build_id for found in build_log.history] == history.split()


def test_only_the_newest_build_goes_live():
    build_log = log("5b:published")
    assert [bool(build_log.would_go_live(build(b))) for b in ("4c", "5a", "5b", "5c", "6a")] == [0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("entries", "new", "compared"),
    [
        ("", "5a", None),
        ("5a:published", "5b", "5a"),
        ("4a:published 5a:published", "5b", "5a"),
        ("4a:published 5a:published", "6a", "5a"),
        ("4a:published 5a:published 5b:published", "5b", "5a"),  # its own `check`, run again
        ("3a:published 5a:published 4a:archived 5a:rolled_back", "6a", "3a"),
        ("2a:published 5a:published", "3a", "2a"),
    ],
)
def test_a_build_is_compared_with_what_it_would_go_live(entries, new, compared):
    baseline = log(entries).baseline(build(new))
    assert (baseline and baseline.build_id) == compared


def test_retention_counts_from_build_time():
    build_log = log("5a:published 6a:published 7a:published 8a:started 9a:rejected 1a:archived")
    now = START + timedelta(5, hours=1)
    assert to_expire(build_log, Retention(days=1), now) == ["5a", "8a", "9a"]  # not the backfill of a long-past day
    assert to_expire(build_log, Retention(days=0), now) == ["1a", "5a", "8a", "9a"]
    assert to_expire(log("5a:started"), Retention(days=0), START + timedelta(hours=5)) == []
