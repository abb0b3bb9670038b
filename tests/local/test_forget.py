"""`covisit forget` after local runs: every store, ids as people type them, and a store that homes share."""

import os
import signal
import subprocess
import sys

import pytest

from covisit import config
from covisit.stores import open_store
from erasure.search import holding
from support import local_run
from support.harness import command_environment, covisit
from support.orders import customer_id, orders, write

GONE, KEPT = customer_id(1), customer_id(2)
#: A local run that is killed as soon as the store has switched.
KILLED = """
import os, signal
from covisit.cli import main
from covisit.stores.base import Store

load = Store.load
Store.load = lambda *arguments, **keywords: (load(*arguments, **keywords), os.kill(os.getpid(), signal.SIGKILL))
main()
"""


def run(log, **values):
    settings = config.parse({"sources": [{"path": str(log), "order": "order_id"}], "scratch": True} | values)
    figures = local_run.run(settings).figures
    return settings, figures


def served(settings, *users):
    return list(open_store(settings).get("buy_again", users))


@pytest.fixture
def log(tmp_path):
    return write(tmp_path / "orders.csv", orders())


def test_every_store_that_the_home_has_loaded_is_erased(home, log, tmp_path):
    pin = {"list": "buy_again", "key": GONE, "item": "SKU1"}
    places = [{}, {"path": str(tmp_path / "elsewhere.sqlite")}, {"path": str(tmp_path / "taken.sqlite")}]
    first, second, _ = (run(log, serving=serving, pin=[pin])[0] for serving in places)
    other, _ = run(log, database="other", serving=places[2])
    run(log, serving={"store": "none"})
    covisit("forget", GONE, "--name", "covisit")
    assert served(first, GONE, KEPT) == served(second, GONE, KEPT) == [KEPT]
    assert served(other, GONE) == [GONE], "another recommender has taken that file"
    assert {file.split("/")[1] for file in holding(home, GONE)} == {"other"}


def test_ids_are_read_as_the_logs_are_and_one_that_is_nobodys_fails(home, tmp_path):
    ids = dict(zip(map(customer_id, range(7)), ("17850", "C0002", "C3", "C4", "1.0", "1", "bot"), strict=True))
    rows = [row | {"customer_id": ids.get(row["customer_id"], row["customer_id"])} for row in orders()]
    rows += [rows[0] | {"customer_id": "bot", "sku": f"crawled{n}"} for n in range(20)]
    settings, _ = run(write(tmp_path / "orders.csv", rows), max_user_items=16)
    (tmp_path / "ids.txt").write_text("17850.0\n\nC0002 \nC3, C4\n  \n1.0\nbot\n")
    for _ in range(2):  # nor may it pass when it is tried again
        done = covisit("forget", "--file", tmp_path / "ids.txt", check=False)
        assert done.returncode == 1 and "Nobody has the id 'C3, C4'." in done.stderr and "Forgot 4 users" in done.stdout
        assert served(settings, *ids.values()) == ["C3", "C4", "1"]
    (tmp_path / "orders.csv").unlink()
    assert "Forgot 1 user" in covisit("forget", "17850").stdout, "an erasure can be repeated"


def test_an_erasure_stays_with_the_store(home, log, tmp_path, monkeypatch):
    shared = {"path": str(tmp_path / "shared.sqlite")}
    run(log, serving=shared)
    covisit("forget", GONE)
    monkeypatch.setenv("COVISIT_HOME", str(tmp_path / "another"))
    settings, figures = run(log, serving=shared)
    assert figures.dropped == {"forgotten": 9} and served(settings, GONE, KEPT) == [KEPT]


def test_a_run_that_is_killed_once_the_store_has_switched_is_found(home, log):
    command = [sys.executable, "-c", KILLED, "run", os.fspath(log), "--local"]
    assert subprocess.run(command, env=command_environment(), capture_output=True).returncode == -signal.SIGKILL
    assert covisit("similar", "SKU1").stderr == ""
    covisit("forget", GONE)
    assert holding(home, GONE) == set() != holding(home, KEPT)


def test_a_store_that_a_run_could_not_load_gets_advice_that_works(home, log, monkeypatch):
    def fail(*arguments, **keywords):
        raise KeyboardInterrupt

    run(log)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("covisit.stores.base.Store.load", fail)
        run(log)
    warning = covisit("similar", "SKU1").stderr
    assert "behind the warehouse" in warning and "`covisit catch-up --name covisit`" in warning
    covisit("catch-up", "--name", "covisit")
    assert covisit("similar", "SKU1").stderr == ""
