"""The steps that the DAG does in SQL, in memory: the window, `basic`, the numbering and the catalogue."""

from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from functools import cached_property
from heapq import nlargest
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covisit.memory.events import DAY, Events, places
from covisit.memory.seen import item_spans, needs_dates, pooled, seen_of
from covisit.settings import Settings, cost
from covisit_spark.errors import CovisitError
from covisit_spark.figures import Bots, Totals
from covisit_spark.kernels.core.families import with_seen
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.counting.basic import number
from covisit_spark.kernels.counting.expected import activity
from covisit_spark.runtime.match import NO_PAIRS, match_ids, require_types
from covisit_spark.settings.lists import Period
from covisit_spark.settings.prediction import told_apart


@dataclass(frozen=True)
class Interactions:
    settings: Settings  # with the sources' times settled
    catalogue: pa.Table | None
    logged: Events  # those of the window
    events: Events  # those of them that make a pair, with variants pooled
    end: float  # of the last event's day, in seconds since 1970
    histories: Rows  # a row per user code; empty for a bot
    item_table: pa.Table  # a row per item number: `item_id`, and what `describe` reads
    by_id: Array  # the item numbers, in the order of their ids
    seen: pa.Table | None = None

    def pooled(self, events: Events) -> Events:
        """Other events with the same codes, such as held-out ones, on the variants that stand for their families."""
        return pooled(events, self.catalogue, self.seen, self.settings)

    @property
    def day(self) -> date:
        return _last_day(self.end, self.settings)

    @cached_property
    def users(self) -> int:
        return int(np.count_nonzero(self.histories.lengths))

    @cached_property
    def item_ids(self) -> pa.Array:
        return self.item_table["item_id"].combine_chunks()

    @cached_property
    def numbers(self) -> Array:
        """The item number of each item code, or −1."""
        return places(self.events.item_ids, self.item_ids)

    @cached_property
    def types(self) -> tuple[str, ...]:
        """The event types that the ranker's signals tell apart."""
        if self.settings.prediction.is_plain:
            return ()
        found = self.logged.details["event"].value_counts().to_pylist()
        return told_apart({each["values"]: each["counts"] for each in found}, self.settings.event_types)

    @cached_property
    def popularity(self) -> Array:
        """L of each item that has events."""
        users = np.asarray(self.item_table["users"])
        return users[users > 0]

    @cached_property
    def totals(self) -> Totals:
        lengths = self.histories.lengths.astype(np.int64)
        return Totals(self.users, len(self.popularity), len(self.histories.items), int(lengths @ lengths))

    @property
    def bots(self) -> Bots:
        """The users who have events but no history."""
        is_empty, events, size = self.histories.lengths == 0, self.events, np.int64(len(self.events.item_ids))
        if not is_empty.any():
            return Bots()
        theirs = is_empty[events.users]
        pairs = np.unique(events.users[theirs] * size + events.items[theirs])
        users, counts = np.unique(pairs // size, return_counts=True)
        busiest = nlargest(Bots.NAMED, zip(counts.tolist(), events.user_ids.take(users).to_pylist(), strict=True))
        return Bots(len(users), len(pairs), tuple((user, items) for items, user in busiest))

    @cached_property
    def activity(self) -> Rows:
        """Per item number, the histogram of its users: `fu`, descending, and `users`."""
        pairs = self.histories
        return activity(pairs.items, pairs.spread(pairs.lengths), len(self.item_ids), len(self.popularity))

    def weighted(self, half_life_days: float | None) -> Rows:
        """The histories, with `weights` unless all are 1."""
        weights = None if self.events.weights is None else self._most(self.events.weights)
        if half_life_days and self.events.times is not None:
            weights = (1 if weights is None else weights) * 0.5 ** (self._ages / half_life_days)
        return self.histories if weights is None else self.histories.with_columns(weights=weights)

    def with_recent_users(self, days: int) -> pa.Table:
        recent = np.bincount(self.histories.items[self._ages <= days], minlength=self.item_table.num_rows)
        return self.item_table.append_column("recent_users", pa.array(recent))

    def users_in(self, period: Period) -> Array:
        """Per item number, its users with an event in the period."""
        events = self.events
        ages = np.full(len(events), np.nan) if events.times is None else (self.end - events.times) / DAY
        inside = np.where(np.isnan(ages), period.untimed, (period.until < ages) & (ages <= period.since))
        if period.types:
            inside &= events.type_places(period.types) >= 0
        return np.bincount(self._with(inside).items, minlength=len(self.item_ids))

    def met(self, types: tuple[str, ...]) -> Rows:
        """Each user's items with an event of these types, or of any."""
        return self._with(self.events.type_places(types) >= 0) if types else self.histories

    def _with(self, chosen: Array) -> Rows:
        met = np.zeros(len(self.histories.items) + 1, np.bool_)
        met[self._pair_of_event[chosen]] = True
        return self.histories.where(met[:-1])

    @cached_property
    def _ages(self) -> Array:
        """Each pair's, in days; 0 without a time."""
        if self.events.times is None:
            return np.zeros(len(self.histories.items))
        return np.asarray(np.nan_to_num(self.end - self._most(self.events.times)) / DAY)

    @cached_property
    def _pair_of_event(self) -> Array:
        """Each event's cell in the histories; one past the last for a bot's."""
        histories, size = self.histories, np.int64(len(self.item_ids))
        pairs = histories.spread(np.arange(histories.count)) * size + histories.items
        cells = np.searchsorted(pairs, self.events.users * size + self.numbers[self.events.items])
        return np.where(histories.lengths[self.events.users] > 0, cells, len(pairs))

    def _most(self, values: Array) -> Array:
        most = np.full(len(self.histories.items) + 1, np.nan)
        np.fmax.at(most, self._pair_of_event, values)
        return most[:-1]


def prepare(events: Events, catalogue: pa.Table | None, settings: Settings, day: date | None = None) -> Interactions:
    """`catalogue` is as `merge_catalogue` gives it. With `day`, the events are those of its window already."""
    settings = settings.with_times(lambda _: None if events.times is None else "time")
    logged, end = (events, _end_of(day, settings)) if day else in_window(events, settings)
    if settings.tells_types:
        logged = _typed(logged, settings)
    settings, seen = settings.on(settings.today), seen_of(logged, end, settings)
    events = pooled(logged.paired(), catalogue, seen, settings)
    if not len(events):
        raise CovisitError(NO_PAIRS)
    return numbered(logged, events, end, catalogue, settings, seen)


def numbered(
    logged: Events,
    events: Events,
    end: float,
    catalogue: pa.Table | None,
    settings: Settings,
    seen: pa.Table | None = None,
) -> Interactions:
    id_order = np.asarray(pc.sort_indices(events.item_ids), np.int64)
    limit = settings.max_user_items
    histories, codes, popularity = number(events.users, events.items, len(events.user_ids), id_order, limit)
    if not len(codes):
        raise CovisitError(f"Every user has over {limit} items. Raise max_user_items.")
    ids = events.item_ids.take(codes)
    table = pa.table({"item_id": ids, "eligible": np.ones(len(ids), bool)})
    if catalogue is not None:
        table = _listed(ids, catalogue, settings.min_catalogue_match, logged if settings.variant_of else None)
    blocked = pc.is_in(table["item_id"], pa.array(settings.block, pa.large_string()))
    table = table.set_column(1, "eligible", pc.and_not(table["eligible"].fill_null(False), blocked))
    users = np.pad(popularity, (0, table.num_rows - len(popularity)))
    if table.num_rows > len(codes):
        by_id = np.asarray(pc.sort_indices(table["item_id"]), np.int64)
    else:
        # Without items that only the catalogue has, the ids need no second sort.
        number_of = np.full(len(id_order), -1)
        number_of[codes] = np.arange(len(codes))
        by_id = number_of[id_order]
        by_id = by_id[by_id >= 0]
    table = with_seen(table, seen).append_column("users", pa.array(users))
    log = Interactions(settings, catalogue, logged, events, end, histories, table, by_id, seen)
    cost.require_affordable(settings, log.totals)
    return log


def _last_day(end: float, settings: Settings) -> date:
    """That of the last event; without times, today."""
    zone = ZoneInfo(settings.timezone)
    return (datetime.fromtimestamp(end - 1, zone) if end else datetime.now(zone)).date()


def _typed(events: Events, settings: Settings) -> Events:
    """The events, each with its type and weighed by it."""
    if "event" not in events.details:
        name = settings.sources[0].name if settings.sources else None
        events = replace(
            events, details={**events.details, "event": pa.chunked_array([pa.repeat(name or "", len(events))])}
        )
    require_types(settings.event_types, events.details["event"].unique().to_pylist())
    if not (weights := settings.event_weights):
        return events
    by_type = np.array([*weights.values(), 1.0])[events.type_places(list(weights))]
    return replace(events, weights=by_type if events.weights is None else by_type * events.weights)


def in_window(events: Events, settings: Settings) -> tuple[Events, float]:
    """The events of the last `window_days`, and the end of the last day. That is today at the latest, as in a run."""
    if events.times is None or np.isnan(events.times).all():
        return events, 0.0
    last_event_day = datetime.fromtimestamp(np.nanmax(events.times), ZoneInfo(settings.timezone)).date()
    day = min(last_event_day, settings.today)
    start = _end_of(day - timedelta(settings.window_days), settings) if settings.window_days else -np.inf
    early = events.times < start
    late = events.times >= _end_of(day, settings)
    if early.any() or late.any():
        counts = {"before_window": int(early.sum()), "after_day": int(late.sum())}
        dropped = events.dropped | {reason: count for reason, count in counts.items() if count}
        spans = [item_spans(events.take(early))] if needs_dates(settings) else []
        events = replace(events.take(~(early | late)), dropped=dropped, earlier=(*events.earlier, *spans))
    return events, _end_of(day, settings)


def _end_of(day: date, settings: Settings) -> float:
    return datetime.combine(day + timedelta(1), time(), ZoneInfo(settings.timezone)).timestamp()


def _listed(ids: pa.Array, catalogue: pa.Table, min_match: float, unpooled: Events | None) -> pa.Table:
    """The catalogue's rows for `ids`, null where it has none, and then the rest."""
    listed = catalogue["item_id"].combine_chunks()
    rows = places(ids, listed)
    met = ids if unpooled is None else unpooled.item_ids.take(np.unique(unpooled.items))
    match_ids("the log", met, listed, min_match)
    cold = catalogue.filter(places(listed, ids) < 0)
    return pa.concat_tables([catalogue.take(pa.array(rows, mask=rows < 0)).set_column(0, "item_id", ids), cold])
