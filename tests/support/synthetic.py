"""Small seeded logs."""

import random
from datetime import date, timedelta

FIRST_DAY = date(2024, 3, 1)


def day(number):
    """Day 1 is the first."""
    return FIRST_DAY + timedelta(number - 1)


def visits(number, cities="xy", users=60):
    """A day's (user, item) in order of time. Users keep to one city, and to neighbouring items in it."""
    rows = []
    for city in cities:
        rng = random.Random(f"{number}{city}")
        for user in rng.sample(range(users), users // 2):
            rows += [(f"{city}-user{user}", f"{city}{(user + rng.randrange(6)) % 20:02}") for _ in range(3)]
    return rows
