"""Pins and boosts end by the clock, whether or not a new release comes."""

from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

from covisit.settings import Settings


def now() -> datetime:
    return datetime.now(UTC)


class Expiry:
    """Of the pins and boosts that a release was built with. Each lasts until its `until` ends, in the shop's zone."""

    def __init__(self, built: Settings) -> None:
        self._zone = ZoneInfo(built.timezone)
        self._pins = {(pin.list, pin.key, pin.item) for pin in built.pin}
        #: The earliest `until`, by list and key. None stands for all lists, or all keys.
        self._last_days: dict[tuple[str | None, str | None], date] = {}
        scoped = [((pin.list, pin.key), pin.until) for pin in built.pin]
        for scope, until in [*scoped, *(((boost.list, None), boost.until) for boost in built.boost)]:
            if until:
                self._last_days[scope] = min(until, self._last_days.get(scope, until))

    def today(self) -> date:
        return now().astimezone(self._zone).date()

    def affects(self, name: str, key: str) -> bool:
        """Whether a pin or a boost of this stored list has ended."""
        scopes = ((name, key), (name, None), (None, None))
        return any(self._last_days[scope] < self.today() for scope in scopes if scope in self._last_days)

    def was_pinned(self, name: str, key: str, item: str) -> bool:
        return (name, key, item) in self._pins or (name, None, item) in self._pins
