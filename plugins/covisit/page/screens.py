"""What each screen of the page shows. One takes the live release, the build log and the URL's query."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from covisit.explain.facts import Item, mentioned
from covisit.explain.reader import ListReader, ReleaseReader
from covisit.page import plots
from covisit.page.html import link
from covisit.text import spellings
from covisit.warehouse.base import Row
from covisit.warehouse.build_log import BuildLog, LogEntry
from covisit_spark.settings.lists import ALL, PER_GROUP, PER_ITEM, PER_USER, group_id

Query = Mapping[str, str]
_MAX_RESULTS = 50
_MAX_HISTORY = 100
_MAX_BUILDS = 15
_MAX_SUGGESTIONS = 12
_MAX_GROUPS = 100


class Screen(NamedTuple):
    """A template, the values to render it with, and the HTTP status."""

    template: str
    values: dict[str, Any]
    status: int = 200


def notice(title: str, advice: str, status: int, detail: str = "", links: Mapping[str, str] | None = None) -> Screen:
    """A screen with only a message. `links` are URLs by their text."""
    return Screen("notice.html", {"title": title, "advice": advice, "detail": detail, "links": links or {}}, status)


def unpublished(build_log: BuildLog) -> Screen:
    """What every screen shows until a build is live."""
    advice = "Trigger the DAG, or use “covisit run”. The lists show here once a build has passed its check."
    values = notice("Nothing is published yet", advice, 200).values
    return Screen("notice.html", values | {"builds": _recent_builds(build_log)})


def overview(release: ReleaseReader, build_log: BuildLog, query: Query) -> Screen:
    """The live release, plots of the daily figures, and the recent builds."""
    return _screen("overview", release, plots=plots.daily(build_log), builds=_recent_builds(build_log))


def search(release: ReleaseReader, build_log: BuildLog, query: Query) -> Screen | str:
    """The items that match the words in `q`. If the only match has that very id, redirect to it."""
    words = query.get("q", "")
    found = release.search(words, _MAX_RESULTS + 1)
    if len(found) == 1 and found[0].id in spellings(words):
        return link("item", id=found[0].id)
    return _screen("search", release, words=words, found=found[:_MAX_RESULTS], more=len(found) > _MAX_RESULTS)


def item(release: ReleaseReader, build_log: BuildLog, query: Query) -> Screen:
    """An item's list, with the counts behind each entry."""
    facts, chosen = _list_and_item(release, query)
    listed = facts.listed(chosen.id)
    items = facts.items(mentioned(listed))
    expected = facts.expected(chosen, [items[place.item_id] for place in listed if place.co])
    return _item_screen("item", facts, chosen, listed=listed, items=items, expected=expected)


def side_by_side(release: ReleaseReader, build_log: BuildLog, query: Query) -> Screen:
    """An item's list under two builds or measures, `left` and `right`."""
    from covisit.page import compare

    facts, chosen = _list_and_item(release, query)
    choices = compare.Choices(_with_counts(facts), build_log)
    sides = choices.lists(chosen, query.get("left"), query.get("right"))
    return _item_screen("compare", facts, chosen, choices=choices, sides=sides, common=compare.common(*sides))


def why(release: ReleaseReader, build_log: BuildLog, query: Query) -> Screen:
    """Why the item `other` is, or is not, in an item's list. If several items match `other`, offer them."""
    from covisit.explain.verdict import explain

    facts, chosen = _list_and_item(release, query)
    other = query.get("other", "")
    found = release.search(other, _MAX_SUGGESTIONS) if other else []
    is_exact = bool(found) and found[0].id in spellings(other)
    if not other or (len(found) > 1 and not is_exact):
        return _item_screen("why", facts, chosen, other=other, verdict=None, found=found)
    verdict = explain(_with_counts(facts), chosen.id, found[0].id if found else other)
    return _item_screen("why", facts, chosen, other=other, verdict=verdict, found=[], is_guess=found and not is_exact)


def user(release: ReleaseReader, build_log: BuildLog, query: Query) -> Screen:
    """A user's history and lists. Without a known `id`, suggest some users."""
    typed = query.get("id", "")
    for user_id in spellings(typed):
        if user_id and (history := release.rows("history", user_id=user_id, limit=_MAX_HISTORY)):
            return _user_screen(release, user_id, history)
    screen = _screen("users", release, user_id=typed, some=release.rows("some_users", limit=_MAX_SUGGESTIONS))
    return screen._replace(status=404 if typed else 200)


def _user_screen(release: ReleaseReader, user_id: str, history: list[Row]) -> Screen:
    lists = {definition: release.listed(definition, user_id) for definition in release.lists(PER_USER)}
    items = release.items(mentioned(*lists.values()) | {visit["item_id"] for visit in history})
    zone = ZoneInfo(release.settings.timezone)
    for visit in history:
        milliseconds = visit["last_time"]
        visit["time"] = None if milliseconds is None else datetime.fromtimestamp(milliseconds / 1000, zone)
    return _screen("user", release, user_id=user_id, history=history, found=lists, items=items)


def charts(release: ReleaseReader, build_log: BuildLog, query: Query) -> Screen:
    """Every chart of one `group`, with links to the other groups."""
    group = group_id(query.get("group", ALL))
    found = {each: release.listed(each, group) for each in release.lists(PER_GROUP)}
    groups = {row["group_id"] for each in found for row in release.rows("groups", list=each, limit=_MAX_GROUPS)}
    items = release.items(mentioned(*found.values()))
    others = sorted(groups - {ALL})[:_MAX_GROUPS]
    return _screen("charts", release, group=group, groups=[ALL, *others], found=found, items=items)


def _list_and_item(release: ReleaseReader, query: Query) -> tuple[ListReader, Item]:
    """The list and the item that a URL names. Forms quote the id, as a browser would alter its NULs and newlines."""
    facts = ListReader(release, release.definition(query.get("list"), PER_ITEM))
    return facts, release.item(query.get("id") or unquote(query.get("quoted", "")))


def _with_counts(facts: ListReader) -> ListReader:
    """A reader that can also count pairs again. Other lists than similar items would need Spark for that."""
    from covisit.explain.users import UserCounts  # numba stays out of the API server until someone asks

    return facts if facts.definition.recipe else UserCounts(facts.release, facts.definition)


def _item_screen(template: str, facts: ListReader, item: Item, **values: Any) -> Screen:
    item_lists = facts.release.lists(PER_ITEM)
    return _screen(template, facts.release, item=item, list=facts.definition, item_lists=item_lists, **values)


def _screen(template: str, release: ReleaseReader, **values: Any) -> Screen:
    frame = {"release": release.entry, "settings": release.settings, "definitions": release.definitions}
    return Screen(f"{template}.html", frame | values)


def _recent_builds(build_log: BuildLog) -> list[LogEntry]:
    newest_first = sorted(build_log.latest.values(), key=lambda entry: (entry.recency, entry.entry_id), reverse=True)
    return newest_first[:_MAX_BUILDS]


#: The screens that show how many shared users were expected by chance.
USING_SIM = ("item", "compare", "why")
#: By the last part of the URL. A screen that returns text redirects there.
SCREENS: dict[str, Callable[[ReleaseReader, BuildLog, Query], Screen | str]] = {
    "": overview,
    "search": search,
    "item": item,
    "compare": side_by_side,
    "why": why,
    "user": user,
    "charts": charts,
}
