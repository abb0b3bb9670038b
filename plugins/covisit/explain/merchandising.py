"""What pins, boosts and the places of new items have to do with one item's being listed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from covisit.explain.facts import Item, Listed, Reason
from covisit.explain.rules import quoted
from covisit.text import label
from covisit_spark.settings.lists import Definition
from covisit_spark.settings.merchandising import SIMILAR_ITEMS, Pin


def merchandised(
    definition: Definition, key: str, other: Item, place: Listed | None, reasons: Iterable[Reason]
) -> list[Reason]:
    """Add what boosts and pins have to say to `reasons`. For a pinned or new item, that is the only reason."""
    if place and (reason := _pinned_or_new(definition, key, other, place)):
        return [reason]
    found = [*reasons, *_boost_reasons(definition, other)]
    if not place:
        found += _unshown_pin(definition, key, other)
    return found


def _pins_for(definition: Definition, key: str, item_id: str) -> list[Pin]:
    """The pins that ask for the item in the list of `key`. One that names the key comes first."""
    pins = (pin for pin in definition.method.pin if pin.list == SIMILAR_ITEMS and pin.item == item_id)
    return sorted((pin for pin in pins if pin.key in (None, key)), key=lambda pin: pin.key is None)


def _pinned_or_new(definition: Definition, key: str, other: Item, place: Listed) -> Reason | None:
    """Why an item is listed, if that is not for its score. A chart's rows have no source, so the settings tell."""
    method = definition.method
    if place.source in ("pin", "") and (pins := _pins_for(definition, key, other.id)):
        pin = pins[0]
        whose = "every such list" if pin.key is None else "this list"
        until = f", until {pin.until}" if pin.until else ""
        moved = " Other pins, or the end of the list, moved it." if pin.rank != place.rank else ""
        return Reason("pin", f"It is pinned at number {pin.rank:,} of {whose}{until}.{moved}")
    if place.source == "new":
        new = method.new_items
        columns = " and ".join(method.text) or method.vectors
        since = f"was first seen in the last {new.days:,} days" if other.age >= 0 else "has no events in the window"
        how = f"It is the most alike in {columns} that was left ({place.score:.4g})" if columns else "They take turns"
        return Reason("new_items", f"It {since}, and a list keeps {new.slots:,} of its places for new items. {how}.")
    return None


def _boost_reasons(definition: Definition, other: Item) -> Iterator[Reason]:
    for boost in definition.method.boosts(definition.name):
        if boost.matches(other.id, other.attributes):
            has = " and ".join(f"{column} {quoted(str(value))}" for column, value in boost.where.items())
            until = f", until {boost.until}" if boost.until else ""
            yield Reason("boost", f"Its score is multiplied by {boost.factor:g}, since it has {has}{until}.")


def _unshown_pin(definition: Definition, key: str, other: Item) -> Iterator[Reason]:
    """Why an item is not listed although a pin asks for it, if one does."""
    if pins := _pins_for(definition, key, other.id):
        rules = "" if pins[0].key is not None else ", that passes the rules for this list"
        shows = f"an eligible item that is not idle{rules}, one of a family and none of the list's own"
        yield Reason("pin", f"A pin asks for it, but a pin shows only {shows}, and only while there are places.")


def displaced(
    definition: Definition, key: str, place: Listed, listed: Sequence[Listed], items: Mapping[str, Item]
) -> Reason | None:
    """If pins and new items may have pushed out an item that would otherwise be at `place`, say so."""
    method = definition.method
    rows = [(row, reason) for row in listed if (reason := _pinned_or_new(definition, key, items[row.item_id], row))]
    if not rows or not (method.caps or method.variant_of or place.rank > method.top_n - len(rows)):
        return None
    taken = ", ".join(f"{items[row.item_id]} at number {row.rank:,}" for row, _ in rows)
    limits = f"of the {method.top_n:,} in the list of {label(key)}"
    if method.caps:
        limits += " and under its caps"
    _, first_reason = rows[0]
    return Reason(first_reason.rule, f"But pins and new items get their places first, {limits}: {taken}.")
