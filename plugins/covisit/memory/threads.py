"""Kernels on every core of this process."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from threading import Lock
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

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
_lock, _holders, _limit = Lock(), list[None](), ExitStack()
_libraries = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's own threads wait by spinning, which is very slow when ours or another process hold the cores.

    The limit is the whole process's, so it lasts from the first to enter to the last to leave. Only the thread that
    set it can lift it, so it gets a thread of its own.
    """
    with _lock:
        if not _holders:
            keeper = _limit.enter_context(ThreadPoolExecutor(1))
            limit = keeper.submit(_libraries().limit, limits=1, user_api="blas").result()
            _limit.callback(keeper.submit, limit.restore_original_limits)
        _holders.append(None)
    try:
        yield
    finally:
        with _lock:
            _holders.pop()
            if not _holders:
                _limit.close()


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
