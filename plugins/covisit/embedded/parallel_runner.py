"""Running a DAG's independent tasks side by side, each in a worker that is forked from the command.

They cannot be threads, since Airflow's task runner cannot share a process.
"""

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

MAX_WORKERS = 4
#: Runs one task, given the ids of the run and of the task. It raises CovisitError, or returns what can be pickled.
Work = Callable[[str, str], Any]


def count(cores: int) -> int:
    """How many workers to use. Only on Linux is it safe to fork a process that has loaded so many libraries."""
    return min(cores, MAX_WORKERS) if sys.platform == "linux" else 1


class ParallelRunner:
    """Hands tasks to the workers, each of which is at the other end of a pipe."""

    def __init__(self, pipes: list[Connection]) -> None:
        self._pipes = pipes

    def run(
        self,
        upstream: Mapping[str, Iterable[str]],
        run_id: str,
        on_start: Callable[[str], object],
        on_end: Callable[[str, Any], object],
    ) -> None:
        """Run each task once those that it has in `upstream` have ended. If several can start, they go in its order.

        After a failure no task starts. Those that are running are waited for, and then the first error is raised.
        """
        graph = TopologicalSorter(upstream)
        graph.prepare()
        ready: list[str] = []
        running: dict[Connection, str] = {}
        failures: list[CovisitError] = []
        while running or (graph.is_active() and not failures):
            ready = sorted([*ready, *graph.get_ready()], key=list(upstream).index)
            for pipe in self._pipes:  # the first worker is preferred, since it has imported the most
                if ready and not failures and pipe not in running:
                    running[pipe] = ready.pop(0)
                    on_start(running[pipe])
                    pipe.send((run_id, running[pipe]))
            for pipe in _wait_for_messages(running):
                message = _receive(pipe, running[pipe])
                if isinstance(message, logging.LogRecord):
                    _show_log_record(message)
                    continue
                task_id = running.pop(pipe)
                if isinstance(message, CovisitError):
                    failures.append(message)
                else:
                    graph.done(task_id)
                    on_end(task_id, message)
        if failures:
            raise failures[0]


@contextmanager
def forked(workers: int, work: Work) -> Iterator[ParallelRunner]:
    """Fork workers that call `work` for each task. Enter this before using gRPC, which does not survive a fork."""
    context = multiprocessing.get_context("fork")
    pipes = []
    with ExitStack() as stack:
        for _ in range(workers):
            our_end, worker_end = context.Pipe()
            process = context.Process(target=_run_worker, args=(worker_end, work))
            process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
            worker_end.close()
            pipes.append(stack.enter_context(our_end))
        yield ParallelRunner(pipes)


def _wait_for_messages(pipes: Iterable[Connection]) -> list[Connection]:
    return [pipe for pipe in wait(list(pipes)) if isinstance(pipe, Connection)]


def _show_log_record(record: logging.LogRecord) -> None:
    for handler in logging.getLogger(record.name).handlers:
        handler.handle(record)


def _receive(pipe: Connection, task_id: str) -> Any:
    try:
        return pipe.recv()
    except (EOFError, OSError):
        return CovisitError(f"The task {task_id} was killed, as happens when memory runs out. Free some and run again.")


def _run_worker(pipe: Connection, work: Work) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command answers Ctrl-C
    threading.Thread(target=_end_with_the_command, daemon=True).start()
    _forward_logs(pipe)
    while True:
        run_id, task_id = pipe.recv()
        try:
            pipe.send(work(run_id, task_id))
        except CovisitError as error:
            pipe.send(error)


def _end_with_the_command() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _forward_logs(pipe: Connection) -> None:
    """Send the log records that are meant for the terminal to the command, which shows them."""

    class Forward(QueueHandler):
        def enqueue(self, record: logging.LogRecord) -> None:
            record.name = self.name or record.name
            pipe.send(record)

    for name, logger in logging.root.manager.loggerDict.items():
        if name.startswith("covisit") and isinstance(logger, logging.Logger) and logger.handlers:
            forward = Forward(Queue())
            forward.name = name
            forward.level = min(handler.level for handler in logger.handlers)
            logger.handlers = [forward]
