"""A stored list without the items that a caller excludes, and without the pins and boosts that have ended.

The model makes similar items, users' recommendations and best sellers again, as a build would. It lacks the counts of
the other lists, so their stored entries are edited, and fill takes the places that this frees.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from covisit.api.storefront import Entries, Entry, Storefront
from covisit.memory.recommender import Wish
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import alone
from covisit_spark.settings.lists import ALL, BEST_SELLERS, PER_ITEM, PER_USER, Chart
from covisit_spark.settings.merchandising import SIMILAR_ITEMS, USER_RECOMMENDATIONS


def is_needed(model: Storefront | None, name: str, key: str, entries: Entries, exclude: Sequence[str]) -> bool:
    """`model` may be the last release's, or None, while this release's loads. A pin that it lacks may have ended."""
    pinned = [entry["item_id"] for entry in entries if _is_pin(name, entry)]
    if model is None:
        return bool(pinned or exclude)
    if model.expiry.affects(name, key) or not all(model.expiry.was_pinned(name, key, item) for item in pinned):
        return True
    return bool(exclude) and len(_without(model, entries, exclude)) < len(entries)


def revised(model: Storefront, name: str, key: str, entries: Entries, exclude: Sequence[str], history: Rows) -> Entries:
    """`history` is the user's, for a list per user."""
    method, wish = model.methods[name], Wish(allowed=model.allowed(exclude, {}))
    if name == USER_RECOMMENDATIONS:
        return model.entries(model.recommender.lists(history, wish, users=pa.array([key])), method)
    if name == BEST_SELLERS:
        return model.entries(model.best_sellers(name, wish, key))
    has_all_neighbours = method.neighbours == "all" or method.neighbours >= method.top_n
    if name == SIMILAR_ITEMS and has_all_neighbours and key in model.recommender.numbers:
        return model.entries(model.similar_items(key, wish), method)
    return _edited(model, name, key, entries, exclude, history)


def _edited(model: Storefront, name: str, key: str, entries: Entries, exclude: Sequence[str], history: Rows) -> Entries:
    pins, others = [], []
    for entry in _without(model, entries, exclude):
        if not (_is_pin(name, entry) and model.expiry.was_pinned(name, key, entry["item_id"])):
            others.append(entry)
        elif rank := _pinned_rank(model, name, key, entry["item_id"]):
            pins.append(entry | {"rank": rank})
    listed = _unboosted(model, name, others)
    if len(entries) >= model.methods[name].top_n:  # a shorter list held all that there was to list
        listed += _fill(model, name, key, [*pins, *listed], len(entries), exclude, history)
    place = -1
    for pin in sorted(pins, key=lambda pin: pin["rank"]):
        place = max(pin["rank"] - 1, place + 1)
        listed.insert(place, pin)
    return [entry | {"rank": rank} for rank, entry in enumerate(listed, 1)]


def _is_pin(name: str, entry: Entry) -> bool:
    """A chart's entries have its name for their source, and a pin among them shows only by its score."""
    return bool(entry["source"] == "pin" or (entry["source"] == name and entry["score"] == 0))


def _pinned_rank(model: Storefront, name: str, key: str, item: str) -> int | None:
    """None if the pin has ended."""
    pins = model.recommender.method.pin
    return min(
        (pin.rank for pin in pins if (pin.list, pin.item) == (name, item) and pin.key in (None, key)), default=None
    )


def _without(model: Storefront, entries: Entries, exclude: Sequence[str]) -> Entries:
    families = set(map(model.family_of, exclude))
    return [entry for entry in entries if model.family_of(entry["item_id"]) not in families]


def _unboosted(model: Storefront, name: str, entries: Entries) -> Entries:
    """With the scores and the order that they have without the boosts that have ended. A boost keeps to a source."""
    scores = [model.unboosted(name, entry["item_id"], entry["score"]) for entry in entries]
    if scores == [entry["score"] for entry in entries]:
        return entries
    measured = model.measured_sources(name)
    tiers = ["measured" if entry["source"] in measured else entry["source"] for entry in entries]
    order = sorted(range(len(entries)), key=lambda n: (tiers.index(tiers[n]), -scores[n]))
    return [entries[n] | {"score": float(str(np.float32(scores[n])))} for n in order]


def _fill(
    model: Storefront, name: str, key: str, listed: Entries, length: int, exclude: Sequence[str], history: Rows
) -> Entries:
    """What brings `listed` to this length: a chart's from its group, and a user's from their own items."""
    definition, numbers = model.definitions[name], model.recommender.numbers
    by = definition.recipe.by if isinstance(definition.recipe, Chart) and key != ALL else None
    allowed = model.allowed(exclude, {by: [key]} if by else {})
    if definition.shape == PER_USER:
        is_own = np.zeros(len(numbers), np.bool_)
        is_own[history.items] = True
        allowed = is_own if allowed is None else allowed & is_own
    in_hand = alone(np.array([numbers[key]])) if definition.shape == PER_ITEM and key in numbers else None
    known = np.array([numbers[entry["item_id"]] for entry in listed if entry["item_id"] in numbers], np.int32)
    rows = Rows(np.array([0, len(known)]), {"items": known}).with_constants(score=0, source=0)
    wish = Wish(len(known) + length - len(listed), allowed)
    filled = model.filled(name, rows, in_hand or Rows.empty(1, "items"), wish, for_users=in_hand is None)
    return model.entries(filled, definition.method)[len(known) :]
