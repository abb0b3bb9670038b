"""What every list goes through after its fill: pins, and the places kept for new items."""

import numpy as np
import pyarrow as pa

from covisit_spark.kernels.core.arrange import sort_within
from covisit_spark.kernels.core.caps import fits, new_used, tally
from covisit_spark.kernels.core.items import NULL, Items
from covisit_spark.kernels.core.jit import Array, jit
from covisit_spark.kernels.core.rows import Rows, starts_of
from covisit_spark.kernels.core.rules import Baskets, Rules, baskets_of, rules_of, suits
from covisit_spark.kernels.ranking.alike import most_alike
from covisit_spark.kernels.ranking.fill import MEASURED, SOURCES, boost_of, fill
from covisit_spark.kernels.ranking.pins import pins_of
from covisit_spark.kernels.ranking.room import within_room
from covisit_spark.kernels.ranking.writer import Lists, is_open, lists_of, new_writer, resume, rows_of
from covisit_spark.kernels.vectors.fill_index import FillIndex
from covisit_spark.settings.method import Method

PIN, NEW = SOURCES["pin"], SOURCES["new"]


def merchandise(
    lists: Rows,
    histories: Rows,
    items: Items,
    index: FillIndex | None,
    method: Method,
    for_users: bool,
    keys: pa.Array | None = None,
    repeats: bool = False,
) -> Rows:
    """The same columns, within `top_n` and the caps. Nothing in a list's history, nor a variant of it, is added,
    except by a pin in a list that `repeats` its history.

    An item's history is the item itself. Other lists get the pins that name them only if their `keys` are given.
    A list that has no fill needs no `index`.
    """
    if not (method.pin or method.new_items.slots):
        return lists
    names, rules, baskets = list(lists.columns), rules_of(items, method), baskets_of(histories, items, method)
    if "source" not in names:
        lists = lists.with_constants(source=MEASURED)
    pins = pins_of(baskets, items, rules, method, for_users, keys, repeats)
    if len(pins.items):
        was_full = lists.lengths >= method.top_n
        lists = _within_limits(_as_rows_of(lists, pins, PIN).extend(lists), pins.lengths, rules, method.top_n)
        if index is not None and (gaps := was_full & (lists.lengths < method.top_n)).any():
            rows = np.flatnonzero(gaps)  # a pin can push out a row for each cap
            filled = fill(lists.take(rows), histories.take(rows), items, index, method, for_users)
            lists = lists.where(lists.spread(~gaps)).extend(filled, rows)
    if index is not None and method.new_items.slots:
        lists = _with_new_items(lists, baskets, items, index, rules, method, for_users)
    return _at_their_ranks(lists, pins).select(*names)


def _as_rows_of(lists: Rows, more: Rows, source: int) -> Rows:
    """`more`, with the columns of `lists`."""
    values = {"source": source, "because": NULL}
    columns = {
        name: more.columns.get(name, np.full(len(more.items), values.get(name, 0))).astype(column.dtype)
        for name, column in lists.columns.items()
    }
    return Rows(more.starts, columns)


def _count(lists: Rows, flags: Array) -> Array:
    return np.diff(starts_of(flags)[lists.starts])


