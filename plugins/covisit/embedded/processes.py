"""Starting, finding and stopping this home's servers. Each leads a session of its own."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

import psutil

from covisit.drafts import replacing
from covisit.settings.home import folder, home
from covisit_spark.errors import CovisitError

LOOPBACK = "127.0.0.1"
#: Runs a command beside a watcher that ends the group when standard input closes, which it does however we die.
_TETHER = 'exec 3<&0; (cat <&3 >/dev/null; kill -KILL 0) & exec "$@" </dev/null 3<&-'
#: Two readings of one process's start time differ by less than this.
_START_TOLERANCE_SECONDS = 2
_children: dict[int, subprocess.Popen[bytes]] = {}


@dataclass(frozen=True)
class Server:
    name: str
    pid: int
    #: With the pid, tells this process from a later one that was given the same number.
    started: float
    ports: dict[str, int]
    #: Whether it ends with the command that started it.
    tethered: bool

    @property
    def log(self) -> Path:
        return folder("logs") / f"{self.name}.log"

    def is_alive(self) -> bool:
        try:
            process = psutil.Process(self.pid)
            return bool(self._has_same_start(process) and process.status() != psutil.STATUS_ZOMBIE)
        except psutil.Error:
            return False

    def command(self) -> list[str]:
        """Its command line, or nothing once it has ended."""
        try:
            return list(psutil.Process(self.pid).cmdline())
        except psutil.Error:
            return []

    def holds_its_ports(self) -> bool:
        """Whether all of its ports are open, and held by it rather than by some other program."""
        if not _can_see_port_owners():
            return all(map(is_open, self.ports.values()))
        return _listening_ports(self._session_processes()) >= set(self.ports.values())

    def wait_until(self, ready: Callable[[], bool], seconds: float = 300) -> None:
        """Wait for `ready()`. If the server dies or the time runs out first, stop it and raise an error."""
        deadline = time.monotonic() + seconds
        while not ready():
            if not self.is_alive() or time.monotonic() > deadline:
                self.stop(grace=0)
                raise CovisitError(f"The {self.name} did not start. Its log is {self.log}")
            time.sleep(0.1)

    def stop(self, grace: float = 20) -> None:
        """Stop it and all that it started, even if it has died. It has `grace` seconds to end before it is killed."""
        if self.is_alive():
            descendants = []
            with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
                descendants = psutil.Process(self.pid).children(recursive=True)
                os.killpg(self.pid, signal.SIGTERM)
            self.wait_for_end(grace)
            _kill(descendants)
            self.kill_session()
        elif any(map(_works_in_home, self._session_processes())):  # an old record's pid may be another's now
            self.kill_session()
        if last(self.name) == self:
            _record_file(self.name).unlink(missing_ok=True)

    def wait_for_end(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.is_alive() and time.monotonic() < deadline:
            time.sleep(0.05)

    def kill_session(self) -> None:
        """Spark's Python workers and Airflow's tasks leave its group and outlive it, but they stay in its session."""
        while _kill(self._session_processes()):
            time.sleep(0.05)

    def exit_code(self) -> int | None:
        """Its exit code once it has ended, negative for a signal. None unless this process started it."""
        child = _children.pop(self.pid, None)
        return child.wait() if child else None

    def _has_same_start(self, process: psutil.Process) -> bool:
        return bool(abs(process.create_time() - self.started) < _START_TOLERANCE_SECONDS)

    def _session_processes(self) -> list[psutil.Process]:
        """The live processes of its session. There are none if its pid now belongs to another process."""
        found = []
        for pid in psutil.pids():
            with contextlib.suppress(OSError, psutil.Error):
                if os.getsid(pid) == self.pid:
                    process = psutil.Process(pid)
                    if pid == self.pid and not self._has_same_start(process):
                        return []
                    # A JVM shows as a zombie while its last threads still hold its ports and locks.
                    if process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                        found.append(process)
        return found


def _listening_ports(owners: list[psutil.Process]) -> set[int]:
    ports = set()
    for process in owners:
        with contextlib.suppress(psutil.Error, OSError):
            ports |= {each.laddr.port for each in process.net_connections("tcp") if each.status == psutil.CONN_LISTEN}
    return ports


@cache
def _can_see_port_owners() -> bool:
    """Some sandboxes do not say which process holds a port."""
    with socket.create_server((LOOPBACK, 0)) as own:
        return own.getsockname()[1] in _listening_ports([psutil.Process()])


def _kill(targets: list[psutil.Process]) -> bool:
    """Whether any was there to be killed."""
    killed = False
    for process in targets:
        with contextlib.suppress(psutil.Error):
            process.kill()
            killed = True
    return killed


def _works_in_home(process: psutil.Process) -> bool:
    try:
        return Path(process.cwd()).is_relative_to(home())
    except psutil.Error:
        return False


def start(
    name: str, command: Sequence[str], env: Mapping[str, str], ports: dict[str, int], tethered: bool, umask: int = -1
) -> Server:
    """Start a server and record it under `name`, without waiting for it to be ready.

    A `tethered` one ends with this process. By default it keeps our umask.
    """
    with (folder("logs") / f"{name}.log").open("wb") as log:
        child = subprocess.Popen(
            ["sh", "-c", _TETHER, name, *command] if tethered else command,
            stdin=subprocess.PIPE if tethered else subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=env,
            cwd=folder("run"),
            start_new_session=True,
            umask=umask,
        )
    _children[child.pid] = child
    server = Server(name, child.pid, psutil.Process(child.pid).create_time(), ports, tethered)
    try:
        with replacing(_record_file(name)) as draft:
            draft.write_text(json.dumps(asdict(server)))
    except (OSError, CovisitError):
        server.kill_session()  # or nothing could find it to stop it
        raise
    return server


def find(name: str) -> Server | None:
    """The server of this name, if it is running."""
    server = last(name)
    return server if server and server.is_alive() else None


def last_ports(name: str) -> dict[str, int] | None:
    """The ports of the server that was started and not stopped, even if it has died."""
    server = last(name)
    return server.ports if server else None


def last(name: str) -> Server | None:
    """The server that was started and not stopped, alive or not."""
    try:
        return Server(**json.loads(_record_file(name).read_text()))
    except (FileNotFoundError, json.JSONDecodeError):
        return None


def free_ports(*names: str) -> dict[str, int]:
    """A different free port for each name."""
    ports = {}
    with contextlib.ExitStack() as stack:
        for name in names:
            listener = stack.enter_context(socket.create_server((LOOPBACK, 0)))
            ports[name] = listener.getsockname()[1]
    return ports


def is_open(port: int, host: str = LOOPBACK) -> bool:
    """Whether something is listening on the port."""
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def ask(port: int, path: str, headers: Mapping[str, str] | None = None) -> dict[str, Any] | None:
    """GET a path from a server on loopback. Returns its JSON, whatever the status, or None if it gives none."""
    with contextlib.closing(HTTPConnection(LOOPBACK, port, timeout=5)) as connection:
        try:
            connection.request("GET", path, headers=headers or {})
            return dict(json.load(connection.getresponse()))
        except (OSError, HTTPException, ValueError):
            return None


def _record_file(name: str) -> Path:
    return folder("run") / f"{name}.json"
