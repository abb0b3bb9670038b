"""The lists beyond the first two, from events in memory."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covisit.blas import one_blas_thread
from covisit.memory import results
from covisit.memory.events import Events, places
from covisit.memory.interactions import Interactions
from covisit.memory.results import Made, in_parts
from covisit.memory.threads import each, factors, slices, spans
from covisit.settings import Settings
from covisit_spark.kernels.core.families import with_seen
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.counting.groups import Groups, groups_of
from covisit_spark.kernels.counting.log import Log, pack
from covisit_spark.kernels.lists.chart import chart_lists, pooled
from covisit_spark.kernels.lists.item_list import Lister, number_items, totals_of
from covisit_spark.kernels.lists.reorder import reasons_of, reorder_lists
from covisit_spark.kernels.lists.roster import counted_as, items_of, roster_of
from covisit_spark.kernels.vectors.fill_index import build_fill_index
from covisit_spark.settings.lists import Chart, Definition, Grouping, Reorder
from covisit_spark.settings.method import Blend, Method, Trend


def packed(events: Events, item_ids: pa.Array, settings: Settings, types: tuple[str, ...] = ()) -> Log:
    """Its items are places in `item_ids`."""
    users = pa.array(events.users, mask=events.users < 0)
    table = {
        "user": pa.DictionaryArray.from_arrays(users, events.user_ids, safe=False),
        "item": places(events.item_ids, item_ids)[events.items],
        **({} if events.times is None else {"time": pa.array(np.rint(events.times * 1000), from_pandas=True)}),
        **events.details,
    }
    return pack(pa.table(table), types or settings.event_types, settings.session_gap_minutes, settings.max_user_items)


class Further:
    """The log is packed once, for any number of definitions."""

    def __init__(self, log: Interactions) -> None:
        self._log = log
        self._last: tuple[Definition, ItemList] | None = None

    @cached_property
    def roster(self) -> pa.Table:
        events = self._log.logged  # its codes also cover items from before the window, or held out
        met = np.bincount(events.items, minlength=len(events.item_ids)) > 0
        return with_seen(roster_of(events.item_ids.filter(met), self._log.catalogue), self._log.seen)

    @cached_property
    def item_ids(self) -> pa.Array:
        """By the packed log's item number."""
        return self.roster["item_id"].combine_chunks()

    @cached_property
    def packed(self) -> Log:
        return packed(self._log.logged, self.item_ids, self._log.settings, self._log.types)

    def made(self, definition: Definition) -> Made:
        method, recipe = definition.method, definition.recipe
        if isinstance(recipe, Grouping):
            return ItemList(self, method, recipe).made()
        if isinstance(recipe, Chart):
            return self._chart(method, recipe)
        assert isinstance(recipe, Reorder)
        return self._reorder(method, recipe)

    def item_list(self, definition: Definition) -> "ItemList":
        """Any list per item, similar items too. The last is kept, for those who ask about one item after another."""
        if self._last is None or self._last[0] != definition:
            grouping = definition.recipe if isinstance(definition.recipe, Grouping) else Grouping()
            self._last = definition, ItemList(self, replace(definition.method, blend=Blend(), trend=Trend()), grouping)
        return self._last[1]

    def users(self, method: Method, chart: Chart) -> list[Array]:
        """Those of each item of the roster, in each of the chart's periods."""
        numbers = places(self.item_ids, self._log.item_ids)
        users = [np.append(self._log.users_in(period), 0)[numbers] for period in chart.periods]
        return pooled(self.roster, users, method)

    def _chart(self, method: Method, chart: Chart) -> Made:
        groups, lists = chart_lists(self.roster, self.users(method, chart), method, chart)
        parts = in_parts(np.arange(lists.count), lists)
        return Made("group_id", groups, parts, lambda some: results.ranked(some, self.item_ids))

    def _reorder(self, method: Method, reorder: Reorder) -> Made:
        log, items, end, ids = self.packed, items_of(self.roster, method), self._log.end * 1000, self.item_ids
        lists = each(lambda span: reorder_lists(log.slice(*span), items, method, reorder, end), spans(log.events))
        users = np.asarray(pc.sort_indices(log.user_ids), np.int64)
        parts = in_parts(users, Rows.concat(lists).take(users))
        return Made("user_id", log.user_ids, parts, lambda some: results.ranked(some, ids) | reasons_of(some, ids))


class ItemList:
    """One item list, ready to be made for any items. Its own numbers are places in `numbering.ids`."""

    def __init__(self, further: Further, method: Method, grouping: Grouping) -> None:
        log, size = further.packed, further.roster.num_rows
        if method.variant_of:
            log = log._replace(
                events=log.events.with_columns(items=counted_as(further.roster, method)[log.events.items])
            )
        parts = each(lambda span: groups_of(log.slice(*span), grouping, method.max_user_items), spans(log.events))
        groups = Groups.concat(parts)
        self.numbering = number_items(further.roster, totals_of(log, groups, size), method)
        self.groups, items = groups.renumbered(self.numbering.numbers), self.numbering.items
        self._method, self._lister = method, Lister(self.groups, self.numbering, method, grouping)
        with one_blas_thread():
            values, vectors, pieces = (
                factors(self.groups.histories, items.users, method) if method.needs_svd else [None] * 3
            )
            self.index = build_fill_index(values, vectors, pieces, items, method)

    def lists(self, wanted: Array) -> Rows:
        """Rows of `items`, `co`, `score` and `source`."""
        return Rows.concat(each(self._some, slices(wanted, self._method)))

    def made(self) -> Made:
        parts = each(lambda some: (some, self._some(some)), slices(self.numbering.listed, self._method))
        return results.per_item(parts, self.numbering.ids, self._method)

    def _some(self, wanted: Array) -> Rows:
        return self._lister.lists(wanted, self.index)
