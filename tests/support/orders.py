"""A synthetic export of orders, whose every line has its customer's details."""

import csv
import random

from support.synthetic import day

PRODUCTS = {f"SKU{n}": f"Teacup number {n}" for n in range(16)}
#: One of these is in each of the customers' details, and in nothing else.
DETAILS = ("@mail.test", "Synthetic Street", "Customer Surname", "555-01")


def orders(days=3, customers=30):
    """Each customer orders three products a day."""
    rng, skus, rows = random.Random(0), list(PRODUCTS), []
    for number in range(1, days + 1):
        for customer in range(customers):
            first = rng.randrange(len(skus))
            for sku in (skus[(first + step) % len(skus)] for step in range(3)):
                order = {"order_id": f"o{number}-{customer}", "customer_id": customer_id(customer)}
                line = {"date": f"{day(number)} 10:00", "sku": sku, "description": PRODUCTS[sku], "quantity": 1}
                person = {
                    "email": f"c{customer}@mail.test",
                    "billing_name": f"Customer Surname{customer}",
                    "street": f"{customer} Synthetic Street",
                    "phone": f"555-01{customer:02}",
                }
                rows.append(order | line | {"shelf": f"shelf{skus.index(sku) % 2}"} | person)
    return rows


def customer_id(number):
    return f"Kq{number:02}zVx"


def write(file, rows):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", newline="") as text:
        writer = csv.DictWriter(text, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return file


def details_in(content):
    data = content.encode() if isinstance(content, str) else content
    return [detail for detail in DETAILS if detail.encode() in data]
