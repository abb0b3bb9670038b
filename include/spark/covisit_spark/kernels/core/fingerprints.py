"""An order of ids that looks random, and is the same on every machine and day."""

import numpy as np
import pyarrow as pa

from covisit_spark.kernels.core.jit import Array, jit


def fingerprints(ids: pa.Array) -> Array:
    """The top 62 bits of each id's FNV-1a hash, stirred once so that its last bytes reach them too."""
    ids = ids.cast(pa.large_string())
    if not len(ids):
        return np.empty(0, np.int64)
    _, offsets, text = ids.buffers()
    starts = np.frombuffer(offsets, np.int64, len(ids) + 1, ids.offset * 8)
    return _hash(starts, np.frombuffer(text or b"", np.uint8))


@jit
def _hash(starts: Array, text: Array) -> Array:
    hashes = np.empty(len(starts) - 1, np.int64)
    for row in range(len(hashes)):
        state = np.uint64(0xCBF29CE484222325)
        for byte in text[starts[row] : starts[row + 1]]:
            state = (state ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        hashes[row] = (state ^ (state >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(2)
    return hashes
