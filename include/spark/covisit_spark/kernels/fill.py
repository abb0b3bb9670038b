"""Bringing short lists up to `top_n`, for items and for users alike."""

import numpy as np

from covisit_spark.kernels.because import credit
from covisit_spark.kernels.items import NULL, Items
from covisit_spark.kernels.jit import Array, jit
from covisit_spark.kernels.projection import cosine_lens, plain_lens
from covisit_spark.kernels.rows import Rows
from covisit_spark.kernels.rules import Baskets, Rules, baskets_of, rules_of, suits
from covisit_spark.kernels.search import search
from covisit_spark.kernels.sheet import Lists, finish, is_open, lists_of, new_sheet, propose, resume, rows_of
from covisit_spark.kernels.space import Space
from covisit_spark.kernels.top import VACANT
from covisit_spark.method import Method

MEASURED = 0
SOURCES = {"svd": 1, "attributes": 2, "popular": 3}


def source_names(method: Method) -> list[str]:
    """What each value of a `source` column stands for."""
    return [method.measure, *SOURCES]


def fill(lists: Rows, histories: Rows, items: Items, space: Space, method: Method, for_users: bool) -> Rows:
    """Extend each list by each kind of fill in turn. An item's history is the item itself."""
    rules, top_n = rules_of(items, method), method.top_n
    for kind in method.fill:
        short = np.flatnonzero(lists.lengths < top_n)
        if kind == "attributes":
            short = short[:0] if for_users else short[items.users[histories.items[short]] == 0]
        if not len(short):
            continue
        baskets, listed = baskets_of(histories.take(short), items, method), lists.select("items").take(short)
        if kind == "svd":
            lens = plain_lens(space) if for_users else cosine_lens(space)
            more = search(baskets, listed, space, lens, rules, top_n, method.svd.search).with_constants(because=NULL)
            if "because" in lists.columns:
                more = more.with_columns(because=credit(baskets, more, None, space, lens, items).because)
        else:
            if kind == "attributes":
                more = rows_of(_alike(baskets, lists_of(listed), space, items.attributes, rules, top_n))
            else:
                more = rows_of(_popular(baskets, lists_of(listed), space, items.users, rules, top_n))
            more = more.with_columns(items=space.popular[more.items]).with_constants(because=NULL)
        lists = lists.extend(more.with_constants(co=0, source=SOURCES[kind]), short)
    return lists


@jit
def _popular(
    baskets: Baskets, listed: Lists, space: Space, users: Array, rules: Rules, length: int
) -> tuple[Array, Array, Array]:
    """The most popular items, as places in `space.popular`."""
    sheet = new_sheet(baskets, length, rules)
    for row, group in enumerate(baskets.group):
        resume(sheet, baskets, row, listed, rules)
        if group != NULL:
            for place in range(space.popular_starts[group], space.popular_starts[group + 1]):
                b = space.popular[place]
                if users[b] == 0 or sheet.top.keys[1] != VACANT:
                    break
                if is_open(sheet, row, b) and suits(rules, baskets, row, b):
                    propose(sheet, rules, b, float(users[b]), place)
        finish(sheet, row)
    return sheet.starts, sheet.items, sheet.scores


@jit
def _alike(
    baskets: Baskets, listed: Lists, space: Space, attributes: Array, rules: Rules, length: int
) -> tuple[Array, Array, Array]:
    """For items without events, those that match most of their attributes, as places in `space.popular`."""
    sheet, columns = new_sheet(baskets, length, rules), attributes.shape[1]
    for row, a in enumerate(baskets.items):
        resume(sheet, baskets, row, listed, rules)
        for bucket in space.buckets[a - len(space.pieces)]:
            if bucket == NULL:
                continue
            for place in space.bucket_places[space.bucket_starts[bucket] : space.bucket_starts[bucket + 1]]:
                b = space.popular[place]
                if is_open(sheet, row, b) and suits(rules, baskets, row, b):
                    sheet.barred[b] = row + 1
                    matches = 0
                    for column in range(columns):
                        matches += attributes[a, column] != NULL and attributes[a, column] == attributes[b, column]
                    propose(sheet, rules, b, matches / columns, place)
        finish(sheet, row)
    return sheet.starts, sheet.items, sheet.scores
