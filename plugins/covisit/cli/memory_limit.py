"""Running under `ulimit -d` or `ulimit -v`, and saying so in one line when memory runs out.

These limits count memory that is only reserved. Native libraries reserve much, and hang or abort if they cannot.
"""

import ctypes
import errno
import os
import resource
import signal
import sys
from typing import NamedTuple

from covisit_spark.errors import CovisitError

_MB = 10**6
_M_ARENA_MAX = -8  # in glibc's malloc.h
_PR_SET_PDEATHSIG = 1  # in Linux's prctl.h
#: How libraries report a failed allocation without raising MemoryError.
_ERROR_TEXTS = ("Out of Memory", "bad_alloc", "Cannot allocate memory")
#: These have other causes too, so they count only under a limit.
_ERROR_TEXTS_UNDER_A_LIMIT = (
    "can't start new thread",
    "failed to map segment",
    "cannot map zero-fill pages",
    "Resource temporarily unavailable",
    "error return without exception set",
)


class Limit(NamedTuple):
    resource: int
    name: str
    #: The bytes that the libraries need to load, and to build the lists of a small log.
    min_bytes: int

    @property
    def size(self) -> int | None:
        soft, _ = resource.getrlimit(self.resource)
        return None if soft == resource.RLIM_INFINITY else soft

    def __str__(self) -> str:
        return f"{(self.size or 0) // _MB:,} MB of {self.name}"


_LIMITS = (
    Limit(resource.RLIMIT_DATA, "data (ulimit -d)", 600 * _MB),
    Limit(resource.RLIMIT_AS, "address space (ulimit -v)", 1500 * _MB),
)


def _active_limits() -> list[Limit]:
    return [limit for limit in _LIMITS if limit.size is not None]


def prepare() -> None:
    """Under a limit, have the libraries take memory only as they use it, and watch for their crashes.

    Call it before any of them is imported.
    """
    if not _active_limits():
        return
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own allocator reserves 1 GB at once
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # each thread retries for ever to get its buffer
    libc = ctypes.CDLL(None)
    if mallopt := getattr(libc, "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)  # or each thread reserves 64 MB
    if sys.platform == "linux":
        _continue_as_watched_child(libc)


def _continue_as_watched_child(libc: ctypes.CDLL) -> None:
    """Some libraries crash when they get no memory, and only another process can then say so safely."""
    child = os.fork()
    if not child:
        libc.prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)  # so that stopping the command stops its work
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal sends it to the child too
    _, wait_status = os.waitpid(child, 0)
    status = os.waitstatus_to_exitcode(wait_status)  # negative for a signal
    if -status in (signal.SIGABRT, signal.SIGSEGV):
        sys.exit(f"covisit: {_advice()}")
    sys.exit(status if status >= 0 else 128 - status)


def require_enough() -> None:
    """Refuse to start under a limit that is too low for even a small log."""
    for limit in _active_limits():
        if (limit.size or 0) < limit.min_bytes:
            raise CovisitError(
                f"Not enough memory: this process is limited to {limit}, and needs at least "
                f"{limit.min_bytes // _MB:,} MB. Raise the limit."
            )


def shortage(error: BaseException) -> str | None:
    """What to tell the user, if the error or one behind it comes from a lack of memory."""
    texts = (*_ERROR_TEXTS, *_ERROR_TEXTS_UNDER_A_LIMIT) if _active_limits() else _ERROR_TEXTS
    cause: BaseException | None = error
    while cause and not _is_shortage(cause, texts):
        cause = cause.__cause__ or cause.__context__
    return _advice() if cause else None


def _advice() -> str:
    if limits := _active_limits():
        return f"Out of memory: this process is limited to {' and '.join(map(str, limits))}. Raise the limit."
    return "Out of memory. Free some, or lower window_days, neighbours or svd.rank."


def _is_shortage(error: BaseException, texts: tuple[str, ...]) -> bool:
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return True
    return not isinstance(error, CovisitError) and any(text in str(error) for text in texts)
