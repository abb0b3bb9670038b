"""Which items may appear in which list."""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.items import NULL, Items
from covisit_spark.kernels.core.jit import Array, helper, jit
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.settings.method import Method


class Rules(NamedTuple):
    group: Array
    eligible: Array
    differ: Array
    band: Array
    cap: Array
    trend: Array
    within: float  # negative without a band
    at_most: int  # 0 without a cap
    min_co_count: int


class Baskets(NamedTuple):
    """Those whose lists are being made: users with their histories, or items, each alone in its basket."""

    starts: Array
    items: Array
    weights: Array
    group: Array  # the group that fill comes from

    def take(self, rows: Array) -> "Baskets":
        some = Rows(self.starts, {"items": self.items, "weights": self.weights}).take(rows)
        return Baskets(some.starts, some.items, some.columns["weights"], self.group[rows])


def rules_of(items: Items, method: Method) -> Rules:
    within = float(method.band.within) if method.band else -1.0
    at_most = method.cap.at_most if method.cap else 0
    columns = items.group, items.eligible, items.differ, items.band, items.cap, items.trend
    return Rules(*columns, within, at_most, method.min_co_count)


def baskets_of(histories: Rows, items: Items, method: Method) -> Baskets:
    weights = histories.columns["weights"] if "weights" in histories.columns else np.ones(len(histories.items))
    group = np.zeros(histories.count, np.int32)
    if method.same:
        group = _main_groups(histories.starts, histories.items, items.group)
    return Baskets(histories.starts, histories.items, weights, group)


def alone(wanted: Array) -> Rows:
    """Each item as a history of its own."""
    return Rows(np.arange(len(wanted) + 1), {"items": np.asarray(wanted, np.int32)})


@helper
def _goes_with(rules: Rules, a: int, b: int) -> bool:
    """Whether b passes `differ` and `band` for a."""
    for column in range(rules.differ.shape[1]):
        if rules.differ[b, column] == rules.differ[a, column] != NULL:
            return False
    # The slack keeps a price that is exactly on the edge in decimals, such as 0.91 for 0.7 and 30%.
    return bool(rules.within < 0 or abs(rules.band[b] - rules.band[a]) <= (rules.within + 1e-12) * abs(rules.band[a]))


@helper
def may_follow(rules: Rules, a: int, b: int) -> bool:
    """Whether b may be a neighbour of a."""
    return bool(rules.eligible[b] and rules.group[b] == rules.group[a] != NULL and _goes_with(rules, a, b))


@helper
def suits(rules: Rules, baskets: Baskets, row: int, b: int) -> bool:
    """Whether b passes `differ` and `band` for some item of the basket."""
    if rules.within < 0 and not rules.differ.shape[1]:
        return True
    for cell in range(baskets.starts[row], baskets.starts[row + 1]):
        if _goes_with(rules, baskets.items[cell], b):
            return True
    return False


@jit
def _main_groups(starts: Array, items: Array, group: Array) -> Array:
    """The group that holds most of each history; the smaller on a tie."""
    main = np.empty(len(starts) - 1, np.int32)
    tally = np.zeros(len(group), np.int32)
    for row in range(len(main)):
        best, most = NULL, 0
        for a in items[starts[row] : starts[row + 1]]:
            own = group[a]
            if own != NULL:
                tally[own] += 1
                if tally[own] > most or (tally[own] == most and own < best):
                    best, most = own, tally[own]
        for a in items[starts[row] : starts[row + 1]]:
            tally[group[a]] = 0
        main[row] = best
    return main
