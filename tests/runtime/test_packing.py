import tracemalloc

import numpy as np
import pyarrow as pa

from covisit_spark.kernels.core.rows import Rows
from covisit_spark.runtime.packing import by_number, to_bytes


def test_rows_are_put_in_order_outside_the_heap():
    count, length = 100_000, 50
    sent = np.random.default_rng(0).permutation(count)[10:]
    batches = []
    for numbers in np.array_split(sent, 100):
        rows = Rows(np.arange(len(numbers) + 1) * length, {"score": numbers.repeat(length) * 1.0})
        batches.append(pa.record_batch({"item_no": numbers} | to_bytes(rows)))

    tracemalloc.start()
    try:
        rows = by_number(batches, "item_no", ["score"], count)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.array_equal(rows.lengths, np.isin(np.arange(count), sent) * length)
    assert np.array_equal(rows.columns["score"], np.sort(sent).repeat(length))
    assert peak < rows.columns["score"].nbytes / 4
