"""Guess you like: a list for each history."""

import numpy as np

from covisit_spark.kernels.because import credit
from covisit_spark.kernels.blend import best_blended
from covisit_spark.kernels.fill import MEASURED, SOURCES, fill
from covisit_spark.kernels.items import Items
from covisit_spark.kernels.projection import blend_lens
from covisit_spark.kernels.rows import Rows
from covisit_spark.kernels.rules import baskets_of, rules_of
from covisit_spark.kernels.space import Space
from covisit_spark.kernels.votes import most_voted
from covisit_spark.method import Method


def recommend(
    histories: Rows, neighbours: Rows, items: Items, space: Space, method: Method, explain: bool = True
) -> Rows:
    """Rows of `items`, `score` (32 bits) and, if `explain`, `source` and `because` (−1 for none).

    `neighbours` has a row per item number, already cut to `method.neighbours`.
    """
    baskets, rules = baskets_of(histories, items, method), rules_of(items, method)
    lens = blend_lens(space, items, method.blend) if method.blend.weight and len(space.values) else None
    if lens:
        lists = best_blended(
            baskets, Rows.empty(histories.count, "items"), neighbours, space, lens, rules, method.top_n
        )
    else:
        lists = most_voted(baskets, neighbours, rules, method.top_n)
    lists = lists.with_columns(score=lists.columns["score"].astype(np.float32))
    if explain:
        because, shared, reached = credit(baskets, lists, neighbours, space, lens, items)
        measured = shared if method.svd.mode == "merge" else reached
        source = np.where(measured, np.int8(MEASURED), np.int8(SOURCES["svd"]))
        lists = lists.with_columns(source=source, because=because)
    return fill(lists, histories, items, space, method, for_users=True)
