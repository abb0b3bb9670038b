"""The window of a log in memory: the last `window_days` days, which the lists are made from."""

from dataclasses import replace
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from covisit.memory.events import Events
from covisit.memory.seen import item_spans, needs_dates
from covisit.settings import Settings


def in_window(events: Events, settings: Settings) -> tuple[Events, float]:
    """Give the events of the last `window_days`, and the time at which the window ends.

    It ends with the last event's day, or with today if that is earlier, as in a run. Without times it ends at 0.
    """
    if events.times is None or np.isnan(events.times).all():
        return events, 0.0
    last_event_day = datetime.fromtimestamp(np.nanmax(events.times), ZoneInfo(settings.timezone)).date()
    day = min(last_event_day, settings.today)
    start = end_of_day(day - timedelta(settings.window_days), settings) if settings.window_days else -np.inf
    end = end_of_day(day, settings)
    is_early = events.times < start
    is_late = events.times >= end
    if not (is_early.any() or is_late.any()):
        return events, end

    counts = {"before_window": int(is_early.sum()), "after_day": int(is_late.sum())}
    dropped = events.dropped | {reason: count for reason, count in counts.items() if count}
    earlier = events.earlier
    if needs_dates(settings):
        earlier = (*earlier, item_spans(events.take(is_early)))
    return replace(events.take(~(is_early | is_late)), dropped=dropped, earlier=earlier), end


def end_of_day(day: date, settings: Settings) -> float:
    """The midnight that follows `day` in the shop's time zone, in seconds since 1970."""
    return datetime.combine(day + timedelta(1), time(), ZoneInfo(settings.timezone)).timestamp()


def last_day(end: float, settings: Settings) -> date:
    """The last day of the window that ends at `end`. For a log without times it is today."""
    zone = ZoneInfo(settings.timezone)
    return (datetime.fromtimestamp(end - 1, zone) if end else datetime.now(zone)).date()
