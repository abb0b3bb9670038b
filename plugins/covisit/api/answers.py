"""The lists that the routes give."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json
from starlette.exceptions import HTTPException

from covisit.api import revision
from covisit.api.live import Edition, Live
from covisit.api.schema import MOST_ITEMS, Lookup, Wanted
from covisit.api.storefront import Entries, Storefront
from covisit.memory.recommender import Wish
from covisit.settings.lists import define
from covisit.stores.base import HISTORIES
from covisit_spark.errors import CovisitError
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.settings.lists import ALL, BEST_SELLERS, PER_GROUP, PER_ITEM, PER_USER, Shape, definitions
from covisit_spark.settings.merchandising import USER_RECOMMENDATIONS
from covisit_spark.settings.method import Method
from covisit_spark.settings.reading import shown

Answer = dict[str, Any]
#: Of the item lists and charts that were read last. Each takes about 300 bytes.
KEPT_ENTRIES = 200_000


async def stored(live: Live, name: str, lookup: Lookup, edition: Edition) -> Answer:
    shape = _shape(edition, name, 404)
    key = ALL if lookup.key is None and shape == PER_GROUP else lookup.key
    if key is None:
        raise HTTPException(422, f"key: give the {shape.key} whose list it is, as in /v1/lists/{name}?key=ID.")
    entries = await _entries(live, edition, name, key)
    if entries is None and edition.model:
        release_id, model = await live.model(edition, or_earlier=True)
        return _best_sellers(release_id, model, name, Wish(lookup.n, model.allowed(lookup.exclude, {})))
    if entries is None:
        entries = await _entries(live, edition, BEST_SELLERS, ALL) or []
    if edition.model and revision.is_needed(live.last_model, name, key, entries, lookup.exclude):
        entries = await _revised(live, edition, name, key, entries, lookup.exclude)
    elif barred := set(lookup.exclude):
        kept = (entry for entry in entries if entry["item_id"] not in barred)
        entries = [entry | {"rank": rank} for rank, entry in enumerate(kept, 1)]
    return {"items": entries[: lookup.n], "release_id": edition.release_id}


async def _revised(live: Live, edition: Edition, name: str, key: str, entries: Entries, exclude: list[str]) -> Entries:
    _, model = await live.model(edition, or_earlier=False)
    history = model.recommender.read([[]])
    if shape_of(name) == PER_USER:
        for record in (await live.read(edition, HISTORIES, [key])).values():
            history = model.after(from_json(record), history)
    return revision.revised(model, name, key, entries, exclude, history)


async def made(live: Live, wanted: Wanted, edition: Edition) -> Answer:
    name = wanted.name
    if name is not None and _shape(edition, name, 422) != PER_ITEM:
        lists = ", ".join(each for each in edition.held.lists if shape_of(each) == PER_ITEM)
        raise HTTPException(422, f"list: {name} is not a list per item. Choose from {lists}, or use /v1/lists/{name}.")
    release_id, model = await live.model(edition, or_earlier=wanted.user is None and name is None)
    try:
        wish = Wish(wanted.n, model.allowed(wanted.exclude, wanted.where))
    except CovisitError as error:
        raise HTTPException(422, str(error)) from None
    records = {} if wanted.user is None else await live.read(edition, HISTORIES, [wanted.user])
    recommender = model.recommender
    history = recommender.read([[vars(each) for each in wanted.items]])
    for record in records.values():
        history = model.after(from_json(record), history)
    if not len(history.items):
        return _best_sellers(release_id, model, name or USER_RECOMMENDATIONS, wish)
    if name is None:
        users = pa.array([wanted.user]) if records else None
        method, rows = recommender.method, recommender.lists(history, wish, users=users)
    else:
        held = recommender.ids.take(np.unique(history.items)[-MOST_ITEMS:]).to_pylist()
        found = {item: from_json(text) for item, text in (await live.read(edition, name, held)).items()}
        method, rows = model.methods[name], _summed(model, name, history, found, wish, bool(wanted.exclude))
    return {"items": model.entries(rows, method), "release_id": release_id}


def _summed(model: Storefront, name: str, history: Rows, lists: dict[str, Entries], wish: Wish, excludes: bool) -> Rows:
    """As in a stored list, fill takes the places that `exclude` or the end of a pin frees in a full list."""
    rows, top_n = model.summed(name, history, lists, wish), model.methods[name].top_n
    full = [item for item, entries in lists.items() if len(entries) >= top_n]
    if any(excludes or model.expiry.affects(name, item) for item in full):
        return model.filled(name, rows, model.distinct(history), wish._replace(length=min(wish.length or top_n, top_n)))
    return rows


def _best_sellers(release_id: str, model: Storefront, name: str, wish: Wish) -> Answer:
    return {"items": model.entries(model.best_sellers(name, wish)), "release_id": release_id}


async def _entries(live: Live, edition: Edition, name: str, key: str) -> Entries | None:
    """None for a key that the release does not know. An item that it knows may have an empty list."""
    if (entries := edition.lists.get((name, key))) is not None:
        return entries
    shape, attributes = shape_of(name), edition.attributes
    record = (await live.read(edition, name, [key])).get(key)
    rows = from_json(record) if record else []
    mentioned = [key] if shape == PER_ITEM and not rows else [row[shape.listed] for row in rows]
    if missing := [item for item in mentioned if item not in attributes]:
        attributes |= await live.attributes(edition, missing)
    if not rows and not (key in attributes if shape == PER_ITEM else (shape, key) == (PER_GROUP, ALL)):
        return None
    entries = [
        {
            "item_id": item,
            "rank": row["rank"],
            "score": row["score"],
            "source": row.get("source", name),
            "attributes": attributes.get(item, {}),
        }
        for item, row in zip(mentioned if rows else [], rows, strict=True)
    ]
    if shape != PER_USER:  # a user who is erased from the store is gone at once
        if edition.entries > KEPT_ENTRIES:
            edition.lists, edition.entries = {}, 0
        edition.lists[name, key] = entries
        edition.entries += len(entries) + 1
    return entries


def _shape(edition: Edition, name: str, status: int) -> Shape:
    if name not in (lists := edition.held.lists):
        raise HTTPException(status, f"There is no list {shown(name)}, only {', '.join(lists)}.")
    return shape_of(name)


@cache
def shape_of(name: str) -> Shape:
    """A list's name decides its shape, whatever its settings."""
    first = {each.name: each for each in definitions(Method())}
    return (first.get(name) or define(name, {}, Method())).shape
