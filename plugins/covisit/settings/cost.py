"""What a build will cost, estimated before it counts."""

from collections.abc import Callable

from covisit.settings import Settings
from covisit_spark.errors import CovisitError

#: Storing a pair takes about as long as this many additions, and a matrix product does this many in the time of one.
_STORING = 100
_DENSE = 50


def estimate(settings: Settings, users: int, items: int, pairs: int, work: int) -> dict[str, float]:
    """Steps of work, each about one addition in memory, by what causes them. `work` is the sum of L(u)²."""
    kept = min(work, items * items) if settings.neighbours == "all" else min(work, items * settings.neighbours)
    if settings.svd.mode == "merge":
        kept = items * items
    stored = "svd.mode: merge" if settings.svd.mode == "merge" else f"neighbours: {settings.neighbours}"
    return {
        "counting": work,
        stored: kept * _STORING + pairs * kept / max(items, 1),
        "svd.rank and svd.passes": (pairs + items * settings.svd.rank / 10) * settings.svd.rank * settings.svd.passes,
        "blend.weight": users * items * settings.svd.rank / _DENSE if settings.blend.weight else 0,
    }


def require_affordable(settings: Settings, costs: dict[str, float], busiest: Callable[[], str] | None = None) -> str:
    """The cost, in words."""
    total, cause = sum(costs.values()), max(costs, key=lambda name: costs[name])
    size = (
        f"about {total:.2g} steps, {costs[cause] / total:.0%} of them for {cause}; max_work is {settings.max_work:.2g}"
    )
    if total <= settings.max_work:
        return size
    fix = f"Most of it comes from {cause}. Change that"
    if cause == "counting":
        fix = (f"The busiest users are {busiest()}. " if busiest else "") + "Lower max_user_items or window_days"
    raise CovisitError(f"This build would take {size}. {fix}, or raise max_work.")
