"""Kernels on every core of this process."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from covisit.blas import one_blas_thread
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.vectors import svd
from covisit_spark.runtime.machine import CORES
from covisit_spark.settings.method import Method

SLICE_PAIRS = 400_000  # about how many kept pairs a thread scores at once; each slice sets up arrays for all items
T = TypeVar("T")
R = TypeVar("R")

#: A hook for showing progress. It is given the results of `each` and their number, and passes them on as they come.
watcher: ContextVar[Callable[[Iterable[Any], int], Iterable[Any]] | None] = ContextVar("watcher", default=None)


def each(work: Callable[[T], R], parts: list[T]) -> list[R]:
    """Call `work` on each part in a pool of threads, and give the results in order."""
    with one_blas_thread(), ThreadPoolExecutor(CORES) as pool:
        results: Iterable[R] = pool.map(work, parts) if len(parts) > 1 else map(work, parts)
        if watch := watcher.get():
            results = watch(results, len(parts))
        return list(results)


def slices(wanted: Array, method: Method) -> list[Array]:
    """Split item numbers into parts for the threads: several for each core, but none under 32 items."""
    items_per_slice = max(256, SLICE_PAIRS // (method.kept or SLICE_PAIRS))
    count = max(len(wanted) // items_per_slice, 8 * CORES)
    count = min(count, len(wanted) // 32)
    return np.array_split(wanted.astype(np.int32), max(1, count))


def batches(rows: Array) -> list[Array]:
    """Split the indices of histories into parts for the threads, of about 256 to 20,000 each."""
    count = min(4 * CORES, len(rows) // 256)
    count = max(count, len(rows) // 20_000, 1)
    return np.array_split(rows, count)


def spans(rows: Rows) -> list[tuple[int, int]]:
    return rows.spans(min(CORES, svd.MOST_THREADS))


def factors(histories: Rows, users: Array, method: Method) -> tuple[Array, Array, Array]:
    return svd.factors(histories, users, method, CORES, each)
