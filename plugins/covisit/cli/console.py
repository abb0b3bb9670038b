"""The terminal: results on standard output, progress and errors on standard error."""

import logging
import os
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table

from covisit.text import visible


def _console(descriptor: int) -> Console:
    # A copy of the descriptor, which stays on the terminal while Airflow's output goes to a log.
    file = open(os.dup(descriptor), "w", errors="backslashreplace")  # noqa: SIM115
    width = None if file.isatty() else 200
    return Console(file=file, width=width, markup=False, emoji=False, highlight=False, soft_wrap=True)


results, progress = _console(1), _console(2)


def safe(value: object, keep_lines: bool = False) -> str:
    """Text whose control characters cannot act on a terminal."""
    text = "" if value is None else str(value)
    return "\n".join(map(visible, text.split("\n") if keep_lines else [text]))


def show_warnings(logger: str) -> None:
    """Print each of a logger's warnings once, though a file is read both before the run and in it."""
    shown: set[str] = set()

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if (message := record.getMessage()) not in shown:
                shown.add(message)
                progress.print(f"Warning: {safe(message)}")

    logging.getLogger(logger).addHandler(Handler(logging.WARNING))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(safe, row))
    results.print(safe(title), style="bold")
    results.print(table, soft_wrap=False)
