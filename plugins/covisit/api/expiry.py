"""Pins and boosts end by the clock, whether or not a new release comes."""

from datetime import date

from covisit.settings import Settings

#: A list's name and a key. None stands for all lists, or all keys.
_Scope = tuple[str | None, str | None]


class Expiry:
    """When a release's pins and boosts end. Each lasts to the end of its `until` day, in the shop's time zone."""

    def __init__(self, settings: Settings) -> None:
        """`settings` are those that the release was built with."""
        self._settings = settings
        self._pins = {(pin.list, pin.key, pin.item) for pin in settings.pin}
        self._earliest_until: dict[_Scope, date] = {}
        for pin in settings.pin:
            self._add((pin.list, pin.key), pin.until)
        for boost in settings.boost:
            self._add((boost.list, None), boost.until)

    def affects(self, name: str, key: str) -> bool:
        """Whether a pin or a boost of this stored list has ended."""
        for scope in ((name, key), (name, None), (None, None)):
            until = self._earliest_until.get(scope)
            if until and until < self._settings.today:
                return True
        return False

    def was_pinned(self, name: str, key: str, item: str) -> bool:
        """Whether the release was built with this item pinned in this list, even if the pin has since ended."""
        return (name, key, item) in self._pins or (name, None, item) in self._pins

    def _add(self, scope: _Scope, until: date | None) -> None:
        if until:
            self._earliest_until[scope] = min(until, self._earliest_until.get(scope, until))
