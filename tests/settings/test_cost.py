"""What a build will cost."""

import pytest

from covisit import CovisitError
from covisit.settings import Settings, cost
from covisit_spark.figures import Totals


def test_too_much_work_is_refused_with_its_cause():
    def attempt(settings, **totals):
        cost.require_affordable(settings, Totals(**totals), lambda: "'crawler' (5,000,000 items)")

    large = {"users": 30_000_000, "items": 5_000_000, "pairs": 1_000_000_000}
    attempt(Settings(), work=500_000_000_000, **large)
    with pytest.raises(CovisitError, match=r"busiest users are 'crawler'.*Lower max_user_items"):
        attempt(Settings(), work=5_000_000**2, **large)
    with pytest.raises(CovisitError, match="comes from neighbours: all"):
        attempt(Settings(neighbours="all"), work=500_000_000_000, **large)
