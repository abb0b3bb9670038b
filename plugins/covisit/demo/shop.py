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
    """Write the shop's files, and return the HiveQL that makes them the tables of the database `synthetic_shop`."""
    logs = {"events": lambda day: log(day, seed)}
    return tables.store(folder, "synthetic_shop", {"products": products.table()}, logs, last_day)


def log(day: date, seed: int = 0) -> pa.Table:
    """A day's events. They depend only on the seed and the day, so generating again never rewrites the past."""
    earlier_purchases = [event for event in _visits(day - timedelta(RETURN_DAYS), seed) if event.quantity]
    returns = [_return_of(purchase, day) for purchase in earlier_purchases[::25]]
    events = sorted([*_visits(day, seed), *returns], key=lambda event: event.event_time)
    return pa.Table.from_pylist([event._asdict() for event in events])


def _return_of(purchase: Event, day: date) -> Event:
    return purchase._replace(
        event_time=datetime.combine(day, time(9), UTC),
        session_id=None,
        action="return",
        quantity=-(purchase.quantity or 0),
    )


@cache
def _visits(day: date, seed: int) -> list[Event]:
    random = Random(f"{seed} {day}")
    week = day.toordinal() // 7
    advertised = AISLES[week % len(AISLES)][1][4]  # another product each week
    events: list[Event] = []
    for number in range(VISITS):
        events += _visit(random, day, number, advertised)
    return events


def _visit(random: Random, day: date, number: int, advertised: Product) -> Iterator[Event]:
    """The events of one session: views, additions to the cart, and perhaps an order."""
    customer = 1 + int(CUSTOMERS * random.random() ** 2)  # a few are regulars
    is_guest = random.random() < 0.15
    customer_id = None if is_guest else f"C{customer:04}"
    session_id = f"S{day:%y%m%d}{number:03}"
    now = datetime.combine(day, time(), UTC) + timedelta(hours=random.uniform(6, 22))
    will_buy = random.random() < 0.4
    follows_advert = random.random() < 0.1
    steps = [("view", advertised)] if follows_advert else []
    steps += _browse(random, customer, will_buy)
    for action, product in steps:
        now += timedelta(seconds=random.randint(5, 120))
        yield Event(now, customer_id, session_id, action, product.sku)
    if not will_buy:  # the cart is abandoned
        return
    now += timedelta(minutes=2)
    order_id = f"O{session_id[1:]}"
    for action, product in steps:
        if action == "cart":
            quantity = random.randint(1, 3) if product.price < 20 else 1
            yield Event(now, customer_id, session_id, "buy", product.sku, order_id, quantity)


def _browse(random: Random, customer: int, will_buy: bool) -> Iterator[tuple[str, Product]]:
    """Yield a visit's actions and their products. A customer keeps to two categories, and one range of consumables."""
    category = random.choice([customer - 1, customer // len(AISLES)]) % len(AISLES)
    *durable_shelves, consumables = AISLES[category]
    cart_chance = 0.8 if will_buy else 0.1
    first_shelf = random.choice([0, 0, 1, 2, 3])
    for shelf in durable_shelves[first_shelf:]:
        compared = random.choices(shelf, _APPEAL, k=random.randint(1, 4))
        for product in compared:
            yield "view", product
        if random.random() < cart_chance:
            yield "cart", compared[-1]
        leaves = random.random() > (1 + cart_chance) / 2
        if leaves:
            return
    usual = Random(customer).choices(consumables, _APPEAL)[0]
    yield "view", usual
    if random.random() < cart_chance:
        yield "cart", usual
