"""Over seeded random logs and rules, no reason is false. The literal reference gives the facts, and judges."""

import random
import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, partial
from types import SimpleNamespace

import pandas as pd
import pytest

from covisit import config, fit
from covisit.explain.facts import Item, Listed, Pair
from covisit.explain.verdict import explain, with_left_out
from covisit_spark.settings.method import MEASURES
from memory.test_against_reference import synthetic
from memory.test_lists_against_reference import random_grouping
from support import reference_lists
from support.random_cases import START, random_catalogue, random_events, random_settings
from support.reference import Reference

ENDLESS = 10_000
HARD = {"block", "eligible", "catalogue", "same", "differ", "band"}
TOO_FEW = ("no shared", "min_co_count", "min_users")


@dataclass(frozen=True)
class Shop:
    """The `Counts` of a log, a catalogue and settings."""

    events: list
    catalogue: list | None
    settings: dict
    #: Lists to show in place of the true ones.
    published: Reference | None = None
    is_refresh: bool = False

    @cached_property
    def truth(self):
        return Reference(self.events, self.catalogue, self.settings)

    @cached_property
    def definition(self):
        return config.parse(self.settings).definitions[0]

    @property
    def size(self):
        return len(self.truth.everything)

    def item(self, item):
        known = self.truth.catalogue
        columns = [name for name in (self.catalogue or [{}])[0] if name not in ("item_id", "eligible")]
        eligible = self.truth.eligible(item) if known is None or item in known else None
        attributes = {column: self.truth.attribute(item, column) for column in columns}
        return Item(item, None, self.truth.L(item), len(self.truth.holders(item)), eligible, attributes)

    def items(self, ids):
        return {item: self.item(item) for item in self.truth.everything if ids is None or item in ids}

    def listed(self, key):
        return [Listed(*row) for row in (self.published or self.truth).similar(key)]

    def pairs(self, item):
        truth, a = self.truth, item.id
        shared = {b: co for b in truth.items if b != a and (co := truth.co(a, b))}
        measure = truth.s["measure"]
        return [Pair(self.item(b), co, co, {measure: float(truth.measure(a, b))}) for b, co in shared.items()]

    def chance(self, item, other):
        return None

    def cosines(self, item, ids):
        return {other: self.truth.svd(item.id, other) for other in self.items(ids)}

    def stored(self, ids):
        return {item: list(self.truth.stored(item)) for item in ids if self.truth.stored(item)}

    def but(self, **settings):
        return replace(self, settings=self.settings | settings)

    def rank(self, a, b):
        return next((rank for rank, item, *_ in self.truth.similar(a) if item == b), None)

    def lifted(self, reason, a, b):
        """The shop without the obstacle that the reason names, and otherwise as it was."""
        if reason.rule in ("eligible", "catalogue"):
            rows = [row for row in self.catalogue if row["item_id"] != b]
            return replace(self, catalogue=[*rows, {"item_id": b, "eligible": True, **self.item(b).attributes}])
        if reason.rule.startswith("no shared"):
            return replace(self, events=[*self.events, *self.meeting(a, b)])
        lifts = {
            "block": [item for item in self.truth.s["block"] if item != b],
            "same": [column for column in self.truth.s["same"] if f"same {column}." not in reason.text],
            "differ": [column for column in self.truth.s["differ"] if f"same {column}." not in reason.text],
            "band": None,
            "min_users": 1,
            "cap": None,
            "min_co_count": 1,
            "top_n": ENDLESS,
            "fill": list(dict.fromkeys([*self.truth.s["fill"], "popular"])),
        }
        return self.but(**{reason.rule: lifts[reason.rule]})

    def meeting(self, a, b):
        return [("newcomer", a), ("newcomer", b)]


class GroupShop(Shop):
    """The same for a further list, whose keys are the settings."""

    @cached_property
    def truth(self):
        return reference_lists.ItemList(self.log, self.settings)

    @cached_property
    def log(self):
        return reference_lists.Shop(self.events, self.catalogue)

    def but(self, **settings):
        shop = super().but(**settings)
        vars(shop)["log"] = self.log  # which is slow to make, and the same
        return shop

    @cached_property
    def definition(self):
        return config.parse({"lists": {"mine": self.settings}}).definition("mine")

    @cached_property
    def unlimited(self):
        return self.but(min_users=1)

    def pairs(self, item):
        truth = self.unlimited.truth

        def customers(b):
            return len({truth.groups[group][0][0] for group in truth.shared(item.id, b)})

        return [pair._replace(customers=customers(pair.other.id)) for pair in Shop.pairs(self.unlimited, item)]

    def meeting(self, a, b):
        first, second = ((self.settings[key] or ["view"])[0] for key in ("from", "to"))
        event = {"user": "newcomer", "session": "s", "order": "o"}
        return [
            event | {"item": a, "event": first, "time": START},
            event | {"item": b, "event": second, "time": START + 1},
        ]


