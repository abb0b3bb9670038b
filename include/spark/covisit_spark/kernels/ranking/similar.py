"""Similar items: each item's stored neighbours, and its published list."""

import numpy as np

from covisit_spark.kernels.core.arrange import bucket
from covisit_spark.kernels.core.items import Items
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import alone, baskets_of, rules_of
from covisit_spark.kernels.ranking.fill import MEASURED, SOURCES, fill, source_names
from covisit_spark.kernels.ranking.merchandise import merchandise
from covisit_spark.kernels.ranking.rank import rank, score
from covisit_spark.kernels.ranking.search import search
from covisit_spark.kernels.vectors.fill_index import FillIndex
from covisit_spark.kernels.vectors.projection import cosine_scaling
from covisit_spark.settings.method import Method

__all__ = ["neighbours", "similar_lists", "source_names", "with_variants"]

MERGE_CELLS = 1 << 24  # the most pairs that merge mode asks the SVD for at once


def neighbours(wanted: Array, pairs: Rows, items: Items, index: FillIndex, method: Method, users: int) -> Rows:
    """Rank each wanted item's counted pairs. In merge mode, the SVD's cosines compete with them.

    Returns rows of `items`, `co` and `score`, best first.
    """
    if method.svd.mode != "merge" or not len(wanted):
        return rank(wanted, pairs, items, method, users)
    pairs = pairs.select("items", "co").with_columns(score=score(wanted, pairs, items, method, users))
    # The caps apply only to the merged ranking, so the search may return every item that is not co-visited.
    rules = rules_of(items, method)
    uncapped = rules._replace(caps=rules.caps.lifted())
    scaling = cosine_scaling(index)
    item_count = len(items.users)
    batch_size = max(1, MERGE_CELLS // item_count)
    parts = []
    for first in range(0, len(wanted), batch_size):
        batch = wanted[first : first + batch_size]
        counted = pairs.slice(first, first + batch_size)
        baskets = baskets_of(alone(batch), items, method)
        by_svd = search(baskets, counted, index, scaling, uncapped, item_count, method.svd.search)
        merged = counted.extend(by_svd.with_constants(co=0))
        parts.append(rank(batch, merged, items, method, users))
    return Rows.concat(parts)


def with_variants(wanted: Array, neighbours: Rows, items: Items) -> tuple[Array, Rows]:
    """Expand the wanted heads to all variants of their families. Returns those, each with its head's neighbours."""
    starts, members = bucket(items.head, len(items.head))
    families = Rows(starts, {"items": members.astype(np.int32)}).take(wanted)
    return families.items, neighbours.take(families.spread(np.arange(len(wanted))))


def similar_lists(wanted: Array, neighbours: Rows, items: Items, index: FillIndex, method: Method) -> Rows:
    """Make each wanted item's published list from its `neighbours`: cut to `top_n`, filled, with pins and new items.

    Returns rows of `items`, `co`, `score` (32 bits) and `source`. A variant's `neighbours` are those of its head.
    """
    if method.boost or method.variant_of:
        scores = neighbours.columns["score"] * items.boost[neighbours.items]
        neighbours = rank(wanted, neighbours.with_columns(score=scores), items, method, 0)
    lists = neighbours.select("items", "co", "score").head(method.top_n)
    lists = lists.with_columns(
        score=lists.columns["score"].astype(np.float32),
        source=np.where(lists.columns["co"] > 0, np.int8(MEASURED), np.int8(SOURCES["svd"])),
    )
    lists = fill(lists, alone(wanted), items, index, method, for_users=False)
    return merchandise(lists, alone(wanted), items, index, method, for_users=False)
