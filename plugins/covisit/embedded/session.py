"""Gives a command Airflow's two connections, starting the embedded warehouse if it needs one and none is up."""

import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import NoReturn

from covisit import config
from covisit.embedded import airflow, supervisor, warehouse
from covisit.embedded.processes import Server
from covisit.settings import Settings
from covisit.settings.home import folder, locked, waits

#: Set to use the connections of the Airflow that the shell is configured for.
OWN_AIRFLOW = "COVISIT_OWN_AIRFLOW"
WHOLE = "The published lists are whole."
NO_PASSWORD = (
    "The warehouse that is running was started by an earlier covisit, and asks for no password. "
    "Run `covisit up` again, or restart `covisit warehouse`."
)


@dataclass
class Session:
    #: The warehouse, if this command started it and will stop it.
    own_server: Server | None = None
    #: What Ctrl-C would leave behind, as the user is then told.
    if_stopped: str = WHOLE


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
def connected(
    settings: Settings, meanwhile: Callable[[], object] = lambda: None, light: bool = True, runs_dag: bool = False
) -> Iterator[Session]:
    """Make Hive and Spark reachable through Airflow's connections for the length of a `with` block.

    Enter this, or call `choose_airflow`, before Airflow is imported. `meanwhile` runs while the JVM starts.
    Commands that run the DAG take turns. Any other works beside them, on the warehouse that is running.
    """
    file = choose_airflow()
    session = Session()
    server = None
    with ExitStack() as stack:
        if runs_dag and file:
            stack.enter_context(turn())
            config.save(settings, file)
        if not has_connections(settings):
            server = _find_warehouse(stack, runs_dag)
            if server is None:
                server = warehouse.start(tethered=True, light=light)
                session.own_server = server
                stack.callback(_stop, server)
                waits.info("Starting the warehouse")
            elif warehouse.lacks_password(server):
                waits.warning("Warning: %s", NO_PASSWORD)
            os.environ.update(warehouse.connections(server.ports, settings.hive.conn_id, settings.spark.conn_id))
        stack.enter_context(interruptible(session))
        log = log_file() if runs_dag else str(folder("logs") / "query.log")
        stack.enter_context(_output_to(log))
        with importing():
            meanwhile()
        if server:
            warehouse.wait(server)
        yield session


@contextmanager
def importing() -> Iterator[None]:
    """Pause garbage collection: large libraries make millions of objects as they load, and none is garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def turn() -> AbstractContextManager[object]:
    """The lock of the one command that may run the DAG, or start the warehouse."""
    return locked("command", "another covisit command in this home")


def _find_warehouse(stack: ExitStack, runs_dag: bool) -> Server | None:
    """The running warehouse, or None if this command must start one. The locks that it takes go on `stack`."""
    if not runs_dag:
        if server := _borrow_running_warehouse(stack):
            return server
        stack.enter_context(turn())  # another command may start one while this waits
    return supervisor.wait_for(warehouse.NAME)


def _borrow_running_warehouse(stack: ExitStack) -> Server | None:
    """The running warehouse, if any. If another command started it, that cannot stop it until `stack` closes."""
    with ExitStack() as held:
        held.enter_context(_reader_lock())
        server = supervisor.wait_for(warehouse.NAME)
        if server and server.tethered:
            stack.enter_context(held.pop_all())
        return server


def _stop(server: Server) -> None:
    with _reader_lock():
        server.stop(grace=0)  # Derby has logged every commit, and Spark holds nothing else


def _reader_lock() -> AbstractContextManager[object]:
    return locked("visitor", "another covisit command that is reading the warehouse")


def log_file() -> str:
    """The file that takes Airflow's and Spark's output while a command runs the DAG."""
    return str(folder("logs") / "command.log")


@contextmanager
def _output_to(file: str) -> Iterator[None]:
    """Send what Airflow and Spark print to a log. The command's own console keeps the terminal."""
    saved = [os.dup(descriptor) for descriptor in (1, 2)]
    with open(file, "wb") as log:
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
def interruptible(session: Session) -> Iterator[None]:
    """Airflow would take KeyboardInterrupt for a failed task and carry on, so Ctrl-C ends the process itself."""
    terminal = os.dup(2)

    def stop(number: int, frame: FrameType | None) -> NoReturn:
        if session.own_server:
            session.own_server.stop(grace=0)
        show_cursor = "\x1b[?25h" if os.isatty(terminal) else ""
        os.write(terminal, f"{show_cursor}\nStopped. {session.if_stopped}\n".encode())
        os._exit(128 + number)

    previous = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        os.close(terminal)
