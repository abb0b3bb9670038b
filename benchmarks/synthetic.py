"""Seeded synthetic logs with the skew of real ones: a few very popular items, a few very busy users, and tastes."""

from datetime import date
from pathlib import Path
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

#: Pairs, items and a typical user's items.
SETS = {
    "sparse-1m": (1_000_000, 100_000, 8),
    "sparse-1m-20k": (1_000_000, 20_000, 14),
    "sparse-10m": (10_000_000, 200_000, 14),
    "dense-1m": (1_000_000, 3_000, 80),
    "dense-10m": (10_000_000, 10_000, 90),
    "dense-100m": (100_000_000, 30_000, 120),
    "wide-2m": (20_000_000, 2_300_000, 14),
}
#: A set with visits, each of which is an order too: its pairs' set, and a typical visit's items.
SHOPS = {"shop-1m": ("dense-1m", 8), "shop-10m": ("dense-10m", 8)}
_USERS_AT_ONCE = 20_000
_START, _DAYS = 1_700_006_400, 60


def write(name: str, path: Path) -> None:
    pairs, items, typical = SETS[name]
    rng = np.random.default_rng(0)
    popularity = np.cumsum((np.arange(items) + 20.0) ** -0.9)
    by_rank = rng.permutation(items)
    tastes = max(items // 500, 10)
    schema, written, first_user = pa.schema([("user", pa.int64()), ("item", pa.int64())]), 0, 0
    with pq.ParquetWriter(path.with_suffix(".part"), schema) as file:
        while written < pairs:
            lengths = np.clip(rng.lognormal(np.log(typical), 0.9, _USERS_AT_ONCE), 1, items // 3).astype(np.int64)
            users = np.repeat(np.arange(_USERS_AT_ONCE), lengths)
            ranks = np.searchsorted(popularity, rng.random(len(users)) * popularity[-1])
            # Most of a user's items move to one of similar popularity within that user's taste.
            within = ranks - ranks % tastes + rng.integers(tastes, size=_USERS_AT_ONCE)[users]
            ranks = np.where(rng.random(len(users)) < 0.6, np.minimum(within, items - 1), ranks)
            keys = np.unique(users * items + by_rank[ranks])[: pairs - written]
            file.write_table(pa.table({"user": keys // items + first_user, "item": keys % items}))
            written, first_user = written + len(keys), first_user + _USERS_AT_ONCE
    path.with_suffix(".part").rename(path)


def write_shop(name: str, pairs: Path, path: Path) -> None:
    """Deal each user's items, shuffled, into visits at random times of 60 days."""
    rng, table = np.random.default_rng(1), pq.read_table(pairs)
    users = table["user"].to_numpy()
    items = table["item"].to_numpy()[np.argsort(users + rng.random(len(users)))]
    begins = np.diff(users, prepend=-1) > 0
    cuts = np.cumsum(np.ceil(rng.lognormal(np.log(SHOPS[name][1]), 0.9, len(users))).astype(np.int64))
    begins[cuts[cuts < len(users)]] = True
    visits = np.cumsum(begins) - 1
    places = np.arange(len(users)) - np.flatnonzero(begins)[visits]
    times = _START + rng.integers((_DAYS - 1) * 86_400, size=visits[-1] + 1)[visits] + 20 * places
    pq.write_table(pa.table({"user": users, "item": items, "time": times, "visit": visits}), path)


def write_days(pairs: pa.Table, days: list[date], folder: Path) -> None:
    """Each pair on a random day, in a folder a day."""
    dealt = np.random.default_rng(3).integers(len(days), size=len(pairs))
    for number, day in enumerate(days):
        (part := folder / f"dt={day:%Y%m%d}").mkdir(parents=True)
        pq.write_table(pairs.filter(dealt == number), part / "part.parquet")


def write_uuids(pairs: Path, path: Path) -> None:
    """The same pairs, with a random UUID as text for each user and item."""
    rng, columns = np.random.default_rng(2), {}
    for name in ("user", "item"):
        coded = pq.read_table(pairs, columns=[name])[name].combine_chunks().dictionary_encode()
        columns[name] = pa.array(str(UUID(bytes=rng.bytes(16), version=4)) for _ in coded.dictionary).take(
            coded.indices
        )
    pq.write_table(pa.table(columns), path)
