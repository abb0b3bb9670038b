"""Why an item is, or is not, in a chart or in a user's "buy again": lists in which an item scores by itself."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pyarrow as pa

from covisit.explain.cut import Cut, scores
from covisit.explain.facts import Facts, Item, Listed, Reason, find
from covisit.explain.families import pooled
from covisit.explain.merchandising import merchandised
from covisit.explain.neighbourhood import Ranking
from covisit.explain.reader import ListReader
from covisit.explain.rules import broken, quoted
from covisit.explain.verdict import Verdict
from covisit.text import label
from covisit_spark.errors import CovisitError
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.lists.chart import chart_scores
from covisit_spark.runtime.engine import Engine
from covisit_spark.settings.lists import ALL, HISTORY, Chart, Reorder, group_id
from covisit_spark.steps import chart, reorder

#: Every candidate whatever the rules, and what keeps the item in question from being one.
Tally = tuple[list[Listed], list[Reason]]
#: Gives the item table, and its items' users in each of a chart's periods.
Charted = Callable[[Chart], tuple[pa.Table, list[Array]]]
#: Gives the score of every item of a user's orders.
Ordered = Callable[[str], dict[str, float]]


def explain(facts: ListReader, key: str, other_id: str, engine: Engine) -> Verdict:
    """`key` is the chart's group, or the user."""
    job = facts.release.job
    definition = facts.definition
    charted = partial(chart.read_users, engine, job, definition.method)
    return reason(facts, key, other_id, charted, partial(reorder.scores_of, engine, job, definition))


def reason(facts: Facts, key: str, other_id: str, charted: Charted, ordered: Ordered) -> Verdict:
    recipe = facts.definition.recipe
    method = facts.definition.method
    key = facts.definition.stored_key(key)
    # With no users, ties go to the smaller id, as they do in these lists.
    items = {item.id: replace(item, users=0) for item in pooled(facts).items(None).values()}
    owner = Item(key, attributes=dict.fromkeys(name for item in items.values() for name in item.attributes))
    if other_id not in items:
        return Verdict.unknown(owner, other_id)
    other = items[other_id]
    listed = facts.listed(key)
    if isinstance(recipe, Chart):
        places, lacks = _charted(facts, recipe, key, other, items, charted)
    else:
        assert isinstance(recipe, Reorder)
        places, lacks = _ordered(recipe, key, other, ordered(key))
    ranking = Ranking(facts.definition, owner, items, (place for place in places if place.item_id in items))
    cut = Cut(facts, ranking, key, other, listed, items)
    if place := find(listed, other_id):
        reasons = [Reason("listed", f"{scores(place, cut.among(place))}.")]
    else:
        # The key is no item, so it has no family; and a variant's counts are its head's.
        reasons = [*broken(method, replace(owner, id=""), other), *lacks * (not other.head)] or list(cut.reasons())
    return Verdict(owner, other, place, merchandised(facts.definition, key, other, place, reasons))


def _charted(facts: Facts, recipe: Chart, group: str, other: Item, items: dict[str, Item], charted: Charted) -> Tally:
    name = facts.definition.name
    values = {item.id: item.attributes.get(recipe.by or "") for item in items.values()}
    members = {item for item, value in values.items() if group == ALL or (value and group == group_id(value))}
    if not members:
        groups = f"`{ALL}` or a value of {recipe.by}" if recipe.by else f"`{ALL}`"
        raise CovisitError(f"{name} has no group '{label(group)}'. As A, give {groups}.")
    item_table, users = charted(recipe)
    figures = (*users, chart_scores(users, facts.definition.method, recipe))
    counted = dict(
        zip(item_table["item_id"].to_pylist(), zip(*(f.tolist() for f in figures), strict=True), strict=True)
    )
    places = [
        Listed(0, item, score, "")
        for item, (now, *_, score) in counted.items()
        if item in members and now >= recipe.min_users and score > 0
    ]

    (now, *before, score) = counted.get(other.id, [0] * len(figures))
    lacks = []
    if recipe.by and other.id not in members:
        lacks.append(Reason("by", f"Its {recipe.by} is {quoted(other.attributes[recipe.by])}."))
    had = f"{now:,} users{_with(recipe.to)} in the last {recipe.days:,} days"
    if now < recipe.min_users:
        lacks.append(Reason("min_users", f"It has {had}, and needs {recipe.min_users:,}."))
    if before and score <= 0:
        lacks.append(Reason("not rising", f"It has {had}, and {before[0]:,} in as many days before."))
    return places, lacks


def _ordered(recipe: Reorder, user: str, other: Item, found: dict[str, float]) -> Tally:
    never = f"No order of {label(user)} in the window holds it{_with(recipe.to)}. Bots and returns do not count."
    places = [Listed(0, item, score, HISTORY) for item, score in found.items()]
    return places, [] if other.id in found else [Reason("not ordered", never)]


def _with(types: tuple[str, ...]) -> str:
    return f" with a {' or '.join(types)} event" if types else ""
