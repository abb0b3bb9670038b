"""What text fill offers one item, by the build's own kernels."""

import numpy as np

from covisit.explain.facts import Counts, Item
from covisit.explain.rules import described
from covisit_spark.kernels.core.rows import Rows, starts_of
from covisit_spark.kernels.core.rules import alone, baskets_of, rules_of
from covisit_spark.kernels.ranking.alike import LENDERS, most_alike
from covisit_spark.kernels.vectors.fill_index import build_fill_index
from covisit_spark.settings.method import Method


def text_scores(facts: Counts, item: Item) -> dict[str, float]:
    """Score every item by text fill, before any boost or cap. A word's weight depends on all items, so all are read."""
    list_method = facts.definition.method
    method = Method(
        fill=("text",),
        text=list_method.text,
        vectors=list_method.vectors,
        same=list_method.same,
        block=list_method.block,
        max_idle_days=list_method.max_idle_days,
    )
    # Numbered as in a build: by their users, and then those that have none.
    known = sorted(facts.items(None).values(), key=lambda other: (not other.users, other.users, other.id))
    numbers = {other.id: number for number, other in enumerate(known)}
    items = described(known, method)
    index = build_fill_index(None, None, None, items, method)
    rules = rules_of(items, method)
    basket = baskets_of(alone(np.array([numbers[item.id]])), items, method)
    basket = basket._replace(items=np.array([numbers[item.head or item.id]], np.int32))

    found = most_alike(basket, Rows.empty(1, "items"), index, rules, items.boost, len(known))
    if list_method.borrows and not facts.definition.recipe:
        closest = [known[number].id for number in found.items if known[number].users]
        index = index.lending(_lent_neighbours(facts, closest, numbers))
        found = most_alike(basket, Rows.empty(1, "items"), index, rules, items.boost, len(known))
    scores = found.columns["score"].tolist()
    return {known[number].id: score for number, score in zip(found.items, scores, strict=True)}


def _lent_neighbours(facts: Counts, closest: list[str], numbers: dict[str, int]) -> Rows:
    """A row per item of `numbers`. Only enough of the `closest` items have their stored neighbours in it."""
    stored: dict[str, list[str]] = {}
    # Those without neighbours lend nothing, and make way for the next.
    while closest and len(stored) < LENDERS:
        stored |= facts.stored(closest[: 10 * LENDERS])
        closest = closest[10 * LENDERS :]
    rows = [stored.get(item_id, []) for item_id in numbers]
    neighbours = np.array([numbers[other] for row in rows for other in row], np.int32)
    return Rows(starts_of(np.array([len(row) for row in rows])), {"items": neighbours})
