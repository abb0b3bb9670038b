"""What the build log says is live, what stands for each day, what has expired, and what the gate stops."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from covisit import CovisitError
from covisit.settings import Limits, Retention, Settings, cost
from covisit.steps.check import past_limits
from covisit.steps.clean import to_expire
from covisit.steps.publish import goes_live
from covisit.warehouse.ledger import Entry, Ledger, stamp
from covisit_spark.figures import Figures

START = datetime(2026, 1, 1, tzinfo=UTC)


def entry(build_id, status, written=0):
    """Build 5b is the second one of day 5."""
    return Entry(
        build_id, build_id[0], status, build_id[1], build_id, "", "", {}, Figures(), stamp(START + timedelta(written))
    )


def log(text):
    """One entry a day, from `build:status` words."""
    return Ledger([entry(*word.split(":"), n) for n, word in enumerate(text.split())])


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
    ledger = log(entries)
    assert (ledger.live and ledger.live.build_id) == live
    assert [found.build_id for found in ledger.history] == history.split()


def test_only_the_newest_build_goes_live():
    ledger = log("5b:published")
    assert [goes_live(entry(b, "published"), ledger) for b in ("4c", "5a", "5b", "5c", "6a")] == [0, 0, 1, 1, 1]


def test_retention_counts_from_build_time():
    ledger = log("5a:published 6a:published 7a:published 8a:started 9a:rejected 1a:archived")
    now = START + timedelta(5, hours=1)
    assert to_expire(ledger, Retention(days=1), now) == ["5a", "8a", "9a"]  # not the backfill of a long-past day
    assert to_expire(ledger, Retention(days=0), now) == ["1a", "5a", "8a", "9a"]
    assert to_expire(log("5a:started"), Retention(days=0), START + timedelta(hours=5)) == []


USUAL = Figures(rows={"similar_items": 9}, fill_share=0.1, events=1000, days=10, coverage=0.9, churn=0.1)


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({}, None),
        ({"events": 2000, "days": 20}, None),
        ({"rows": {"similar_items": 0}}, "the build is empty: no item has a list"),
        ({"fill_share": 0.99}, "fill makes up 99.0% of the lists (check.max_fill_share is 0.95)"),
        ({"events": 2000}, "events changed by 100.0% since 4, from 1,000 to 2,000 (check.max_events_change is 0.5)"),
        (
            {"events": 400, "days": 4},
            "events changed by 60.0% since 4, from 1,000 to 400 (check.max_events_change is 0.5)",
        ),
        (
            {"coverage": 0.5},
            "coverage changed by 40.0% since 4, from 90.0% to 50.0% (check.max_coverage_change is 0.3)",
        ),
        ({"churn": 0.9}, "churn is 90.0% since 4 (check.max_churn is 0.8)"),
    ],
)
def test_the_gate_names_the_figure_and_the_limit(changes, fault):
    baseline = replace(entry("4a", "published"), figures=USUAL)
    assert past_limits(replace(USUAL, **changes), baseline, Limits()) == ([fault] if fault else [])


def test_too_much_work_is_refused_with_its_cause():
    def attempt(settings, **totals):
        cost.require_affordable(settings, cost.estimate(settings, **totals), lambda: "'crawler' (5,000,000 items)")

    large = {"users": 30_000_000, "items": 5_000_000, "pairs": 1_000_000_000}
    attempt(Settings(), work=500_000_000_000, **large)
    with pytest.raises(CovisitError, match=r"busiest users are 'crawler'.*Lower max_user_items"):
        attempt(Settings(), work=5_000_000**2, **large)
    with pytest.raises(CovisitError, match="comes from neighbours: all"):
        attempt(Settings(neighbours="all"), work=500_000_000_000, **large)
