"""`covisit.fit`: the DAG's lists from a frame, by the same kernels in one process."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from covisit import config
from covisit.files import read_catalogue, warn_of_idle
from covisit.memory import results
from covisit.memory.events import encode_events, merge_catalogue, places
from covisit.memory.frames import Frame, id_texts
from covisit.memory.further import Further
from covisit.memory.interactions import Interactions, prepare
from covisit.memory.threads import CORES, each, factors, one_blas_thread, slices
from covisit.settings import Settings
from covisit_spark.errors import CovisitError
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
from covisit_spark.settings.inputs import DETAILS, Catalogue, snake
from covisit_spark.settings.lists import PER_ITEM, Grouping
from covisit_spark.settings.method import Blend, Method, Svd, Trend

logger = logging.getLogger(__name__)
#: The settings that bear on lists made in memory.
USED = {*vars(Method()), "min_catalogue_match", "window_days", "timezone", "max_work", "steps"}
USED |= {"lists", "event_weights", "session_gap_minutes"}
T = TypeVar("T")
R = TypeVar("R")


def fit(
    frame: Any,
    *,
    catalogue: Any = None,
    user: str | None = None,
    item: str | None = None,
    time: str | None = None,
    weight: str | None = None,
    event: str | None = None,
    session: str | None = None,
    order: str | None = None,
    position: str | None = None,
    quantity: str | None = None,
    time_format: str | None = None,
    ignore_users: Iterable[object] = (),
    trim: bool = False,
    **settings: Any,
) -> "Model":
    """Recommend from a pandas, Arrow or polars frame of events.

    It is read as a file with the same header would be. `user`, `item`, `time` and `weight` name its columns, where
    their names are not usual ones. `event`, `session`, `order`, `position` and `quantity` are read only when named.
    `time_format`, `ignore_users` and `trim` are as in a source. `catalogue` is a frame with item_id, optionally
    eligible, and any attributes. The other keywords are settings, with sections as dicts: `svd={"rank": 32}`.
    """
    labels = (user, item, time, event, session, order, position, quantity, time_format)
    keys = zip(("user", "item", "time", *DETAILS, "time_format"), labels, strict=True)
    ignored = id_texts([ignore_users] if isinstance(ignore_users, str | int) else ignore_users).to_pylist()
    source = {"name": "events", "path": "the frame", "ignore_users": ignored, "trim": trim}
    parsed = _parsed(settings, source | {key: str(label) for key, label in keys if label is not None})
    events = encode_events(frame, parsed, parsed.sources[0], None if weight is None else str(weight))
    warn_of_idle(parsed, catalogue is not None)
    if catalogue is not None:
        catalogue = read_catalogue(Catalogue(trim=trim), parsed.columns, Frame(catalogue, "The catalogue"))
        catalogue = merge_catalogue(catalogue)
        if not pc.any(catalogue["eligible"]).as_py():
            logger.warning("No item is eligible, so every list is empty. Check the catalogue's `eligible` column.")
    log = prepare(events, catalogue, parsed)
    if bots := log.bots:
        logger.warning("%s users have more than max_user_items items, and are left out as bots.", f"{bots:,}")
    return Model(log, parsed.method)


def _parsed(settings: dict[str, Any], source: dict[str, Any]) -> Settings:
    """A whole config may be passed. What it says of the DAG alone is refused, or among other settings warned of."""
    parsed = config.parse(settings | {"sources": [source]})
    if idle := [name for name in settings if name not in USED]:
        message = f"Only the DAG uses {' and '.join(idle)}: fit reads the frame that it is given, and stores nothing."
        if len(idle) == len(settings):
            raise CovisitError(f"{message} Remove it, or use `covisit run`.")
        logger.warning("%s", message)
    return parsed.respelled(snake)


class Model:
    """Each part is computed when it is first needed, on all cores, and then kept."""

    def __init__(self, log: Interactions, method: Method, keep_counts: bool = False) -> None:
        """`keep_counts` spends memory to let `varied` models rank the same counts by another measure."""
        self.log, self.method, self._keep_counts = log, method, keep_counts
        self.items = describe(
            log.with_recent_users(method.trend.days) if method.trend.power else log.item_table, method
        )
        self.further = Further(log)
        self._parts: dict[str, tuple[object, Any]] = {}
        self._factors: dict[Svd, tuple[Array, Array, Array]] = {}

    def __repr__(self) -> str:
        return f"<covisit model of {self.log.users:,} users; columns {self.columns}; dropped {self.dropped}>"

    @property
    def columns(self) -> dict[str, str]:
        """The frame's column that was read for each role, such as {"user": "CustomerID", "item": "StockCode"}."""
        return dict(self.log.events.columns)

    @property
    def dropped(self) -> dict[str, int]:
        """How many of the frame's rows were left out, by reason."""
        return dict(self.log.logged.dropped)

    def similar_items(self) -> pd.DataFrame:
        """item_id, rank, similar_id, score, source and co_count, by id and rank."""
        return self._similar_items.copy()

    def user_recommendations(self) -> pd.DataFrame:
        """user_id, rank, item_id, score, source and because_id, by id and rank."""
        return self._user_recommendations.copy()

    def recommend(self, items: Iterable[object]) -> pd.DataFrame:
        """rank, item_id, score, source and because_id for a basket. Unknown items are ignored."""
        if isinstance(items, str | int):
            raise CovisitError(f"Give the basket as a list, such as [{items!r}].")
        numbers = places(id_texts(items), self.log.item_ids)
        basket = np.unique(numbers[numbers >= 0])
        history = Rows(np.array([0, len(basket)]), {"items": basket})
        lists = recommend(history, self.stored, self.items, self.fill_index, self.method)
        return results.frame([results.explained(lists, self.log.item_ids, self.method)]).copy()

    def varied(self, method: Method) -> "Model":
        """The same log under other settings of the measure, the SVD or the blend, reusing whatever still holds."""
        model = Model(self.log, method, self._keep_counts)
        model._parts, model._factors, model.further = dict(self._parts), self._factors, self.further
        return model

    def item_lists(self, wanted: Array) -> Rows:
        """The published lists of some item numbers."""
        return Rows.concat(self._item_lists(wanted, lambda _, lists: lists))

    def _item_lists(self, wanted: Array, finish: Callable[[Array, Rows], R]) -> list[R]:
        method, fill_index = self.method, self.fill_index
        if method.neighbours != "all":
            method = replace(method, neighbours=method.top_n)  # the rest would be counted only to be cut
        counter = self._counter(method)

        def lists(some: Array) -> R:
            ranked = self._ranked(some, counter.count(some), method)
            return finish(some, similar_lists(some, ranked, self.items, fill_index, method))

        return each(lists, slices(wanted, method))

    def user_lists(self, users: Array, explain: bool = True) -> Rows:
        """The lists of some user codes."""
        histories = self._part("histories", self.method.half_life_days, self.log.weighted)
        stored, fill_index = self.stored, self.fill_index

        def lists(some: Array) -> Rows:
            return recommend(histories.take(some), stored, self.items, fill_index, self.method, explain)

        return Rows.concat(each(lists, np.array_split(users, max(1, min(4 * CORES, len(users) // 256)))))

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
            self._parts[name] = settings, make(settings)
        return cast(R, self._parts[name][1])

    def _fill_index(self) -> FillIndex:
        if not self.method.needs_svd:
            return build_fill_index(None, None, None, self.items, self.method)
        with one_blas_thread():
            if self.method.svd not in self._factors:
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

    @cached_property
    def _similar_items(self) -> pd.DataFrame:
        def columns(some: Array, lists: Rows) -> results.Columns:
            return results.per_item(some, lists, self.log.item_ids, self.method)

        return results.frame(self._item_lists(self.log.by_id, columns))

    @cached_property
    def _user_recommendations(self) -> pd.DataFrame:
        ids = self.log.events.user_ids
        users = np.asarray(pc.sort_indices(ids), np.int64)
        users = users[self.log.histories.lengths[users] > 0]
        lists = self.user_lists(users)
        owners = {"user_id": ids.take(lists.spread(users))}
        return results.frame([owners | results.explained(lists, self.log.item_ids, self.method)])

    # Last, since within the class it hides the built-in of its name.
    def list(self, name: str) -> pd.DataFrame:
        """Any list by its name, by key and rank. `bought_together` has the columns of `similar_items`, for example."""
        definition = self.log.settings.definition(name)
        if definition.recipe is None:
            return self.similar_items() if definition.shape == PER_ITEM else self.user_recommendations()
        return self._part(f"list {name}", definition, self.further.frame).copy()
