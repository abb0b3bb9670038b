"""Timing a command, and watching the memory of every process that works for it."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections import Counter
from typing import NamedTuple

import psutil


class Measured(NamedTuple):
    seconds: float
    gigabytes: float
    #: It was stopped at its limit, so `seconds` is a lower bound.
    stopped: bool = False
    #: The peak without mapped files, which the system can drop and read again.
    unmapped: float = 0.0


def _memory(pids):
    """Proportional set size, in which a page that processes share counts once: with resident files, and without."""
    sizes = Counter()
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            leader = psutil.Process(pid)
            for process in (leader, *leader.children(recursive=True)):
                with contextlib.suppress(OSError), open(f"/proc/{process.pid}/smaps_rollup") as file:
                    lines = (line.split() for line in file if line.startswith("Pss"))
                    sizes.update({name: int(kilobytes) * 1024 / 1e9 for name, kilobytes, _ in lines})
    return sizes["Pss:"], sizes["Pss:"] - sizes["Pss_File:"]


def measure(command, env=None, helpers=(), limit=None, self_timed=False):
    """`helpers` are the pids of servers that it uses. A self-timed command prints "warm", and last its seconds."""
    peak, done, lines = [0.0, 0.0], threading.Event(), []
    with tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        options = {"env": env, "stdout": subprocess.PIPE, "stderr": errors, "text": True, "start_new_session": True}
        with subprocess.Popen(list(map(str, command)), **options) as process:

            def watch():
                while not done.wait(0.5 if time.perf_counter() - start < 20 else 1):
                    peak[:] = map(max, peak, _memory([process.pid, *helpers]))

            threading.Thread(target=watch, daemon=True).start()
            timer = threading.Timer(limit or 0, os.killpg, [process.pid, signal.SIGKILL])
            for line in process.stdout:
                lines.append(line)
                if limit and line == "warm\n":
                    timer.start()
        seconds, stopped = time.perf_counter() - start, timer.finished.is_set()
        timer.cancel()
        done.set()
        if stopped:
            return Measured(limit, peak[0], True)
        if process.returncode:
            errors.seek(0)
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{errors.read()[-3000:]}")
    return Measured(float(lines[-1]) if self_timed else seconds, peak[0], unmapped=peak[1])
