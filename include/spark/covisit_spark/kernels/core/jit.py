"""Compiling with numba, and keeping the result between processes."""

import functools
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba.core import caching
from numpy.typing import NDArray

Array = NDArray[Any]
P = ParamSpec("P")
R = TypeVar("R")


def _sources(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _sources(entry)
        elif entry.name.endswith(".py"):
            yield entry.read_bytes()


@functools.cache
def source_hash() -> str:
    """One hash of all the kernels, since each is compiled together with helpers from other files."""
    sources = _sources(resources.files("covisit_spark.kernels"))
    return hashlib.sha256(b"\0".join([numba.__version__.encode(), *sources])).hexdigest()[:20]


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    """Finds compiled code by content. numba's own locators go by path, and a shipped zip's is new every time."""

    def __init__(self, file: str) -> None:
        self._py_file = file

    def get_cache_path(self) -> str:
        root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        return str(Path(root, "covisit", source_hash()))

    def get_source_stamp(self) -> str:
        return source_hash()

    def get_disambiguator(self) -> str:
        return "0"

    @classmethod
    def from_function(cls, function: object, file: str) -> "_Locator":
        locator = cls(file)
        locator.ensure_cache_path()
        return locator


class _Storage(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Storage

    def save_overload(self, signature: object, code: object) -> None:
        with suppress(OSError):  # a full disk costs only the next process's time
            super().save_overload(signature, code)


def _read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        view = np.ascontiguousarray(value).view()
        view.setflags(write=False)
        return view
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return tuple.__new__(type(value), map(_read_only, value))
    return value


def jit(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a kernel that Python calls. It gets every array read-only, so that it has one signature.

    One that it must write to goes in a plain tuple.
    """
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with suppress(OSError, RuntimeError):  # no home, or none that can be written: compile in each process
        compiled._cache = _Cache(function)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return compiled(*map(_read_only, arguments))

    return cast(Callable[P, R], call)


def _internal(function: Callable[P, R], **options: Any) -> Callable[P, R]:
    compiled = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)(function)
    template = compiled.get_call_template

    def widened(kinds: Any, keywords: Any) -> Any:
        """Every integer becomes 64 bits wide, or numba compiles again for each width and each constant."""
        return template([numba.int64 if isinstance(kind, numba.types.Integer) else kind for kind in kinds], keywords)

    compiled.get_call_template = widened
    return cast(Callable[P, R], compiled)


def helper(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that kernels call. It cannot allocate, which spares it all reference counting."""
    return _internal(function, _nrt=False, forceinline=True)


def allocator(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that kernels call for new arrays."""
    return _internal(function)


def reordering(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a helper whose sum may be split over vector lanes."""
    return _internal(function, _nrt=False, fastmath={"reassoc", "contract"})
