"""Whatever waits says so."""

import subprocess
import sys

from covisit.settings.home import locked
from support.harness import EXAMPLE, command_environment, write_pairs


def test_a_command_that_must_wait_says_for_what(tmp_path, monkeypatch):
    monkeypatch.setenv("COVISIT_HOME", str(tmp_path))
    command = [sys.executable, "-m", "covisit", "run", write_pairs(tmp_path / "log.tsv", EXAMPLE)]
    with (
        locked("command"),
        subprocess.Popen(command, env=command_environment(), stderr=subprocess.PIPE, text=True) as run,
    ):
        try:
            assert any("Waiting for another covisit command" in line for line in run.stderr)
        finally:
            run.kill()


def test_silent_work_gives_signs_of_life():
    code = "from covisit.cli.console import never_silent\nwith never_silent(0.05): input()"
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(["timeout", "60", sys.executable, "-c", code], **pipes) as work:
        assert [work.stderr.readline().split(",")[0] for _ in range(2)] == ["Still going"] * 2
