"""All that covisit takes from numba's private parts. tests/kernels/test_numba_internals.py fails when those change.

numba's own `cache=True` will not do, for two reasons. It finds compiled code by the source file's path, and Spark's
workers get the code in a zip whose path is new every time. And it notices changes only to a kernel's own file, though
a kernel is compiled together with helpers from other files. So here the cache goes by a hash of all the kernels.
"""

import functools
import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching

#: An option of `numba.njit`. A function that is compiled with it cannot allocate arrays.
NO_REFERENCE_COUNTING = {"_nrt": False}


def cache_by_content(dispatcher: Any) -> None:
    """Keep what `numba.njit` compiles between processes. Without a folder that can be written, each compiles anew."""
    with suppress(OSError, RuntimeError):
        dispatcher._cache = _Cache(dispatcher.py_func)


def widen_integer_arguments(dispatcher: Any) -> None:
    """Let compiled callers pass every integer in 64 bits. Otherwise numba compiles for each width and each constant."""
    get_call_template = dispatcher.get_call_template

    def get_widened_template(argument_types: Any, keywords: Any) -> Any:
        widened = [numba.int64 if isinstance(kind, numba.types.Integer) else kind for kind in argument_types]
        return get_call_template(widened, keywords)

    dispatcher.get_call_template = get_widened_template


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
    """Tells numba where compiled code is kept, and whether it is still fresh."""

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
