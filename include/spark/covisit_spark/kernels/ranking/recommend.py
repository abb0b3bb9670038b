"""The plain recommender: a list for each history, from the neighbours of its items."""

import numpy as np
import pyarrow as pa

from covisit_spark.errors import CovisitError
from covisit_spark.kernels.core.items import Items
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import baskets_of, rules_of
from covisit_spark.kernels.ranking.because import find_reasons
from covisit_spark.kernels.ranking.blend import best_blended
from covisit_spark.kernels.ranking.fill import MEASURED, SOURCES, fill
from covisit_spark.kernels.ranking.merchandise import merchandise
from covisit_spark.kernels.ranking.votes import most_voted
from covisit_spark.kernels.vectors.fill_index import FillIndex
from covisit_spark.kernels.vectors.projection import blend_scaling
from covisit_spark.settings.method import Method


def recommend(
    histories: Rows,
    neighbours: Rows,
    items: Items,
    index: FillIndex,
    method: Method,
    explain: bool = True,
    keys: pa.Array | None = None,
) -> Rows:
    """Make a list for each history: by its neighbours' votes and the SVD blend, then fill, pins and new items.

    Returns rows of `items`, `score` (32 bits) and, if `explain`, `source` and `because` (−1 for none).
    `neighbours` has a row per item number, already cut to `method.neighbours`. `keys` are the users' ids, for pins.
    """
    boosted_items = items._replace(trend=items.trend * items.user_boost) if method.boost else items
    baskets = baskets_of(histories, items, method)
    rules = rules_of(boosted_items, method)
    scaling = blend_scaling(index, boosted_items, method.blend) if method.blend.weight and len(index.values) else None
    if scaling:
        length = min(method.top_n, max(index.caps.longest, 1))
        nothing_listed = Rows.empty(histories.count, "items")
        lists = best_blended(baskets, nothing_listed, neighbours, index, scaling, rules, length)
    else:
        lists = most_voted(baskets, neighbours, rules, method.top_n)
    if not (np.abs(lists.columns["score"]) <= np.finfo(np.float32).max).all():
        raise CovisitError("Scores overflow. Lower blend.weight, trend.power or the weights, or raise blend.taper.")
    lists = lists.with_columns(score=lists.columns["score"].astype(np.float32))
    if explain:
        reasons = find_reasons(baskets, lists, neighbours, index, scaling, boosted_items)
        # In merge mode a stored neighbour may itself come from the SVD.
        is_measured = reasons.shared if method.svd.mode == "merge" else reasons.reached
        source = np.where(is_measured, np.int8(MEASURED), np.int8(SOURCES["svd"]))
        lists = lists.with_columns(source=source, because=reasons.because)
    lists = fill(lists, histories, items, index, method, for_users=True)
    return merchandise(lists, histories, items, index, method, for_users=True, keys=keys)
