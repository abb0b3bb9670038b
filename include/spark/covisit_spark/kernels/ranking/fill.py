"""Bringing short lists up to `top_n`, for items and for users alike."""

from functools import partial
from heapq import heappop, heappush

import numpy as np

from covisit_spark.kernels.core.caps import fits, is_spent
from covisit_spark.kernels.core.items import NULL, Items
from covisit_spark.kernels.core.jit import Array, jit
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import Baskets, Rules, baskets_of, rules_of, suits
from covisit_spark.kernels.ranking.alike import most_alike
from covisit_spark.kernels.ranking.because import credit
from covisit_spark.kernels.ranking.room import within_room
from covisit_spark.kernels.ranking.search import search
from covisit_spark.kernels.ranking.writer import Lists, finish, is_open, lists_of, new_writer, propose, resume, rows_of
from covisit_spark.kernels.vectors.fill_index import FillIndex
from covisit_spark.kernels.vectors.projection import boosted, cosine_scaling, plain_scaling
from covisit_spark.settings.method import Method

MEASURED = 0
SOURCES = {"svd": 1, "attributes": 2, "popular": 3, "history": 4, "indirect": 5, "text": 6, "new": 7, "pin": 8}


def source_names(method: Method) -> list[str]:
    """What each value of a `source` column stands for."""
    return [method.measure, *SOURCES]


def boost_of(items: Items, for_users: bool) -> Array:
    return items.user_boost if for_users else items.boost


def fill(lists: Rows, histories: Rows, items: Items, index: FillIndex, method: Method, for_users: bool) -> Rows:
    """Extend each list by each kind of fill in turn. An item's history is the item itself."""
    rules, top_n, boost = rules_of(items, method), method.top_n, boost_of(items, for_users)

    def find(kind: str, baskets: Baskets, listed: Rows, length: int) -> Rows:
        if kind == "text":
            return most_alike(baskets, listed, index, rules, boost, length)
        if kind == "svd":
            scaling = plain_scaling(index) if for_users else cosine_scaling(index)
            scaling = boosted(scaling, index, boost) if method.boost else scaling
            more = search(baskets, listed, index, scaling, rules, length, method.svd.search)
            more = more.with_constants(because=NULL)
            if "because" in lists.columns:
                more = more.with_columns(because=credit(baskets, more, None, index, scaling, items).because)
            return more
        if kind == "attributes":
            more = rows_of(_alike(baskets, lists_of(listed), index, items.attributes, boost, rules, length))
        else:
            scores = items.users * boost
            more = rows_of(_popular(baskets, lists_of(listed), index, int(for_users), scores, rules, length))
        return more.with_columns(items=index.popular[more.items]).with_constants(because=NULL)

    for kind in method.fill:
        short = np.flatnonzero(lists.lengths < top_n)
        if kind == "attributes":
            short = short[:0] if for_users else short[items.users[items.head[histories.items[short]]] == 0]
        if not len(short):
            continue
        baskets, listed = baskets_of(histories.take(short), items, method), lists.select("items").take(short)
        more = within_room(partial(find, kind), baskets, listed, index, rules, top_n)
        lists = lists.extend(more.with_constants(co=0, source=SOURCES[kind]), short)
    return lists


@jit
def _popular(
    baskets: Baskets, listed: Lists, index: FillIndex, order: int, scores: Array, rules: Rules, length: int
) -> tuple[Array, Array, Array]:
    """The most popular items, down to those without events, as places in `index.popular`.

    It merges the chains of `CapIndex`, and leaves a chain once its value is at the cap. `order` is a row of `boosted`.
    """
    writer, chains = new_writer(baskets, length, rules), index.caps
    for row, group in enumerate(baskets.group):
        resume(writer, baskets, row, listed, rules)
        room = length - (listed.starts[row + 1] - listed.starts[row])
        if group != NULL and index.popular_starts[group] < index.popular_starts[group + 1]:
            waiting = [np.int32(index.popular_starts[group])]
            while room and waiting:
                position = heappop(waiting)
                place = index.boosted[order, position]
                b = index.popular[place]
                if is_open(writer, row, b) and fits(rules.caps, writer.top.used, b) and suits(rules, baskets, row, b):
                    propose(writer, rules, b, scores[b], place)
                    room -= 1
                if chains.next_chain[order, position] != NULL:
                    heappush(waiting, chains.next_chain[order, position])
                is_at_cap = chains.tightest != NULL and is_spent(rules.caps, writer.top.used, b, chains.tightest)
                if chains.next_in_chain[order, position] != NULL and not is_at_cap:
                    heappush(waiting, chains.next_in_chain[order, position])
        finish(writer, row)
    return writer.starts, writer.items, writer.scores


@jit
def _alike(
    baskets: Baskets, listed: Lists, index: FillIndex, attributes: Array, boost: Array, rules: Rules, length: int
) -> tuple[Array, Array, Array]:
    """For items without events, those that match most of their attributes, as places in `index.popular`."""
    writer, columns = new_writer(baskets, length, rules), attributes.shape[1]
    for row, a in enumerate(baskets.own):
        resume(writer, baskets, row, listed, rules)
        for bucket in index.buckets[a - len(index.pieces)]:
            if bucket == NULL:
                continue
            for place in index.bucket_places[index.bucket_starts[bucket] : index.bucket_starts[bucket + 1]]:
                b = index.popular[place]
                if is_open(writer, row, b) and suits(rules, baskets, row, b):
                    writer.barred[b] = row + 1
                    matches = 0
                    for column in range(columns):
                        matches += attributes[a, column] != NULL and attributes[a, column] == attributes[b, column]
                    propose(writer, rules, b, matches / columns * boost[b], place)
        finish(writer, row)
    return writer.starts, writer.items, writer.scores
