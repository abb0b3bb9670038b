"""Forks of a command that run a DAG's independent tasks side by side. Airflow's task runner cannot share a process."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from graphlib import TopologicalSorter
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, wait
from queue import Queue
from typing import Any

from covisit_spark.errors import CovisitError

MOST = 4
#: Runs one task, given the ids of the run and of the task. It raises CovisitError, or returns what can be pickled.
Work = Callable[[str, str], Any]


def count(cores: int) -> int:
    """Only on Linux is it safe to fork a process that has loaded so many libraries."""
    return min(cores, MOST) if sys.platform == "linux" else 1


class Lanes:
    def __init__(self, pipes: list[Connection]) -> None:
        self._pipes = pipes

    def run(
        self,
        upstream: Mapping[str, Iterable[str]],
        run_id: str,
        on_start: Callable[[str], object],
        on_end: Callable[[str, Any], object],
    ) -> None:
        """Of the tasks that can start, the first in `upstream` does. After a failure none starts, and the rest end."""
        order = TopologicalSorter(upstream)
        order.prepare()
        ready, busy, failures = list[str](), dict[Connection, str](), list[CovisitError]()
        while busy or (order.is_active() and not failures):
            ready = sorted([*ready, *order.get_ready()], key=list(upstream).index, reverse=True)
            for pipe in self._pipes:  # the first is preferred, since it has imported the most
                if ready and not failures and pipe not in busy:
                    on_start(busy.setdefault(pipe, ready.pop()))
                    pipe.send((run_id, busy[pipe]))
            for pipe in [pipe for pipe in wait(list(busy)) if isinstance(pipe, Connection)]:
                answer = _receive(pipe, busy[pipe])
                if isinstance(answer, logging.LogRecord):
                    for handler in logging.getLogger(answer.name).handlers:
                        handler.handle(answer)
                elif isinstance(answer, CovisitError):
                    failures.append(answer)
                    del busy[pipe]
                else:
                    order.done(busy[pipe])
                    on_end(busy.pop(pipe), answer)
        if failures:
            raise failures[0]


@contextmanager
def forked(lanes: int, work: Work) -> Iterator[Lanes]:
    """Enter this before the process has used gRPC, which does not survive a fork."""
    context, pipes = multiprocessing.get_context("fork"), []
    with ExitStack() as stack:
        for _ in range(lanes):
            ours, theirs = context.Pipe()
            (process := context.Process(target=_serve, args=(theirs, work))).start()
            stack.callback(process.join)
            stack.callback(process.kill)
            theirs.close()
            pipes.append(stack.enter_context(ours))
        yield Lanes(pipes)


def _receive(pipe: Connection, task_id: str) -> Any:
    try:
        return pipe.recv()
    except (EOFError, OSError):
        return CovisitError(f"The task {task_id} was killed, as happens when memory runs out. Free some and run again.")


def _serve(pipe: Connection, work: Work) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command answers Ctrl-C
    threading.Thread(target=_end_with_the_command, daemon=True).start()
    _forward_logs(pipe)
    while True:
        task = pipe.recv()
        try:
            pipe.send(work(*task))
        except CovisitError as error:
            pipe.send(error)


def _end_with_the_command() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _forward_logs(pipe: Connection) -> None:
    """What the command shows on the terminal is left for it to show."""

    class Forward(QueueHandler):
        def enqueue(self, record: logging.LogRecord) -> None:
            record.name = self.name or record.name
            pipe.send(record)

    for name, logger in logging.root.manager.loggerDict.items():
        if name.startswith("covisit") and isinstance(logger, logging.Logger) and logger.handlers:
            forward = Forward(Queue())
            forward.name, forward.level = name, min(handler.level for handler in logger.handlers)
            logger.handlers = [forward]
