"""Keeping BLAS to one thread, for code that runs its own threads on every core."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

_libraries = cache(ThreadpoolController)


class _Limit:
    """The limit is the whole process's, so it lasts from the first to enter to the last to leave."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._holders = 0
        self._lifting = ExitStack()

    def enter(self) -> None:
        with self._lock:
            if not self._holders:
                # Only the thread that set the limit can lift it, so it gets a thread of its own.
                owner = self._lifting.enter_context(ThreadPoolExecutor(1))
                limit = owner.submit(_libraries().limit, limits=1, user_api="blas").result()
                self._lifting.callback(owner.submit, limit.restore_original_limits)
            self._holders += 1

    def leave(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._lifting.close()


_limit = _Limit()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's own threads wait by spinning, which is very slow when ours or another process hold the cores."""
    _limit.enter()
    try:
        yield
    finally:
        _limit.leave()