def random_shop(rng, kind=Shop):
    events, catalogue = synthetic(rng) if kind is Shop else (random_events(rng), random_catalogue(rng, 16))
    catalogue = catalogue if rng.random() < 0.9 else None
    settings = random_settings(rng, rules=bool(catalogue)) | {"top_n": rng.choice([2, 4, 8, 50])}
    if kind is GroupShop:
        settings |= {"max_user_items": None} | random_grouping(rng)
    if catalogue and rng.random() < 0.5:
        settings["cap"] = {"column": rng.choice(["building", "city"]), "at_most": rng.randint(1, 3)}
    if rng.random() < 0.25:
        return kind(events, catalogue, settings | {"neighbours": "all", "svd": settings["svd"] | {"mode": "merge"}})
    return kind(events, catalogue, settings | {"measure": rng.choice(list(MEASURES))})


def check_what_is_named(shop, a, verdict):
    listed, text = shop.listed(a), " ".join(reason.text for reason in verdict.reasons)
    for item, rank in re.findall(r"(\S+)(?: \([xy]\))? at number (\d+)(?:,|\.)(?! which)", text):
        assert listed[int(rank) - 1].item_id == item
    for rank, score in re.findall(r"ends at number (\d+), which (?:scores (\S+?)\.(?: |$))?", text):
        assert int(rank) == len(listed) and score in ("", f"{listed[-1].score:.4g}")


def check(shop, a, b):
    """Returns the rules that were blamed."""
    verdict = explain(shop, a, b)
    reasons, rules = verdict.reasons, [reason.rule for reason in verdict.reasons]
    assert reasons and (verdict.place and verdict.place.rank) == shop.rank(a, b)
    assert verdict.shared == (shop.unlimited if isinstance(shop, GroupShop) else shop).truth.co(a, b)
    check_what_is_named(shop, a, verdict)
    uncounted = explain(SimpleNamespace(definition=shop.definition, items=shop.items, listed=shop.listed), a, b)
    certain = rules[:1] if verdict.place else [rule for rule in rules if rule in HARD] or ["not counted"]
    # In merge mode, a published row does not tell the SVD's fill from its candidates.
    is_unsure = verdict.place and verdict.place.source == "svd" and shop.definition.method.svd.mode == "merge"
    assert [reason.rule for reason in uncounted.reasons] == (["listed"] if is_unsure else certain)
    if verdict.place:
        assert (rules[0] == "listed") == (b in shop.truth.neighbours(a))
        return [f"in by {rules[0]}"]
    # Each is an obstacle by itself: with all the others gone, and room for everything, it still bars the way.
    for reason in reasons:
        alone = shop
        for other in (other for other in reasons if other != reason and other.rule in HARD):
            alone = alone.lifted(other, a, b)
        if reason.rule in HARD:
            assert alone.but(top_n=ENDLESS, cap=None, fill=["popular"]).rank(a, b) is None
        elif reason.rule.startswith(TOO_FEW):
            assert alone.but(top_n=ENDLESS, cap=None, fill=[]).rank(a, b) is None
        elif reason.rule in ("cap", "fill"):
            assert alone.but(top_n=ENDLESS).rank(a, b) is None
        assert reason not in explain(shop.lifted(reason, a, b), a, b).reasons
    # And they are all there is: lifting them lists the item, at the rank that was promised.
    text, endless = " ".join(reason.text for reason in reasons), shop.but(top_n=ENDLESS)
    if HARD & set(rules):
        for reason in (reason for reason in reasons if reason.rule in HARD):
            shop = shop.lifted(reason, a, b)
        # The build does not keep what the catalogue said of a blocked item.
        assert HARD & {reason.rule for reason in explain(shop, a, b).reasons} <= {
            "eligible" if "block" in rules else ""
        }
    elif promised := re.search(r"Without the cap it would be number (\d+)", text):
        assert shop.but(cap=None).rank(a, b) == int(promised[1])
    elif "Even without the cap" in text:
        assert endless.rank(a, b) is None and shop.but(cap=None).rank(a, b) is None
        assert (rank := endless.but(cap=None).rank(a, b)) and (f"number {rank}," in text or "past the end" in text)
    elif promised := re.search(r"number (\d+) of the", text):
        assert endless.rank(a, b) == int(promised[1])
    elif "top_n" in rules:
        assert shop.but(cap=None).rank(a, b) is None and endless.but(cap=None).rank(a, b)
    else:
        assert "fill" in rules and endless.but(cap=None).rank(a, b) is None
    return rules


