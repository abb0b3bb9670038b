"""The `seen` step in memory: each item's own users and its first and last event, and the pooling of variants."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covisit.memory.events import DAY, Events, places
from covisit.settings import Settings
from covisit_spark.kernels.core.families import with_earlier, with_seen
from covisit_spark.kernels.counting.log import Log
from covisit_spark.kernels.lists.roster import counted_as, roster_of


def needs_dates(settings: Settings) -> bool:
    return any(definition.method.needs_dates for definition in settings.possible_definitions)


def item_spans(events: Events) -> pa.Table:
    """Each item's `first` and `last` time, for events before the window. Returns do not count. Bots' events do."""
    events = _without_returns(events)
    first, last = np.full((2, len(events.item_ids)), np.nan)
    if events.times is not None:
        np.fmin.at(first, events.items, events.times)
        np.fmax.at(last, events.items, events.times)
    return pa.table({"item_id": events.item_ids, "first": first, "last": last}).filter(~np.isnan(first))


def seen_of(events: Events, end: float, settings: Settings) -> pa.Table | None:
    """None unless a list needs it. Guests' events count. Returns and bots' do not."""
    if not any(definition.method.needs_seen for definition in settings.definitions):
        return None
    events = _without_returns(events)
    size, is_user = len(events.item_ids), events.users >= 0
    users, items = np.divmod(np.unique(events.users[is_user].astype(np.int64) * size + events.items[is_user]), size)
    is_bot = np.bincount(users, minlength=len(events.user_ids) + 1) > (settings.max_user_items or size)
    events = events.take(~is_bot[events.users])
    days = np.full(len(events), np.nan) if events.times is None else (end - events.times) / DAY
    age, idle = np.full((2, size), np.nan)
    np.fmax.at(age, events.items, np.nan_to_num(days, nan=np.inf))
    np.fmin.at(idle, events.items, np.nan_to_num(days))
    own_users = np.bincount(items[~is_bot[users]], minlength=size)
    seen = pa.table({"item_id": events.item_ids, "own_users": own_users, "age": age, "idle": idle})
    if not events.earlier:
        return seen
    spans = pa.concat_tables(events.earlier)
    age = (end - spans["first"].to_numpy()) / DAY
    idle = (end - spans["last"].to_numpy()) / DAY
    return with_earlier(seen, pa.table({"item_id": spans["item_id"], "age": age, "idle": idle}))


def _without_returns(events: Events) -> Events:
    return events.take(~(np.asarray(events.details["quantity"]) <= 0)) if "quantity" in events.details else events


def pooled(events: Events, catalogue: pa.Table | None, seen: pa.Table | None, settings: Settings) -> Events:
    """The events, each on the variant that stands for its item's family."""
    if not settings.variant_of:
        return events
    roster = with_seen(roster_of(events.item_ids, catalogue), seen)
    ids = roster["item_id"].combine_chunks()
    heads = ids.take(counted_as(roster, settings)[places(events.item_ids, ids)])
    known = pc.unique(pa.concat_arrays([events.item_ids, heads]))  # the codes that there were stay
    return replace(events, items=places(heads, known)[events.items], item_ids=known)


def pooled_log(log: Log, ids: pa.Array, catalogue: pa.Table | None, settings: Settings) -> Log:
    """A sample of the packed log, each event on the variant that has most of its family's events in that sample."""
    if not settings.variant_of:
        return log
    met, counts = np.unique(log.events.items, return_counts=True)
    roster = roster_of(ids.take(met), catalogue)
    roster = roster.take(places(ids.take(met), roster["item_id"].combine_chunks())).append_column("own_users", [counts])
    heads = np.zeros(len(ids), np.int32)
    heads[met] = met[counted_as(roster, settings)]
    return log._replace(events=log.events.with_columns(items=heads[log.events.items]))
