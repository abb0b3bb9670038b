"""The neighbours and vectors of a log in memory, and the lists that they give."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self, TypeVar, cast

import numpy as np
import pyarrow as pa

from covisit.blas import one_blas_thread
from covisit.memory.further import Further
from covisit.memory.interactions import Interactions
from covisit.memory.threads import batches, each, factors, slices
from covisit_spark.kernels.core.items import describe
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.counting.count import Counter
from covisit_spark.kernels.counting.expected import expected
from covisit_spark.kernels.counting.grouped import counter_of, whole_users
from covisit_spark.kernels.ranking.rank import rank
from covisit_spark.kernels.ranking.recommend import recommend
from covisit_spark.kernels.ranking.similar import neighbours, similar_lists
from covisit_spark.kernels.vectors.fill_index import FillIndex, build_fill_index
from covisit_spark.settings.lists import Grouping
from covisit_spark.settings.method import Blend, Method, Svd, Trend

T = TypeVar("T")
R = TypeVar("R")


class Fitted:
    """Each part is computed when it is first needed, on all cores, and then kept."""

    def __init__(self, log: Interactions, method: Method, keep_counts: bool = False) -> None:
        """`keep_counts` spends memory to let `varied` models rank the same counts by another measure."""
        method = method.on(log.settings.today)
        self.log, self.method, self._keep_counts = log, method, keep_counts
        self.table = log.with_recent_users(method.trend.days) if method.trend.power else log.item_table
        self.items = describe(self.table, method)
        self.further = Further(log)
        self._parts: dict[str, tuple[object, Any]] = {}
        self._factors: dict[Svd, tuple[Array, Array, Array]] = {}

    def varied(self, method: Method) -> Self:
        """The same log under other settings of the measure, the SVD or the blend, reusing whatever still holds."""
        model = type(self)(self.log, method, self._keep_counts)
        model._parts, model._factors, model.further = dict(self._parts), self._factors, self.further
        return model

    def item_lists(self, wanted: Array) -> Rows:
        """The published lists of some item numbers."""
        return Rows.concat([lists for _, lists in self._item_lists(wanted)])

    def _item_lists(self, wanted: Array) -> list[tuple[Array, Rows]]:
        method, fill_index = self.method, self.fill_index
        if method.borrows:
            fill_index = fill_index.lending(self.stored)
        if method.neighbours != "all":
            method = method.for_item_lists()  # the rest would be counted only to be cut
        counter = self._counter(method)

        def lists(some: Array) -> tuple[Array, Rows]:
            heads = self.items.head[some]
            ranked = self._ranked(heads, counter.count(heads), method)
            return some, similar_lists(some, ranked, self.items, fill_index, method)

        return each(lists, slices(wanted, method))

    def voted_lists(self, users: Array, explain: bool = True) -> Rows:
        """The lists of some user codes, by the neighbours' votes alone."""
        histories = self._part("histories", self.method.half_life_days, self.log.weighted)
        return self.summed(histories, users, explain, self.log.events.user_ids if self.method.pin else None)

    def summed(self, histories: Rows, rows: Array, explain: bool, keys: pa.Array | None = None) -> Rows:
        """The same for some rows of any histories. `keys` has each history's user."""
        stored, fill_index = self.stored, self.fill_index

        def lists(some: Array) -> Rows:
            users = None if keys is None else keys.take(some)
            return recommend(histories.take(some), stored, self.items, fill_index, self.method, explain, users)

        return Rows.concat(each(lists, batches(rows)))

    @property
    def stored(self) -> Rows:
        """Each item's stored neighbours."""
        method = self.method
        scoring = replace(method, blend=Blend(), trend=Trend(), half_life_days=None, fill=())
        if method.svd.mode != "merge":
            scoring = replace(scoring, svd=Svd())
        return self._part("stored", scoring, self._neighbours)

    @property
    def fill_index(self) -> FillIndex:
        method = self.method
        return self._part("fill_index", (method.needs_svd and method.svd, method.fill), lambda _: self._fill_index())

    def _part(self, name: str, settings: T, make: Callable[[T], R]) -> R:
        if name not in self._parts or self._parts[name][0] != settings:
            self._parts.pop(name, None)  # first, to free its memory
            self._parts[name] = settings, make(settings)
        return cast(R, self._parts[name][1])

    def _fill_index(self) -> FillIndex:
        if not self.method.needs_svd:
            return build_fill_index(None, None, None, self.items, self.method)
        with one_blas_thread():
            if self.method.svd not in self._factors:
                for old in list(self._factors)[:-1]:  # a search goes back and forth between two ranks
                    del self._factors[old]
                self._factors[self.method.svd] = factors(self.log.histories, self.items.users, self.method)
            return build_fill_index(*self._factors[self.method.svd], self.items, self.method)

    def _counter(self, method: Method) -> Counter:
        users = whole_users(self.log.histories, self.log.events.user_ids, method)
        return counter_of(users, self.items, method, Grouping())

    def _neighbours(self, method: Method) -> Rows:
        counter = self._counter(method)
        counting = (
            method.kept,
            method.min_co_count,
            "walk" in method.evidence and (method.walk.damping,),
            "swing" in method.evidence and method.swing,
        )
        counts: dict[int, Rows] = self._part("counts", counting, lambda _: {})

        def best(some: Array) -> Rows:
            pairs = counts.get(some[0]) or counter.count(some)
            if self._keep_counts:
                counts[some[0]] = pairs
            ranked = self._ranked(some, pairs, method)
            return ranked if method.neighbours == "all" else ranked.head(method.neighbours)

        if method.svd.mode == "merge":
            _ = self.fill_index  # before the threads, which would each build it
        return Rows.concat(each(best, slices(np.arange(self.items.active), method)))

    def _ranked(self, wanted: Array, pairs: Rows, method: Method) -> Rows:
        log = self.log
        if method.needs_expected:
            popularity = log.popularity.take(pairs.items)
            odds = pairs.with_columns(fi=(log.users - popularity) / popularity)
            pi = log.totals.derived_pi if method.pi is None else method.pi
            pairs = pairs.with_columns(expected=expected(odds, log.activity.take(wanted), pi))
        if method.svd.mode == "merge":
            return neighbours(wanted, pairs, self.items, self.fill_index, method, log.users)
        return rank(wanted, pairs, self.items, method, log.users)
