"""Buy again: the items of a user's own orders, by how often and how lately."""

import numpy as np
import pyarrow as pa

from covisit_spark.kernels.core.arrange import sort_within
from covisit_spark.kernels.core.items import NULL, Items
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows, starts_of
from covisit_spark.kernels.counting.groups import FIRST_TO, marked, split
from covisit_spark.kernels.counting.log import DAY_MILLISECONDS, Log
from covisit_spark.kernels.ranking.fill import MEASURED, SOURCES
from covisit_spark.kernels.ranking.merchandise import merchandise
from covisit_spark.kernels.ranking.votes import best_of
from covisit_spark.settings.lists import HISTORY, Reorder
from covisit_spark.settings.method import Method


def reorder_lists(log: Log, items: Items, method: Method, reorder: Reorder, end: float) -> Rows:
    """Make a list for each customer, as rows of `items`, `score`, `source` and `because`. A guest's is empty.

    Each order votes once for each of its items. `end` is the end of the run's day, as a time of the log.
    """
    orders, customers = _orders_of_users(log, reorder)
    starts = starts_of(np.bincount(customers, minlength=log.events.count))
    voters = Rows(starts, {"items": np.arange(orders.count, dtype=np.int32)})  # each customer's order numbers
    voters = voters.with_columns(weights=_order_weights(orders, voters, method, reorder, end))

    every_event = np.ones(len(orders.items), np.bool_)
    cells, _ = marked(orders, every_event, every_event)
    votes = cells.select("items").where(cells.columns["roles"] & FIRST_TO).with_constants(score=1)

    lists = best_of(voters, votes, items, method)
    lists = lists.with_constants(source=MEASURED).with_columns(because=lists.items)
    if method.pin:
        no_histories = Rows.empty(lists.count, "items")
        lists = merchandise(lists, no_histories, items, None, method, for_users=False, keys=log.user_ids)
        lists = lists.where(lists.spread(log.is_user))
    return lists


def _orders_of_users(log: Log, reorder: Reorder) -> tuple[Rows, Array]:
    """A row of counted events for each order of a user, and each order's customer."""
    events = log.events
    is_counted = log.has_type(events, reorder.to) & events.spread(log.is_user)
    counted_orders = np.where(is_counted, events.columns["order"], np.int32(NULL))
    log = log._replace(events=events.with_columns(order=counted_orders))
    return split(log, "order", "items", "moment", "time")


def _order_weights(orders: Rows, by_customer: Rows, method: Method, reorder: Reorder, end: float) -> Array:
    """An order counts less for each later order of its customer, and with a half-life, for its age."""
    last_events = orders.starts[1:] - 1
    _, later_orders = sort_within(by_customer, -orders.columns["moment"][last_events])
    weights: Array = reorder.decay**later_orders
    if method.half_life_days:
        ages = np.nan_to_num(end - orders.columns["time"][last_events]).clip(0) / DAY_MILLISECONDS
        weights *= 0.5 ** (ages / method.half_life_days)
    return weights


def reasons_of(lists: Rows, ids: pa.Array) -> dict[str, pa.Array]:
    """The `source` and `because_id` columns of those lists, as text. `ids` has the id of each item number."""
    because = lists.columns["because"]
    sources = pa.array([HISTORY, *SOURCES], ids.type)
    return {
        "source": sources.take(lists.columns["source"]),
        "because_id": ids.take(pa.array(because, mask=because == NULL)),
    }
