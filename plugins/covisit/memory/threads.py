"""Kernels on every core of this process."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
T = TypeVar("T")
R = TypeVar("R")


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> Any:
    """BLAS's own threads wait by spinning, which is very slow when ours or another process hold the cores."""
    return _libraries().limit(limits=1, user_api="blas")


def each(work: Callable[[T], R], parts: list[T]) -> list[R]:
    with one_blas_thread(), ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(work, parts)) if len(parts) > 1 else [work(parts[0])]
