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

#: Passes on the results of `each` as they come, given how many there will be.
watcher: ContextVar[Callable[[Iterable[Any], int], Iterable[Any]] | None] = ContextVar("watcher", default=None)


def each(work: Callable[[T], R], parts: list[T]) -> list[R]:
    with one_blas_thread(), ThreadPoolExecutor(CORES) as pool:
        done = pool.map(work, parts) if len(parts) > 1 else map(work, parts[:1])
        return list(watch(done, len(parts)) if (watch := watcher.get()) else done)


def slices(wanted: Array, method: Method) -> list[Array]:
    """Item numbers, in parts for the threads."""
    count = max(len(wanted) // max(256, SLICE_PAIRS // (method.kept or SLICE_PAIRS)), 8 * CORES)
    return np.array_split(wanted.astype(np.int32), max(1, min(count, len(wanted) // 32)))


def batches(rows: Array) -> list[Array]:
    """Histories' places, in parts for the threads."""
    return np.array_split(rows, max(1, min(4 * CORES, len(rows) // 256), len(rows) // 20_000))


def spans(rows: Rows) -> list[tuple[int, int]]:
    return rows.spans(min(CORES, svd.MOST_THREADS))


def factors(histories: Rows, users: Array, method: Method) -> tuple[Array, Array, Array]:
    return svd.factors(histories, users, method, CORES, each)
