"""Gives a command Airflow's two connections, starting the embedded warehouse if it needs one and none is up."""

import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import FrameType
from typing import NoReturn

from covisit import config
from covisit.embedded import airflow, processes, warehouse
from covisit.embedded.processes import Server
from covisit.settings import Settings
from covisit.settings.home import folder, locked

#: Set to use the connections of the Airflow that the shell is configured for.
OWN_AIRFLOW = "COVISIT_OWN_AIRFLOW"


def has_connections(settings: Settings) -> bool:
    """Whether the user has pointed the connections at a warehouse of their own."""
    names = (f"AIRFLOW_CONN_{conn_id.upper()}" for conn_id in (settings.hive.conn_id, settings.spark.conn_id))
    return bool(os.environ.get(OWN_AIRFLOW)) or all(name in os.environ for name in names)


def choose_airflow() -> Path | None:
    """Point Airflow at this home, unless the user asked for their own. Returns the config that its DAG will read."""
    if os.environ.get(OWN_AIRFLOW):
        return None
    file = folder("airflow-run") / "covisit.yaml"
    os.environ.update(airflow.environment("airflow-run", file))
    return file


@contextmanager
def connected(settings: Settings, meanwhile: Callable[[], object] = lambda: None, light: bool = True) -> Iterator[None]:
    """Enter this before Airflow is imported. `meanwhile` runs while the JVM starts."""
    assert "airflow" not in sys.modules, "Airflow reads its settings when it is imported"
    with ExitStack() as stack:
        stack.enter_context(locked("command"))  # a warehouse that another command started would end under this one
        if file := choose_airflow():
            config.save(settings, file)
        server = None
        if not has_connections(settings):
            server = processes.find(warehouse.NAME)
            if server is None:
                server = warehouse.start(tethered=True, light=light)
                stack.callback(server.stop, grace=0)  # Derby has logged every commit, and Spark holds nothing else
            os.environ.update(warehouse.connections(server.ports, settings.hive.conn_id, settings.spark.conn_id))
        stack.enter_context(_interruptible(server))
        stack.enter_context(_quiet())
        gc.disable()  # importing Airflow makes millions of objects, and none of them is garbage
        meanwhile()
        gc.freeze()
        gc.enable()
        if server:
            warehouse.wait(server)
        yield


def log_file() -> str:
    return str(folder("logs") / "command.log")


@contextmanager
def _quiet() -> Iterator[None]:
    """Send what Airflow and Spark print to a log. The command's own console keeps the terminal."""
    saved = [os.dup(descriptor) for descriptor in (1, 2)]
    with open(log_file(), "wb") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    try:
        yield
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        for descriptor, original in enumerate(saved, 1):
            os.dup2(original, descriptor)
            os.close(original)


@contextmanager
def _interruptible(server: Server | None) -> Iterator[None]:
    """Airflow would take KeyboardInterrupt for a failed task and carry on, so Ctrl-C ends the process itself."""
    terminal = os.dup(2)

    def stop(number: int, frame: FrameType | None) -> NoReturn:
        if server and server.tethered:
            server.stop(grace=0)
        show_cursor = "\x1b[?25h" * os.isatty(terminal)
        os.write(terminal, f"{show_cursor}\nStopped. The published lists are whole.\n".encode())
        os._exit(128 + number)

    previous = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        os.close(terminal)
