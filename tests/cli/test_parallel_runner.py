"""The forks in which a command runs tasks. Each test's command is a new process, since this one has used gRPC."""

import subprocess
import sys
from textwrap import dedent

import psutil
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems run one task at a time")

COMMAND = """
import logging, multiprocessing, os, time
from covisit.cli.console import show_warnings
from covisit.embedded import parallel_runner
from covisit_spark.errors import CovisitError

show_warnings("covisit.files")
both = multiprocessing.Barrier(2, timeout=60)
{work}
with parallel_runner.forked(2, work) as forks:
    try:
        graph = dict(first=[], left=["first"], right=["first"], spare=["first"], last=["left", "right", "spare"])
        forks.run(graph, "run", lambda task: print("start", task, flush=True), lambda *end: print("end", *end))
    except CovisitError as error:
        print("failed", error)
"""


def command(work):
    return [sys.executable, "-c", COMMAND.format(work=dedent(work))]


def run(work):
    done = subprocess.run(command(work), capture_output=True, text=True, timeout=120, check=True)
    return done.stdout.splitlines(), done.stderr


def test_independent_tasks_overlap_and_each_waits_for_its_upstream():
    lines, _ = run("""
        def work(run_id, task):
            if task in ("left", "right"):
                both.wait()
            return run_id
        """)
    assert lines[:4] == ["start first", "end first run", "start left", "start right"]
    assert lines[-2:] == ["start last", "end last run"] and len(lines) == 10


@pytest.mark.parametrize(
    ("fault", "said"),
    [("raise CovisitError('No events.')", "No events."), ("os.kill(os.getpid(), 9)", "The task left was killed")],
)
def test_after_a_failure_the_running_task_ends_and_none_starts(fault, said):
    lines, _ = run(f"""
        def work(run_id, task):
            if task == "left":
                both.wait()
                {fault}
            if task == "right":
                both.wait()
                time.sleep(2)
        """)
    assert lines[2:-1] == ["start left", "start right", "end right None"]
    assert lines[-1].startswith(f"failed {said}")


def test_a_warning_from_every_lane_is_shown_once():
    _, shown = run("""
        def work(run_id, task):
            logging.getLogger("covisit.files.events").warning("%s is odd", "log.csv")
        """)
    assert shown == "Warning: log.csv is odd\n"


def test_the_lanes_end_with_a_command_that_is_killed():
    with subprocess.Popen(command("work = lambda *_: time.sleep(600)"), stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "start first\n"
        forks = psutil.Process(process.pid).children()
        process.kill()
    assert len(forks) == 2
    assert [each for each in psutil.wait_procs(forks, timeout=20)[1] if each.status() != psutil.STATUS_ZOMBIE] == []
