"""The further lists, written out literally and slowly. They share no code with the product.

    shop = Shop(events, catalogue, {"top_n": 3})
    assert_same(rows, shop.item_list({"within": "order", "fill": []}))

`events` are dicts of `user` and `item`, and any of `event`, `session`, `order`, `position`, `quantity` and `time`, in
seconds. Each list takes all its own keys, with none left to a preset.
"""

import math
from collections import defaultdict
from fractions import Fraction
from functools import cache

from support.reference import Reference, fingerprint, rounded

DAY = 86_400
KINDS = ("user", "session", "order")


def moment(event):
    return tuple(-math.inf if event.get(key) is None else event[key] for key in ("time", "position"))


def is_of(event, types):
    return not types or event["event"] in types


def unreturned(events):
    """Of one customer's events."""
    sums = defaultdict(Fraction)
    for event in events:
        sums[event["item"]] += Fraction(str(event.get("quantity") or 0))
    return [e for e in events if e.get("quantity") is None or (e["quantity"] > 0 and sums[e["item"]] > 0)]


class Shop:
    def __init__(self, events, catalogue=None, settings=None, end=None):
        """`end` is when the run's day ends; by default the last event's, in UTC."""
        self.catalogue, self.settings = catalogue, settings or {}
        times = [event["time"] for event in events if event.get("time") is not None]
        self.end = end or (max(times, default=0) // DAY + 1) * DAY
        customers = defaultdict(list)
        for event in events:
            for kind in KINDS[:1] if event["user"] is not None else KINDS[1:]:
                if event.get(kind) is not None:
                    customers[kind, event[kind]].append(event)
        limit = self.settings.get("max_user_items", 10_000) or math.inf
        customers = {customer: sorted(unreturned(own), key=moment) for customer, own in customers.items()}
        self.customers = {c: own for c, own in customers.items() if len({e["item"] for e in own}) <= limit}
        self.users = {name: own for (kind, name), own in sorted(self.customers.items()) if kind == "user"}

    def first_two(self):
        weights = self.settings.get("event_weights") or {}
        pairs = [(u, e["item"], weights.get(e.get("event"), 1)) for u, own in self.users.items() for e in own]
        return Reference(pairs, self.catalogue, self.settings)

    def groups(self, within):
        """Each group's events, in order, by (customer, what orders that customer's groups)."""
        groups, gap = defaultdict(list), self.settings.get("session_gap_minutes", 30) * 60
        for customer, events in self.customers.items():
            if customer[0] not in ("user", within):
                continue
            last = began = -math.inf
            for event in events:
                if event.get(within) is not None:
                    groups[customer, (0, fingerprint(event[within]))].append(event)
                elif within == "session" and event.get("time") is not None:
                    began, last = event["time"] if event["time"] - last > gap else began, event["time"]
                    groups[customer, (1, began)].append(event)
        return groups

    def item_list(self, keys):
        return ItemList(self, keys).similar_items()

    def _ranked(self, scores, keys):
        rules = Reference([("user", "item")], self.catalogue, self.inherited(keys))
        scores = {b: float(score) for b, score in scores.items() if rules.eligible(b)}
        listed = rules.extend({}, scores, None, rules.s["top_n"], tie=str)
        return [(rank, b, rounded(score)) for rank, (b, (score, _)) in enumerate(listed.items(), 1)]

    def inherited(self, keys):
        top = self.settings
        merged = {key: {**(top.get(key) or {}), **own} if isinstance(own, dict) else own for key, own in keys.items()}
        return top | merged | {"block": [*top.get("block", []), *keys.get("block", [])]}

    def _users(self, keys, since, until, untimed):
        users = defaultdict(set)
        for user, events in self.users.items():
            for event in events:
                time = event.get("time")
                inside = untimed if time is None else self.end - since * DAY <= time < self.end - until * DAY
                if inside and is_of(event, keys.get("to")):
                    users[event["item"]].add(user)
        return {item: len(some) for item, some in users.items() if until or len(some) >= keys["min_users"]}

    def _chart(self, scores, keys):
        groups = {"all": scores}
        rules = Reference([("user", "item")], self.catalogue)
        for b, score in scores.items() if keys.get("by") else ():
            if value := rules.attribute(b, keys["by"]):
                groups.setdefault(value, {})[b] = score
        return [(group, *row) for group in sorted(groups) for row in self._ranked(groups[group], keys)]

    def best_sellers(self, keys):
        return self._chart(self._users(keys, keys["days"], 0, True), keys)

    def trending(self, keys):
        now, before = (
            self._users(keys, keys["days"], 0, False),
            self._users(keys, 2 * keys["days"], keys["days"], False),
        )
        rises = {b: (now[b] - before.get(b, 0)) / max(before.get(b, 0) + keys["shrink"], 1) for b in now}
        return self._chart({b: rise for b, rise in rises.items() if rise > 0}, keys)

    def buy_again(self, keys):
        rows, half_life = [], self.inherited(keys).get("half_life_days")
        for user, events in self.users.items():
            orders, scores = defaultdict(list), defaultdict(float)
            for event in events:
                if event.get("order") is not None and is_of(event, keys.get("to")):
                    orders[event["order"]].append(event)
            moments = {moment(lines[-1]) for lines in orders.values()}
            for lines in orders.values():
                weight = keys["decay"] ** sum(other > moment(lines[-1]) for other in moments)
                if half_life and lines[-1].get("time") is not None:
                    weight *= 0.5 ** ((self.end - lines[-1]["time"]) / DAY / half_life)
                for b in {line["item"] for line in lines}:
                    scores[b] += weight
            rows += [(user, *row, "history", row[1]) for row in self._ranked(scores, keys)]
        return rows


class ItemList(Reference):
    """Similar items, whose users are the groups and whose pairs are the `to` events."""

    def __init__(self, shop, keys):
        self.keys, settings = keys, shop.inherited(keys)
        origin, target, limit = keys.get("from"), keys.get("to"), settings.get("max_user_items", 10_000) or math.inf
        self.groups = {
            str(name): (name, events)
            for name, events in shop.groups(keys.get("within", "user")).items()
            if any(is_of(e, origin) or is_of(e, target) for e in events)
            if len({e["item"] for e in events if is_of(e, target)}) <= limit
        }
        pairs = [(g, e["item"]) for g, (_, events) in self.groups.items() for e in events if is_of(e, target)]
        super().__init__(pairs, shop.catalogue, settings)
        self.U = len(self.groups)
        if self.s["pi"] is None:
            self.pi = self.V / (self.U * self.A - self.V) if self.V < self.U * self.A else 0.0
        self.everything = sorted({*self.everything, *(e["item"] for own in shop.customers.values() for e in own)})
        self.holders, self.shared = cache(self.holders), cache(self.shared)

    def lot(self, group):
        ((kind, name), place), _ = self.groups[group]
        return fingerprint(name) + KINDS.index(kind), place

    def holders(self, a):
        groups = self.groups.items()
        return {
            g for g, (_, events) in groups if any(e["item"] == a and is_of(e, self.keys.get("from")) for e in events)
        }

    def shared(self, a, b):
        keys, shared = self.keys, {}
        for group in self.holders(a):
            events = self.groups[group][1]
            moments = sorted({moment(event) for event in events})
            steps = [
                moments.index(moment(other)) - moments.index(moment(one))
                for one in events
                if one["item"] == a and is_of(one, keys.get("from"))
                for other in events
                if other["item"] == b and is_of(other, keys.get("to"))
            ]
            apart = [abs(step) for step in steps if step > 0 or keys.get("direction") != "forward"]
            if apart and min(apart) <= (keys.get("reach") or math.inf):
                shared[group] = Fraction(keys.get("decay", 1)) ** max(min(apart) - 1, 0)
        customers = {self.groups[group][0][0] for group in shared}
        return shared if len(customers) >= keys.get("min_users", 1) else {}
