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
from covisit.warehouse.build_log import BuildLog, LogEntry
from covisit_spark.settings.lists import ALL, PER_GROUP, PER_ITEM, PER_USER, group_id

Query = Mapping[str, str]
_FOUND = 50
_HISTORY = 100
_BUILDS = 15
_SUGGESTED = 12
_GROUPS = 100


class Screen(NamedTuple):
    template: str
    values: dict[str, Any]
    status: int = 200


def notice(title: str, advice: str, status: int, detail: str = "", links: Mapping[str, str] | None = None) -> Screen:
    return Screen("notice.html", {"title": title, "advice": advice, "detail": detail, "links": links or {}}, status)


def unpublished(build_log: BuildLog) -> Screen:
    advice = "Trigger the DAG, or use “covisit run”. The lists show here once a build has passed its check."
    values = notice("Nothing is published yet", advice, 200).values
    return Screen("notice.html", values | {"builds": _recent(build_log)})


def overview(release: ReleaseReader, build_log: BuildLog, query: Query) -> Screen:
    return _screen("overview", release, plots=plots.daily(build_log), builds=_recent(build_log))


def search(release: ReleaseReader, build_log: BuildLog, query: Query) -> Screen | str:
    words = query.get("q", "")
    found = release.search(words, _FOUND + 1)
    if len(found) == 1 and found[0].id in spellings(words):
        return link("item", id=found[0].id)
    return _screen("search", release, words=words, found=found[:_FOUND], more=len(found) > _FOUND)


def item(release: ReleaseReader, build_log: BuildLog, query: Query) -> Screen:
    facts, chosen = _subject(release, query)
    listed = facts.listed(chosen.id)
    items = facts.items(mentioned(listed))
    expected = facts.expected(chosen, [items[place.item_id] for place in listed if place.co])
    return _about("item", facts, chosen, listed=listed, items=items, expected=expected)


def side_by_side(release: ReleaseReader, build_log: BuildLog, query: Query) -> Screen:
    from covisit.page import compare

    facts, chosen = _subject(release, query)
    choices = compare.Choices(_counting(facts), build_log)
    sides = choices.lists(chosen, query.get("left"), query.get("right"))
    return _about("compare", facts, chosen, choices=choices, sides=sides, common=compare.common(*sides))


def why(release: ReleaseReader, build_log: BuildLog, query: Query) -> Screen:
    from covisit.explain.verdict import explain

    (facts, chosen) = _subject(release, query)
    other = query.get("other", "")
    found = release.search(other, _SUGGESTED) if other else []
    is_exact = bool(found) and found[0].id in spellings(other)
    if not other or (len(found) > 1 and not is_exact):
        return _about("why", facts, chosen, other=other, verdict=None, found=found)
    verdict = explain(_counting(facts), chosen.id, found[0].id if found else other)
    return _about("why", facts, chosen, other=other, verdict=verdict, found=[], is_guess=found and not is_exact)


def user(release: ReleaseReader, build_log: BuildLog, query: Query) -> Screen:
    typed = query.get("id", "")
    for user_id in filter(None, spellings(typed)):
        if history := release.rows("history", user_id=user_id, limit=_HISTORY):
            break
    else:
        screen = _screen("users", release, user_id=typed, some=release.rows("some_users", limit=_SUGGESTED))
        return screen._replace(status=404 if typed else 200)
    lists = {each: release.listed(each, user_id) for each in release.lists(PER_USER)}
    items = release.items(mentioned(*lists.values()) | {visit["item_id"] for visit in history})
    zone = ZoneInfo(release.settings.timezone)
    for visit in history:
        visit["time"] = None if visit["last_time"] is None else datetime.fromtimestamp(visit["last_time"] / 1000, zone)
    return _screen("user", release, user_id=user_id, history=history, found=lists, items=items)


def charts(release: ReleaseReader, build_log: BuildLog, query: Query) -> Screen:
    group = group_id(query.get("group", ALL))
    found = {each: release.listed(each, group) for each in release.lists(PER_GROUP)}
    groups = {row["group_id"] for each in found for row in release.rows("groups", list=each, limit=_GROUPS)}
    items = release.items(mentioned(*found.values()))
    others = sorted(groups - {ALL})[:_GROUPS]
    return _screen("charts", release, group=group, groups=[ALL, *others], found=found, items=items)


def _subject(release: ReleaseReader, query: Query) -> tuple[ListReader, Item]:
    """The list and the item that a URL names. Forms quote the id, as a browser would alter its NULs and newlines."""
    facts = ListReader(release, release.definition(query.get("list"), PER_ITEM))
    return facts, release.item(query.get("id") or unquote(query.get("quoted", "")))


def _counting(facts: ListReader) -> ListReader:
    """A further list can be counted only by Spark, which the page does not use."""
    from covisit.explain.users import UserCounts  # numba stays out of the API server until someone asks

    return facts if facts.definition.recipe else UserCounts(facts.release, facts.definition)


def _about(template: str, facts: ListReader, item: Item, **values: Any) -> Screen:
    item_lists = facts.release.lists(PER_ITEM)
    return _screen(template, facts.release, item=item, list=facts.definition, item_lists=item_lists, **values)


def _screen(template: str, release: ReleaseReader, **values: Any) -> Screen:
    frame = {"release": release.entry, "settings": release.settings, "definitions": release.definitions}
    return Screen(f"{template}.html", frame | values)


def _recent(build_log: BuildLog) -> list[LogEntry]:
    return sorted(build_log.latest.values(), key=lambda entry: (entry.recency, entry.entry_id), reverse=True)[:_BUILDS]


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
