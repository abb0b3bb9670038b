"""Restarts a service of `covisit up` when it dies.

Each service has a supervisor: a small process that holds the service's environment. `up` starts the service itself and
hands it over once it works, so one that cannot start at all is an error, not a loop.
"""

import json
import os
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from covisit.drafts import replacing
from covisit.embedded import processes, warehouse
from covisit.embedded.processes import Server
from covisit.settings.home import folder, home, waits
from covisit_spark.errors import CovisitError

#: A supervisor is recorded, and logs, under this and its service's name.
PREFIX = "keeper-"
#: The pause before a restart doubles up to the longest, until the service has stayed up for a while.
_FIRST_PAUSE = 1
_LONGEST_PAUSE = 60
_STEADY_SECONDS = 120
_POLL_SECONDS = 0.25
_KEPT_LOGS = 5


@dataclass
class Deaths:
    restarts: int = 0
    #: When and how it last ended.
    last: str = ""


def keep(server: Server, env: Mapping[str, str], command: Sequence[str] = ()) -> None:
    """Start a supervisor for a running service, unless it has one. It restarts it with `command`.

    The warehouse needs no command.
    """
    if is_supervised(server.name):
        return
    _deaths_file(server.name).unlink(missing_ok=True)
    own_command = [sys.executable, "-m", __name__, server.name, *command]
    own_env = {**env, "COVISIT_HOME": str(home())}
    processes.start(PREFIX + server.name, own_command, own_env, server.ports, tethered=False)


def is_supervised(name: str) -> bool:
    """Whether the service's supervisor is running."""
    return processes.find(PREFIX + name) is not None


def is_running_or_restarting(name: str) -> bool:
    return processes.find(name) is not None or is_supervised(name)


def ports(name: str) -> dict[str, int] | None:
    """The ports of a service that was started and not stopped."""
    return processes.last_ports(name) or processes.last_ports(PREFIX + name)


def release(name: str) -> None:
    """End a service's supervisor, and leave the service as it is."""
    if process := processes.last(PREFIX + name):
        if process.is_alive():
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGTERM)
            process.wait_for_end(20)
        process.stop(grace=0)
    _deaths_file(name).unlink(missing_ok=True)


def stop_services(*names: str) -> list[str]:
    """Stop these services and their supervisors. Returns the names of those that were running or restarting."""
    stopped = [name for name in names if is_running_or_restarting(name)]
    for name in names:
        release(name)
    for name in names:
        if server := processes.last(name):
            server.stop()
    return stopped


def wait_for(name: str) -> Server | None:
    """The running service, once its supervisor has restarted it if need be. None if neither is running."""
    if not processes.find(name) and is_supervised(name):
        waits.info("Waiting for the %s, which has died and is being restarted", name)
    deadline = time.monotonic() + 2 * _LONGEST_PAUSE
    while not (server := processes.find(name)) and is_supervised(name):
        if time.monotonic() > deadline:
            raise CovisitError(f"The {name} does not restart. See {folder('logs') / f'{PREFIX}{name}.log'}")
        time.sleep(0.1)
    return server


def deaths(name: str) -> Deaths:
    """How often a service has been restarted under its present supervisor."""
    try:
        return Deaths(**json.loads(_deaths_file(name).read_text()))
    except FileNotFoundError:
        return Deaths()


def _deaths_file(name: str) -> Path:
    return folder("run") / f"{name}.deaths"


class _Supervisor:
    def __init__(self, server: Server, command: Sequence[str]) -> None:
        self.server = server
        self.command = command
        self.deaths = Deaths()
        self.run_folder = folder("run")
        self.should_exit = False
        signal.signal(signal.SIGTERM, self._on_sigterm)

    def run(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            while self.server.is_alive():
                self._sleep(_POLL_SECONDS)
            if time.time() - self.server.started > _STEADY_SECONDS:
                pause = _FIRST_PAUSE
            self._clean_up_after_death()
            is_started = False
            while not is_started:
                _log(f"Restarting it in {pause} s")
                self._sleep(pause)
                is_started = self._restart()
                pause = min(2 * pause, _LONGEST_PAUSE)

    def _on_sigterm(self, number: int, frame: object) -> None:
        """It exits only while it sleeps, and so never with a service that is started but not yet recorded."""
        self.should_exit = True

    def _clean_up_after_death(self) -> None:
        self.server.kill_session()
        self._record_failure(_describe_exit(self.server.exit_code()))
        with suppress(OSError):
            _rotate(self.server.log)

    def _restart(self) -> bool:
        ports = self.server.ports
        try:
            if self.command:
                self.server = processes.start(self.server.name, self.command, os.environ, ports, tethered=False)
            else:
                self.server = warehouse.start(tethered=False, ports=ports)
        except (OSError, CovisitError) as error:  # such as a full disk, which may pass
            self._record_failure(f"could not be started: {error}")
            return False
        self.deaths.restarts += 1
        self._save_deaths()
        return True

    def _sleep(self, seconds: float) -> None:
        for _ in range(round(seconds / _POLL_SECONDS)):
            time.sleep(_POLL_SECONDS)
            if self.should_exit or not self.run_folder.exists():  # a home that was deleted must not come back
                sys.exit()

    def _record_failure(self, what: str) -> None:
        _log(f"The {self.server.name} {what}")
        self.deaths.last = f"{time.strftime('%Y-%m-%d %H:%M:%S')}, {what}"
        self._save_deaths()

    def _save_deaths(self) -> None:
        with suppress(OSError, CovisitError), replacing(_deaths_file(self.server.name)) as draft:
            draft.write_text(json.dumps(asdict(self.deaths)))


def _describe_exit(code: int | None) -> str:
    if code is None:
        return "died"
    return f"was killed by signal {-code}" if code < 0 else f"exited with {code}"


def _rotate(log: Path) -> None:
    files = [log, *(log.with_suffix(f".{number}.log") for number in range(1, _KEPT_LOGS + 1))]
    for number in reversed(range(_KEPT_LOGS)):
        if files[number].exists():
            files[number].replace(files[number + 1])


def _log(text: str) -> None:
    with suppress(OSError):
        print(time.strftime("%Y-%m-%d %H:%M:%S"), text, flush=True)


if __name__ == "__main__" and (service := processes.last(sys.argv[1])):
    _Supervisor(service, sys.argv[2:]).run()
