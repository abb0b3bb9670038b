"""`covisit run --local` in this process."""

from covisit.embedded import remembered
from covisit.pipeline.outcome import Outcome
from support.warehouses import Local


def run(settings, day=None):
    """Build a day; by default, that of the last event."""
    outcome = Outcome(xcoms=Local(completes=False).run(settings, day=day.isoformat() if day else "latest"))
    remembered.remember(settings)
    return outcome
