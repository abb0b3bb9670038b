"""What a build will cost, estimated before it counts."""

from collections.abc import Callable

from covisit.settings import Settings
from covisit_spark.errors import CovisitError
from covisit_spark.figures import Totals

#: Storing a pair takes about as long as this many additions, and a matrix product does this many in the time of one.
_STORING = 100
_DENSE = 50
#: Stored pairs that outnumber the log's this many times come of a few very long histories, and fill memory long
#: before they take long. Each then counts for so many steps that the default max_work allows 50 million.
_OUTSIZED, _OUTSIZED_STORING = 200, 200_000
_PAIR_BYTES = 16


def require_affordable(settings: Settings, totals: Totals, busiest: Callable[[], str] | None = None) -> str:
    """Stop a build that would take too many steps, each about one addition in memory. Returns its cost, in words."""
    users, items, pairs, svd = totals.users, totals.items, totals.pairs, settings.svd
    kept = min(totals.work, items * (items if settings.neighbours == "all" else min(items, settings.neighbours)))
    storing = _OUTSIZED_STORING if kept > _OUTSIZED * pairs else _STORING
    stored, scored = f"neighbours: {settings.neighbours}", kept
    if svd.mode == "merge":
        stored, scored = "svd.mode: merge", items * items
    costs = {
        "counting": totals.work,
        stored: kept * storing + (scored - kept) * _STORING + pairs * scored / max(items, 1),
        "svd.rank and svd.passes": (pairs + items * svd.rank / 10) * svd.rank * svd.passes,
        "blend.weight": users * items * svd.rank / _DENSE if settings.blend.weight else 0,
    }
    total, cause = sum(costs.values()), max(costs, key=lambda name: costs[name])
    size = (
        f"about {total:.2g} steps, {costs[cause] / total:.0%} of them for {cause}, and store up to {kept:,} pairs of "
        f"items ({kept * _PAIR_BYTES / 1e6:,.0f} MB); max_work is {settings.max_work:.2g}"
    )
    if total <= settings.max_work:
        return size
    fix = f"Most of it comes from {cause}. Change that"
    if cause == "counting":
        fix = (f"The busiest users are {busiest()}. " if busiest else "") + "Lower max_user_items or window_days"
    raise CovisitError(f"This build would take {size}. {fix}, or raise max_work.")
