"""The terminal: results on standard output, progress and errors on standard error."""

import logging
import os
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from covisit.settings.home import waits
from covisit.text import visible


class _Console(Console):
    """Prints every string literally: no markup in it is read, and no control character reaches the terminal."""

    last_printed = 0.0

    def __init__(self, descriptor: int) -> None:
        # A copy of the descriptor, which stays on the terminal while Airflow's output goes to a log.
        file = open(os.dup(descriptor), "w", errors="backslashreplace")  # noqa: SIM115
        width = None if file.isatty() else 200
        super().__init__(file=file, width=width, markup=False, emoji=False, highlight=False, soft_wrap=True)

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(safe(text, keep_lines=True), **options)

    def print(self, *objects: Any, **options: Any) -> None:
        _Console.last_printed = time.monotonic()
        super().print(*objects, **options)


results = _Console(1)
progress = _Console(2)


def safe(value: object, keep_lines: bool = False) -> str:
    """The value as text, with its control characters made visible so that they cannot act on a terminal."""
    text = "" if value is None else str(value)
    return "\n".join(map(visible, text.split("\n") if keep_lines else [text]))


@contextmanager
def never_silent(seconds: float = 10) -> Iterator[None]:
    """Give a sign of life when nothing has been printed for this long, and less often as the work goes on."""
    started = time.monotonic()
    done = threading.Event()

    def watch() -> None:
        while not done.wait(seconds / 10):
            now = time.monotonic()
            elapsed = now - started
            silence = now - max(started, _Console.last_printed)
            if silence > max(seconds, elapsed / 10):
                progress.print(f"Still going, after {elapsed:.0f} s")

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def show_waits() -> None:
    """Tell the user whenever the command has to wait for something, such as a lock."""
    show_log(waits)


def show_log(logger: logging.Logger) -> None:
    """Print a logger's messages as progress, and send them nowhere else."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            progress.print(record.getMessage())

    logger.setLevel(logging.INFO)
    logger.handlers = [Handler()]
    logger.propagate = False


def show_warnings(logger: str) -> None:
    """Print each of a logger's warnings once, though a file is read both before the run and in it."""
    shown: set[str] = set()

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if (message := record.getMessage()) not in shown:
                shown.add(message)
                progress.print(f"Warning: {safe(message)}")

    logging.getLogger(logger).addHandler(Handler(logging.WARNING))


def print_step(name: str, seconds: float) -> None:
    progress.print(f"  {name:<26}{seconds:6.1f} s")


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(safe, row))
    results.print(safe(title), style="bold")
    results.print(table, soft_wrap=False)