def check_fee(shop, a, b, fees):
    """No event of a fee counts, so it is in no list. Its own list holds only fill."""
    verdict = with_left_out(partial(explain, shop, a, b), a, b, dict.fromkeys(fees, "not_product").get)
    assert verdict.shared == 0 and (verdict.place and verdict.place.rank) == shop.rank(a, b)
    if b not in fees:
        return []
    assert verdict.place is None and verdict.reasons[0].rule == "left out"
    return ["left out"]


def check_shops(kind, seeds):
    blamed = Counter()
    for seed in seeds:
        rng = random.Random(seed)
        shop = random_shop(rng, kind)
        fees = reference_lists.not_products(shop.events) if kind is GroupShop else set()
        for a in rng.sample(shop.truth.everything, 2):
            allowed, others = shop.truth.allowed([a]), [item for item in shop.truth.everything if item != a]
            for b in [*rng.sample(allowed, min(len(allowed), 3)), rng.choice(others)]:
                if fees.isdisjoint((a, b)):
                    blamed.update(check(shop, a, b))
                else:
                    blamed.update(check_fee(shop, a, b, fees))
    return set(blamed)


def test_every_reason_is_true():
    blamed = check_shops(Shop, range(20)) | check_shops(GroupShop, range(15))
    assert blamed >= {"same", "min_co_count", "min_users", "cap", "top_n", "fill", "in by listed", "in by fill"}


@pytest.mark.slow
def test_every_reason_is_true_in_many_more_shops():
    blamed = check_shops(Shop, range(20, 200)) | check_shops(GroupShop, range(15, 200))
    lacking = {"min_co_count", "min_users", *(f"no shared {unit}s" for unit in reference_lists.KINDS)}
    assert blamed == {*HARD, *lacking, "left out", "cap", "top_n", "fill", "in by listed", "in by fill"}


def test_a_stale_list_is_described_as_it_was_published():
    """As after a refresh, whose lists lack pairs that counting again finds."""
    blamed = Counter()
    for seed in range(15):
        rng = random.Random(seed)
        shop = random_shop(rng)
        stale = shop.but(block=[*shop.settings["block"], *rng.sample(shop.truth.items, 6)]).truth
        shop = replace(shop, published=stale, is_refresh=True)
        for a in rng.sample(shop.truth.items, 2):
            for b in shop.truth.allowed([a])[:8]:
                verdict = explain(shop, a, b)
                check_what_is_named(shop, a, verdict)
                blamed.update(reason.rule for reason in verdict.reasons)
                assert not verdict.place or "jaccard fill" not in verdict.reasons[0].text
    assert blamed["refresh"] and blamed["cap"] and blamed["top_n"]


def ladder(size, **settings):
    """b1 is the best neighbour of a, then b2, and so on. The last four share a block."""
    events = [(f"u{user}", f"b{n}") for n in range(1, size + 1) for user in range(size + 1 - n)]
    events += [(f"u{user}", "a") for user in range(size)]
    blocks = {"a": None} | {f"b{n}": "north" if n > size - 4 else None for n in range(1, size + 1)}
    return Shop(events, [{"item_id": item, "block": block} for item, block in blocks.items()], settings)


def test_the_cap_is_not_blamed_for_an_item_past_the_end():
    (reason,) = explain(ladder(32, cap={"column": "block", "at_most": 3}), "a", "b32").reasons
    assert reason.rule == "top_n" and "would be number 32" in reason.text and "b29" not in reason.text


def test_bots_are_not_denied():
    shop = Shop([("u", "a"), ("v", "b"), *(("bot", item) for item in "abc")], None, {"max_user_items": 2, "fill": []})
    assert explain(shop, "a", "b").reasons[0].text == "No user has both in the window. Bots and returns do not count."


@pytest.mark.parametrize("key", ["similar_items", "user_recommendations"])
def test_a_short_list_ends_with_new_items_of_its_category(key):
    catalogue = pd.DataFrame({"item_id": ["a", "b", "c", "new2", "new1", "sold", "other"], "category": [*"xxxxxxy"]})
    catalogue["eligible"] = catalogue.item_id != "sold"
    events = pd.DataFrame({"user": ["a", "v", "v", "v"], "item": ["a", "a", "b", "c"]})
    lists = getattr(fit(events, catalogue=catalogue, same=["category"], top_n=10), key)()
    listed = lists[lists.iloc[:, 0] == "a"]
    assert listed.iloc[:, 2].tolist() == ["b", "c", "new1", "new2"]
    assert listed.source.tolist()[2:] == ["popular"] * 2 and listed.score.tolist()[2:] == [0, 0]
