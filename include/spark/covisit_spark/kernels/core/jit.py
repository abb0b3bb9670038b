"""The decorators that compile a function with numba. Which one to use depends on who calls the function."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from covisit_spark.kernels.core.numba_internals import NO_REFERENCE_COUNTING, cache_by_content, widen_integer_arguments

Array = NDArray[Any]
P = ParamSpec("P")
R = TypeVar("R")


def jit(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a kernel that Python calls.

    The kernel gets every array read-only, since numba would otherwise compile it again for each mix of writable and
    read-only arrays. To let it write to an array, pass that array inside a plain tuple.
    """
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    cache_by_content(compiled)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return compiled(*map(_read_only, arguments))

    return cast(Callable[P, R], call)


def helper(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that kernels call. It is inlined and cannot allocate, which spares all reference counting."""
    return _for_kernels(function, **NO_REFERENCE_COUNTING, forceinline=True)


def allocator(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that kernels call, and that makes new arrays."""
    return _for_kernels(function)


def reordering(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a helper that may add up its floats in any order, so that it can use vector instructions."""
    return _for_kernels(function, **NO_REFERENCE_COUNTING, fastmath={"reassoc", "contract"})


def _for_kernels(function: Callable[P, R], **options: Any) -> Callable[P, R]:
    compiled = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)(function)
    widen_integer_arguments(compiled)
    return cast(Callable[P, R], compiled)


def _read_only(value: Any) -> Any:
    """A read-only view of an array, or a named tuple with such views. Anything else stays as it is."""
    if isinstance(value, np.ndarray):
        view = np.ascontiguousarray(value).view()
        view.setflags(write=False)
        return view
    is_named_tuple = isinstance(value, tuple) and hasattr(value, "_fields")
    if is_named_tuple:
        return tuple.__new__(type(value), map(_read_only, value))
    return value
