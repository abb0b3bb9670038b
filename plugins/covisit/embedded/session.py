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
    """Enter this, or call `choose_airflow`, before Airflow is imported. `meanwhile` runs while the JVM starts.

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
            if not runs_dag and not (server := _visit(stack)):
                stack.enter_context(turn())
            if not (server := server or supervisor.wait_for(warehouse.NAME)):
                server = session.own_server = warehouse.start(tethered=True, light=light)
                stack.callback(_stop, server)
                waits.info("Starting the warehouse")
            elif warehouse.lacks_password(server):
                waits.warning("Warning: %s", NO_PASSWORD)
            os.environ.update(warehouse.connections(server.ports, settings.hive.conn_id, settings.spark.conn_id))
        stack.enter_context(interruptible(session))
        stack.enter_context(_quiet(log_file() if runs_dag else str(folder("logs") / "query.log")))
        with importing():
            meanwhile()
        if server:
            warehouse.wait(server)
        yield session


@contextmanager
def importing() -> Iterator[None]:
    """Large libraries make millions of objects as they load, and none of them is garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def turn() -> AbstractContextManager[object]:
    """Held by the one command that may run the DAG, or start the warehouse."""
    return locked("command", "another covisit command in this home")


def _visit(stack: ExitStack) -> Server | None:
    """The running warehouse. One that ends with another command is kept from doing so until the stack closes."""
    with ExitStack() as visit:
        visit.enter_context(_visitor())
        server = supervisor.wait_for(warehouse.NAME)
        if server and server.tethered:
            stack.enter_context(visit.pop_all())
        return server


def _stop(server: Server) -> None:
    with _visitor():
        server.stop(grace=0)  # Derby has logged every commit, and Spark holds nothing else


def _visitor() -> AbstractContextManager[object]:
    return locked("visitor", "another covisit command that is reading the warehouse")


def log_file() -> str:
    return str(folder("logs") / "command.log")


@contextmanager
def _quiet(file: str) -> Iterator[None]:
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
        show_cursor = "\x1b[?25h" * os.isatty(terminal)
        os.write(terminal, f"{show_cursor}\nStopped. {session.if_stopped}\n".encode())
        os._exit(128 + number)

    previous = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        os.close(terminal)
