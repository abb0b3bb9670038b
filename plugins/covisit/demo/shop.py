"""The synthetic shop: visitors compare goods, put some in the cart, order them, and send a few back."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from pathlib import Path
from random import Random
from typing import NamedTuple

import pyarrow as pa

from covisit.demo import products, tables
from covisit.demo.products import AISLES, Product

VISITS = 400  # a day
CUSTOMERS = 2500
RETURN_DAYS = 4
#: Whose lists the demo prints, by a list's key: the first espresso machine, the most regular customer, the whole shop.
SHOWN = {"item_id": AISLES[0][0][0].sku, "user_id": "C0001", "group_id": "all"}
_APPEAL = (5, 4, 3, 2, 1, 0)  # of each range


class Event(NamedTuple):
    event_time: datetime
    customer_id: str | None
    session_id: str | None
    action: str
    sku: str
    order_id: str | None = None
    quantity: int | None = None


def generate(folder: Path, last_day: date, seed: int = 0) -> list[str]:
    """Write its files. The statements make them the tables of the database `synthetic_shop`."""
    logs = {"events": lambda day: log(day, seed)}
    return tables.store(folder, "synthetic_shop", {"products": products.table()}, logs, last_day)


def log(day: date, seed: int = 0) -> pa.Table:
    """A day's rows depend only on the seed and the day, so generating again never rewrites the past."""
    bought = [event for event in _visits(day - timedelta(RETURN_DAYS), seed) if event.quantity]
    returns = [
        Event(datetime.combine(day, time(9), UTC), e.customer_id, None, "return", e.sku, e.order_id, -(e.quantity or 0))
        for e in bought[::25]
    ]
    events = sorted([*_visits(day, seed), *returns], key=lambda event: event.event_time)
    return pa.Table.from_pylist([event._asdict() for event in events])


@cache
def _visits(day: date, seed: int) -> list[Event]:
    random = Random(f"{seed} {day}")
    events = []
    # Each week another product is advertised.
    advertised = AISLES[day.toordinal() // 7 % len(AISLES)][1][4]
    for number in range(VISITS):
        customer = 1 + int(CUSTOMERS * random.random() ** 2)  # a few are regulars
        who = None if random.random() < 0.15 else f"C{customer:04}"  # a guest
        session = f"S{day:%y%m%d}{number:03}"
        now = datetime.combine(day, time(), UTC) + timedelta(hours=random.uniform(6, 22))
        will_buy = random.random() < 0.4
        steps = [("view", advertised)] * (random.random() < 0.1) + list(_browse(random, customer, will_buy))
        for action, product in steps:
            now += timedelta(seconds=random.randint(5, 120))
            events.append(Event(now, who, session, action, product.sku))
        if will_buy:  # or the cart is left
            cart = [product for action, product in steps if action == "cart"]
            now += timedelta(minutes=2)
            for product in cart:
                quantity = random.randint(1, 3) if product.price < 20 else 1
                events.append(Event(now, who, session, "buy", product.sku, f"O{session[1:]}", quantity))
    return events


def _browse(random: Random, customer: int, will_buy: bool) -> Iterator[tuple[str, Product]]:
    """A customer keeps to two categories, and to one range of what gets used up."""
    *lasting, used_up = AISLES[random.choice([customer - 1, customer // len(AISLES)]) % len(AISLES)]
    keenness = 0.8 if will_buy else 0.1
    for shelf in lasting[random.choice([0, 0, 1, 2, 3]) :]:
        compared = random.choices(shelf, _APPEAL, k=random.randint(1, 4))
        yield from (("view", product) for product in compared)
        if random.random() < keenness:
            yield "cart", compared[-1]
        if random.random() > (1 + keenness) / 2:
            return
    (usual,) = Random(customer).choices(used_up, _APPEAL)
    yield "view", usual
    if random.random() < keenness:
        yield "cart", usual
