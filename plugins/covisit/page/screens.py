"""What each screen of the page shows. One takes the live release, the build log and the URL's query."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from covisit.explain.reader import ReleaseReader, mentioned, require
from covisit.page import compare, plots
from covisit.page.html import link
from covisit.warehouse.ledger import Entry, Ledger
from covisit_spark.settings.lists import PER_USER

Query = Mapping[str, str]
_FOUND, _HISTORY, _BUILDS, _SUGGESTED = 50, 100, 15, 12


class Screen(NamedTuple):
    template: str
    values: dict[str, Any]
    status: int = 200


def notice(title: str, advice: str, status: int, detail: str = "") -> Screen:
    return Screen("notice.html", {"title": title, "advice": advice, "detail": detail}, status)


def unpublished(ledger: Ledger) -> Screen:
    advice = "Trigger the DAG, or use “covisit run”. The lists show here once a build has passed its check."
    values = notice("Nothing is published yet", advice, 200).values
    return Screen("notice.html", values | {"builds": _recent(ledger)})


def overview(release: ReleaseReader, ledger: Ledger, query: Query) -> Screen:
    return _screen("overview", release, plots=plots.daily(ledger), builds=_recent(ledger))


def search(release: ReleaseReader, ledger: Ledger, query: Query) -> Screen | str:
    words = query.get("q", "")
    found = release.search(words, _FOUND + 1)
    if words and len(found) == 1:
        return link("item", id=found[0].id)
    return _screen("search", release, words=words, found=found[:_FOUND], more=len(found) > _FOUND)


def item(release: ReleaseReader, ledger: Ledger, query: Query) -> Screen:
    item_id = query.get("id", "")
    listed = release.similar(item_id)
    items = release.items({item_id, *mentioned(listed)})
    chosen = require(items, item_id)
    expected = release.expected(chosen, [items[place.item_id] for place in listed if place.co])
    return _screen("item", release, item=chosen, listed=listed, items=items, expected=expected)


def side_by_side(release: ReleaseReader, ledger: Ledger, query: Query) -> Screen:
    item_id, choices = query.get("id", ""), compare.Choices(release, ledger)
    chosen = require(release.items([item_id]), item_id)
    sides = choices.lists(chosen, query.get("left"), query.get("right"))
    return _screen("compare", release, item=chosen, choices=choices, sides=sides, common=compare.common(*sides))


def why(release: ReleaseReader, ledger: Ledger, query: Query) -> Screen:
    from covisit.explain.verdict import explain  # numba stays out of the API server until someone asks

    item_id, other = query.get("id", ""), query.get("other", "")
    found = release.search(other, _SUGGESTED) if other else []
    if other and (len(found) < 2 or found[0].id == other):
        verdict = explain(release, item_id, found[0].id if found else other)
        return _screen("why", release, item=verdict.item, other=other, verdict=verdict, found=[])
    chosen = require(release.items([item_id]), item_id)
    return _screen("why", release, item=chosen, other=other, verdict=None, found=found)


def user(release: ReleaseReader, ledger: Ledger, query: Query) -> Screen:
    user_id = query.get("id", "")
    history = release.rows("history", user_id=user_id, limit=_HISTORY) if user_id else []
    if not history:
        screen = _screen("users", release, user_id=user_id, some=release.rows("some_users", limit=_SUGGESTED))
        return screen._replace(status=404 if user_id else 200)
    lists, zone = (
        {each: release.listed(each, user_id) for each in release.lists(PER_USER)},
        ZoneInfo(release.settings.timezone),
    )
    items = release.items(mentioned(*lists.values()) | {visit["item_id"] for visit in history})
    for visit in history:
        visit["time"] = None if visit["last_time"] is None else datetime.fromtimestamp(visit["last_time"] / 1000, zone)
    return _screen("user", release, user_id=user_id, history=history, found=lists, items=items)


def _screen(template: str, release: ReleaseReader, **values: Any) -> Screen:
    return Screen(f"{template}.html", {"release": release.entry, "settings": release.settings, **values})


def _recent(ledger: Ledger) -> list[Entry]:
    return sorted(ledger.latest.values(), key=lambda entry: (entry.recency, entry.entry_id), reverse=True)[:_BUILDS]


#: By the last part of the URL. A screen that returns text redirects there.
SCREENS: dict[str, Callable[[ReleaseReader, Ledger, Query], Screen | str]] = {
    "": overview,
    "search": search,
    "item": item,
    "compare": side_by_side,
    "why": why,
    "user": user,
}
