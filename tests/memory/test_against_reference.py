"""Seeded random logs, catalogues and settings: `fit` must give the literal reference's lists."""

import random

import pandas as pd
import pytest

from covisit import fit
from covisit_spark.settings.method import MEASURES
from support.random_cases import random_catalogue, random_settings
from support.reference import Reference, assert_same


def synthetic(rng, users=30, items=28):
    """Skewed, with repeats and a few small pieces apart from the main one."""
    pairs = []
    for user in range(rng.randint(users // 2, users)):
        first, size = (0, items) if rng.random() < 0.85 else (items + 4 * rng.randrange(2), 4)
        length = rng.randint(1, rng.choice([2, 4, 12]))
        pairs += [(f"u{user}", str(first + int(size * rng.random() ** 2))) for _ in range(length)]
    return pairs, random_catalogue(rng, items)


def compare(rng, changes):
    pairs, catalogue = synthetic(rng)
    catalogue = catalogue if rng.random() < 0.7 else None
    settings = random_settings(rng, rules=bool(catalogue))
    settings |= changes | {"svd": settings["svd"] | changes.get("svd", {})}
    if rng.random() < 0.4:
        pairs = [(*pair, rng.choice([0.5, 1.0, 3.0])) for pair in pairs]
    frame = pd.DataFrame(pairs, columns=["user", "item", "weight"][: len(pairs[0])])
    ages = [rng.choice([0, 1, 2, 9]) * bool(row) for row in range(len(pairs))] if "trend" in changes else []
    if ages:
        frame["time"] = pd.Timestamp("2024-01-20 12:00") - pd.to_timedelta(ages, "D")
    model = fit(frame, catalogue=catalogue and pd.DataFrame(catalogue), **settings)
    truth = Reference(pairs, catalogue, settings, [pair[:2] for pair, age in zip(pairs, ages, strict=False) if age < 2])
    assert_same(model.similar_items(), truth.similar_items())
    assert_same(model.user_recommendations(), truth.user_recommendations())
    for size in (0, 1, 4):
        basket = rng.sample(truth.everything, size)
        assert_same(model.recommend([*basket, "unknown"]), truth.recommend(basket))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("measure", MEASURES)
def test_measures(measure, seed):
    compare(random.Random(f"{measure}{seed}"), {"measure": measure})


@pytest.mark.parametrize("seed", range(25))
def test_merge_mode(seed):
    compare(random.Random(seed), {"neighbours": "all", "svd": {"mode": "merge"}})


@pytest.mark.parametrize("seed", range(40))
def test_blend(seed):
    rng = random.Random(seed)
    blend = {"weight": rng.choice([0.2, 3]), "popularity": rng.choice([0, 0.5]), "origin": 0.3}
    blend["taper"] = rng.choice([-1, 0, 1.5])
    compare(rng, {"measure": rng.choice(["walk", "jaccard"]), "blend": blend})


@pytest.mark.parametrize("seed", range(20))
def test_trend(seed):
    rng = random.Random(seed)
    compare(rng, {"trend": {"power": rng.choice([0.5, 2]), "days": 2}, "blend": {"weight": rng.choice([0, 0.4])}})