def _with_new_items(
    lists: Rows, baskets: Baskets, items: Items, index: FillIndex, rules: Rules, method: Method, for_users: bool
) -> Rows:
    """New items take the last places, less one for each that is listed anyway. The other rows keep any left over."""
    is_new, top_n = items.is_new[lists.items], method.top_n
    yields = ~is_new & (lists.columns["source"] != PIN)
    wanted = np.clip(method.new_items.slots - _count(lists, is_new), 0, top_n - _count(lists, ~yields))
    later = lists.spread(starts_of(yields)[lists.starts[1:]]) - np.cumsum(yields)
    leaves = yields & (later < lists.spread(lists.lengths + wanted - top_n))
    lists = lists.with_columns(place=lists.ranks)
    staying, rows = lists.where(~leaves), np.flatnonzero(wanted)
    some, listed = baskets.take(rows), staying.select("items").take(rows)

    def find(baskets: Baskets, listed: Rows, length: int) -> Rows:
        if method.needs_likeness:
            return most_alike(baskets, listed, index, rules, boost_of(items, for_users), length, only_new=True)
        places = np.flatnonzero(items.is_new[index.popular])
        starts, new = np.searchsorted(places, index.popular_starts), index.popular[places]
        return rows_of(_in_turn(baskets, lists_of(listed), Lists(starts, new), rules, length))

    more = within_room(find, some, listed, index, rules, top_n)
    more = more.where(more.ranks <= more.spread(wanted[rows]))
    more = _as_rows_of(lists, more.with_columns(place=top_n + more.ranks), NEW)
    lists = _within_limits(staying.extend(more, rows).extend(lists.where(leaves)), staying.lengths, rules, top_n)
    return lists.gather(lists.starts, sort_within(lists, lists.columns["place"])[0])


def _at_their_ranks(lists: Rows, pins: Rows) -> Rows:
    """Move the pins, with which the lists begin. One whose rank is taken gets the next, and none leaves a gap."""
    if not len(pins.items):
        return lists
    # How many other rows come before each pin, which is never fewer than before the last one.
    apart = pins.spread(np.arange(pins.count)) << 32
    before = np.maximum.accumulate(np.maximum(pins.columns["rank"] - pins.ranks, 0) + apart) - apart
    places = (lists.ranks - lists.spread(pins.lengths)).astype(np.float64)
    places[places <= 0] = before + 0.5
    return lists.gather(lists.starts, sort_within(lists, places)[0])


def _within_limits(lists: Rows, settled: Array, rules: Rules, length: int) -> Rows:
    """Each list's first `settled` rows, and then those that have room, fit the caps and repeat no family."""
    return lists.where(_staying(lists_of(lists), settled, rules, length))


@jit
def _staying(lists: Lists, settled: Array, rules: Rules, length: int) -> Array:
    stays, used = np.zeros(len(lists.items), np.bool_), new_used(rules.caps)
    last_row = np.zeros(len(rules.head), np.int64)
    for row in range(len(settled)):
        count = 0
        for cell in range(lists.starts[row], lists.starts[row + 1]):
            b = lists.items[cell]
            if count < settled[row] or (
                count < length and last_row[rules.head[b]] != row + 1 and fits(rules.caps, used, b)
            ):
                stays[cell], last_row[rules.head[b]] = True, row + 1
                tally(rules.caps, used, b, 1)
                count += 1
        for cell in range(lists.starts[row], lists.starts[row + 1]):
            tally(rules.caps, used, lists.items[cell] if stays[cell] else NULL, -1)
    return stays


@jit
def _in_turn(baskets: Baskets, listed: Lists, new: Lists, rules: Rules, length: int) -> tuple[Array, Array, Array]:
    """Each group's new items, from a place that the basket decides, so that they share the lists between them."""
    writer = new_writer(baskets, length, rules)
    top, end = writer.top, 0
    for row, group in enumerate(baskets.group):
        resume(writer, baskets, row, listed, rules)
        offered = new.items[new.starts[group] : new.starts[group + 1] if group != NULL else 0]
        room, turn = length - (listed.starts[row + 1] - listed.starts[row]), 0
        for a in baskets.own[baskets.starts[row] : baskets.starts[row + 1]]:
            turn += a
        for step in range(len(offered)):
            b = offered[(turn + step) % len(offered)]
            if end - writer.starts[row] >= room:
                break
            if is_open(writer, row, b) and fits(top.caps, top.used, b) and suits(rules, baskets, row, b):
                tally(top.caps, top.used, b, 1)
                writer.items[end], writer.scores[end] = b, 0.0
                end += 1
        for b in writer.items[writer.starts[row] : end]:
            tally(top.caps, top.used, b, -1)
        writer.starts[row + 1] = end
    return writer.starts, writer.items, writer.scores
