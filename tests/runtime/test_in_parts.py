"""What a large log takes in parts, a small one is made to."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from covisit import config
from covisit_spark.runtime import stored
from covisit_spark.steps import index

pytestmark = pytest.mark.both_warehouses


@pytest.mark.parametrize("is_weighted", [False, True])
def test_histories_are_whole_however_the_pairs_lie(warehouse, is_weighted):
    ids = ["c", "007", "花园", "7", "a"]
    held = {f"u{user}": [n for n in range(len(ids)) if user >> n & 1] for user in range(1, 32)}
    pairs = [(user, ids[n], n + 0.5) for user, numbers in held.items() for n in reversed(numbers)]

    def histories(engine):
        basic = engine.from_arrow(pa.table(list(zip(*pairs, strict=True)), ["user_id", "item_id", "weight"]))
        return index.pack_histories(engine, basic.repartition(3), pa.array(ids), is_weighted).collect().to_pylist()

    found = warehouse.connect(config.load()).on_engine(histories)
    assert sorted(tuple(row.values()) for row in found) == sorted(
        (user, numbers, [n + 0.5 for n in numbers] if is_weighted else None) for user, numbers in held.items()
    )


def test_vectors_are_read_in_ranges(warehouse, monkeypatch):
    monkeypatch.setattr(stored, "_CELLS_AT_ONCE", 6)
    rows = [(n, n // 2, [n + 0.25, -n / 2]) for n in (3, -1, 0, 5, 2, 4, 1)]

    def factors(engine):
        table = engine.from_arrow(pa.table(list(zip(*rows, strict=True)), ["item_no", "piece", "vector"]))
        method, figures = config.parse({"svd": {"rank": 2}}).method, SimpleNamespace(items=6)
        return stored.read_factors(engine, SimpleNamespace(read=lambda *_: table, method=method, figures=figures))

    values, vectors, pieces = warehouse.connect(config.load()).on_engine(factors)
    assert (values.tolist(), pieces.tolist()) == ([-0.75, 0.5], [0, 0, 1, 1, 2, 2])
    np.testing.assert_array_equal(vectors, [[n + 0.25, -n / 2] for n in range(6)])
