"""Restarts, `status` and `down`, with a small server in the warehouse's place. The soak has the real services."""

import os
import signal
import sys
import time
from itertools import pairwise

import psutil
import pytest

from covisit import config
from covisit.embedded import processes, remembered, supervisor
from covisit.steps import upgrade
from covisit.stores import Release, lag, open_store
from support.harness import covisit, until

#: Its worker leaves the group, as Spark's and Airflow's do, and holds the port.
SERVER = """
import os, socket, sys, time
print(os.getpid(), os.environ["WORD"], time.time(), flush=True)
if os.path.exists("broken"):
    sys.exit(3)
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
if not os.fork():
    os.setpgid(0, 0)
while True:
    listener.accept()[0].close()
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("COVISIT_HOME", str(tmp_path))
    return tmp_path


@pytest.fixture
def server(home):
    ports, env = processes.free_ports("hive"), os.environ | {"WORD": "kept"}
    command = [sys.executable, "-c", SERVER, str(ports["hive"])]
    server = processes.start("warehouse", command, env, ports, tethered=False)
    try:
        server.wait_until(lambda: psutil.Process(server.pid).children())
        supervisor.keep(server, env, command)
        yield server
    finally:
        supervisor.release(server.name)
        (processes.last(server.name) or server).stop(grace=0)


def row(printed, name):
    (found,) = [" ".join(line.split()) for line in printed.stdout.splitlines() if line.startswith(name)]
    return found


def working_in(home):
    return [p.pid for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(home / "run")]


def test_a_server_that_dies_comes_back_on_its_port_until_down(server, home):
    (worker,) = psutil.Process(server.pid).children()
    os.kill(server.pid, signal.SIGKILL)
    server.wait_for_end(60)
    new = supervisor.wait_for(server.name)
    until(lambda: processes.is_open(server.ports["hive"]), "the port", 60, 0.05)
    assert new.pid != server.pid and worker.pid not in working_in(home)
    assert (home / "logs" / "warehouse.1.log").read_text().split()[:2] == [str(server.pid), "kept"]
    assert new.log.read_text().split()[:2] == [str(new.pid), "kept"]
    shown = row(covisit("status"), "warehouse")
    assert shown.startswith("warehouse up") and f" {server.ports['hive']} 1 " in shown

    assert covisit("down").stdout == "Stopped the warehouse.\n"
    assert working_in(home) == []
    assert "Nothing is running" in covisit("status").stdout


def test_one_that_keeps_dying_is_tried_less_often_and_fails_status(server, home):
    (home / "run" / "broken").touch()
    os.kill(server.pid, signal.SIGKILL)
    until((home / "logs" / "warehouse.4.log").exists, "three restarts", 120, 0.05)
    times = [float((home / "logs" / f"warehouse.{n}.log").read_text().split()[2]) for n in (3, 2, 1)]
    assert all(later - earlier >= pause for (earlier, later), pause in zip(pairwise(times), (2, 4), strict=True))
    printed = covisit("status", check=False)
    assert printed.returncode == 1 and row(printed, "warehouse").endswith("exited with 3")
    assert covisit("down").stdout == "Stopped the warehouse.\n"
    assert working_in(home) == []


def test_down_ends_the_orphans_of_one_that_died_with_its_keeper(server, home):
    for each in (processes.find(supervisor.PREFIX + server.name), server):
        os.kill(each.pid, signal.SIGKILL)
        each.wait_for_end(60)
    printed = covisit("status", check=False)
    assert (printed.returncode, printed.stderr) == (1, "covisit: The warehouse is down. `covisit up` starts it.\n")
    assert working_in(home)
    covisit("down")
    assert working_in(home) == []


def test_an_old_record_does_not_end_another_process_of_that_number(server):
    processes.Server(server.name, server.pid, time.time() - 3600, {}, False).stop(grace=0)
    assert processes.find(server.name) == server


def test_status_says_what_is_live_without_importing_airflow():
    upgrade.home()
    remembered.remember(settings := config.parse({"database": "shop"}))
    open_store(settings).load(Release("20240301_a_1", "20240301_a", "2024-03-01"), {})
    lag.note_live("shop", "20240302_b_2")
    printed = covisit("status", PYTHONPROFILEIMPORTTIME="1")
    assert (
        row(printed, "shop") == "shop 2024-03-02, release 20240302_b_2 the DAG sqlite 2024-03-01, release 20240301_a_1"
    )
    imported = {line.rpartition("|")[2].strip() for line in printed.stderr.splitlines()}
    assert "typer" in imported and not imported & {"airflow", "pyspark", "numba"}
