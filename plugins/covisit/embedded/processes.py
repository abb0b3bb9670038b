"""Starting, finding and stopping this home's servers. Each leads a process group of its own."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from covisit.settings.home import folder
from covisit_spark.errors import CovisitError

LOOPBACK = "127.0.0.1"
#: Runs a command beside a watcher that ends the group when standard input closes, which it does however we die.
_TETHER = 'exec 3<&0; (cat <&3 >/dev/null; kill -KILL 0) & exec "$@" </dev/null 3<&-'
_children: list[subprocess.Popen[bytes]] = []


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
            return bool(abs(process.create_time() - self.started) < 2 and process.status() != psutil.STATUS_ZOMBIE)
        except psutil.Error:
            return False

    def wait_until(self, ready: Callable[[], bool], seconds: float = 300) -> None:
        deadline = time.monotonic() + seconds
        while not ready():
            if not self.is_alive() or time.monotonic() > deadline:
                self.stop(grace=0)
                raise CovisitError(f"The {self.name} did not start. Its log is {self.log}")
            time.sleep(0.1)

    def stop(self, grace: float = 20) -> None:
        if self.is_alive():
            family = psutil.Process(self.pid).children(recursive=True)
            os.killpg(self.pid, signal.SIGTERM)
            deadline = time.monotonic() + grace
            while self.is_alive() and time.monotonic() < deadline:
                time.sleep(0.05)
            # Spark's Python workers and Airflow's tasks leave the group.
            for pid in (-self.pid, *(child.pid for child in family if child.is_running())):
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGKILL)
            while self.is_alive():
                time.sleep(0.05)
        _record(self.name).unlink(missing_ok=True)


def start(name: str, command: Sequence[str], env: Mapping[str, str], ports: dict[str, int], tethered: bool) -> Server:
    with (folder("logs") / f"{name}.log").open("wb") as log:
        child = subprocess.Popen(
            ["sh", "-c", _TETHER, name, *command] if tethered else command,
            stdin=subprocess.PIPE if tethered else subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=env,
            cwd=folder("run"),
            start_new_session=True,
        )
    _children.append(child)
    server = Server(name, child.pid, psutil.Process(child.pid).create_time(), ports, tethered)
    _record(name).write_text(json.dumps(asdict(server)))
    return server


def find(name: str) -> Server | None:
    server = _last(name)
    return server if server and server.is_alive() else None


def last_ports(name: str) -> dict[str, int] | None:
    """The ports of a server that has died."""
    server = _last(name)
    return server.ports if server else None


def _last(name: str) -> Server | None:
    try:
        return Server(**json.loads(_record(name).read_text()))
    except (FileNotFoundError, json.JSONDecodeError):
        return None


def free_ports(*names: str) -> dict[str, int]:
    with contextlib.ExitStack() as stack:
        return {name: stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for name in names}


def is_open(port: int, host: str = LOOPBACK) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def _record(name: str) -> Path:
    return folder("run") / f"{name}.json"
