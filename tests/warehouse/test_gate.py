"""What the gate stops, and how it says so."""

from dataclasses import replace

import pytest

from covisit.settings import Limits
from covisit.warehouse.gate import Baseline, emptied, past_limits
from covisit_spark.figures import Figures

USUAL = Figures(rows={"similar_items": 9}, fill_share=0.1, events=1000, days=10, coverage=0.9, churn=0.1)
LIVE = Baseline("b", "D", events=1000, days=10, coverage=0.9, rows={"similar_items": 9, "other": 1200})


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({}, None),
        ({"events": 2000, "days": 20}, None),
        ({"fill_share": 0.99}, "fill makes up 99.0% of the lists (check.max_fill_share allows 95.0%)"),
        (
            {"events": 2000},
            "events changed by 100.0% since D, from 1,000 to 2,000 (check.max_events_change allows 50.0%)",
        ),
        (
            {"events": 400, "days": 4},
            "events changed by 60.0% since D, from 1,000 to 400 (check.max_events_change allows 50.0%)",
        ),
        (
            {"coverage": 0.5},
            "coverage changed by 40.0% since D, from 90.0% to 50.0% (check.max_coverage_change allows 30.0%)",
        ),
        ({"churn": 0.9}, "churn is 90.0% since D (check.max_churn allows 80.0%)"),
    ],
)
def test_the_gate_names_the_figure_and_the_limit(changes, fault):
    assert past_limits(replace(USUAL, **changes), LIVE, Limits()) == ([fault] if fault else [])


@pytest.mark.parametrize(
    ("rows", "faults"),
    [
        ({"similar_items": 0}, ["the build is empty: no item has a list"]),
        ({"similar_items": 1, "other": 0}, ["other is empty, and had 1,200 rows"]),
        ({"similar_items": 1, "new": 0}, []),
    ],
)
def test_a_list_may_not_lose_all_its_rows(rows, faults):
    assert emptied(rows, LIVE.rows) == faults
