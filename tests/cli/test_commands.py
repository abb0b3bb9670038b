"""The commands, as processes."""

import json
import signal
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest

from support.harness import EXAMPLE, command_environment, covisit, write_pairs
from support.reference import Reference, assert_same

NAMES = "item,name\na,Teacup\nb,Saucer [bold]\nc,=1+1\nd,茶壶\n"


def processes_of(home):
    everyone = psutil.process_iter(["environ", "status"])
    return [p for p in everyone if (p.info["environ"] or {}).get("COVISIT_HOME") == str(home)]


@pytest.fixture(scope="module")
def out(warehouse, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    (folder / "items.csv").write_text(NAMES)
    log = write_pairs(folder / "log.tsv", EXAMPLE)
    covisit("run", log, "--catalogue", folder / "items.csv", "--out", folder / "out", "--steps", "--date", "2024-05-06")
    return folder / "out"


def test_run_writes_the_lists_the_steps_and_a_summary(out):
    assert_same(pd.read_csv(out / "similar_items.csv").iloc[:, :6], Reference(EXAMPLE).similar_items())
    assert pd.read_csv(out / "sim.csv").iloc[0].tolist() == pytest.approx(["a", "b", 2, 1.585841, 1.261160], abs=1e-6)
    assert pd.read_csv(out / "items.csv")["name"].tolist() == ["Teacup", "Saucer [bold]", "'=1+1", "茶壶"]
    summary = json.loads((out / "summary.json").read_text())
    assert [summary[key] for key in ("date", "users", "items", "pairs", "dropped")] == ["2024-05-06", 5, 4, 9, {}]
    assert summary["pi"] == pytest.approx(9 / 11)
    assert {"events", "co_count", "publish"} < set(summary["seconds"])


def test_lists_are_printed_with_names(out):
    lines = [" ".join(line.split()) for line in covisit("similar", "a").stdout.splitlines()]
    assert lines[0] == "Similar to a Teacup"
    assert lines[2:] == ["1 b Saucer [bold] 0.5 jaccard 2", "2 c =1+1 0.2 jaccard 1", "3 d 茶壶 1 popular 0"]
    for_user, for_basket = covisit("recommend", "u1"), covisit("recommend", "--items", "b,a,unknown")
    assert " ".join(for_user.stdout.splitlines()[2].split()) == "1 c =1+1 0.5333 jaccard Saucer [bold]"
    assert for_basket.stdout.splitlines()[1:] == for_user.stdout.splitlines()[1:]
    assert "left out: unknown" in for_basket.stderr
    assert "no item 'z'" in covisit("similar", "z", check=False).stderr


def test_export(out, tmp_path):
    covisit("export", "user_recommendations", tmp_path / "lists.parquet")
    assert_same(pd.read_parquet(tmp_path / "lists.parquet").iloc[:, :6], Reference(EXAMPLE).user_recommendations())


def test_another_input_replaces_the_lists_even_with_nothing(out, tmp_path):
    log = write_pairs(tmp_path / "one.tsv", [("u1", "only")])
    done = covisit("run", log, "--date", "2020-01-01", "--out", tmp_path, "--format", "jsonl")
    assert "Warning: the build is empty" in done.stderr
    assert (tmp_path / "similar_items.jsonl").read_text() == ""
    assert covisit("similar", "a", check=False).returncode == 1


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("", [], "empty|no rows"),
        ("user,item\nu,a\n", ["--item", "sku"], "sku"),
        ("user,item\nu,a\n", ["--set", "top_n=0"], "top_n"),
        ("user,item\nu,a\n", ["--set", "same=[city]"], "No catalogue is set"),
    ],
)
def test_bad_input_stops_before_anything_starts(tmp_path, content, arguments, message):
    (tmp_path / "log.csv").write_text(content)
    done = covisit("run", tmp_path / "log.csv", *arguments, home=tmp_path / "home", check=False)
    assert done.returncode == 1
    assert any(part in done.stderr for part in message.split("|")), done.stderr
    assert not (tmp_path / "home" / "warehouse").exists()


def test_without_java_it_says_how_to_get_it(tmp_path):
    log = write_pairs(tmp_path / "log.tsv", EXAMPLE)
    done = covisit("run", log, home=tmp_path / "home", check=False, JAVA_HOME=str(tmp_path))
    assert done.returncode == 1
    assert "apt-get install openjdk-17" in done.stderr


@pytest.mark.java
@pytest.mark.parametrize(("how", "after"), [(signal.SIGINT, "co_count"), (signal.SIGKILL, "Starting")])
def test_an_interrupted_run_leaves_no_process(tmp_path, how, after):
    home, command = (
        tmp_path / "home",
        [sys.executable, "-m", "covisit", "run", write_pairs(tmp_path / "a.tsv", EXAMPLE)],
    )
    with subprocess.Popen(command, env=command_environment(home), stderr=subprocess.PIPE, text=True) as run:
        assert any(after in line for line in run.stderr)
        while not any(process.name() == "java" and len(process.cmdline()) > 2 for process in processes_of(home)):
            time.sleep(0.1)
        run.send_signal(how)
        assert run.wait(60) != 0
    assert psutil.wait_procs(processes_of(home), timeout=10)[1] == []


def test_the_demo(warehouse):
    printed = covisit("demo").stdout
    assert "Left out as bots: 1" in printed
    assert printed.count("Similar to") == 3 and "Guess you like" in printed
    assert warehouse.rows(
        "SELECT COUNT(*) > 5000 AS many, SUM(INT(a.city <> b.city)) AS far, SUM(INT(NOT b.eligible)) AS sold, "
        "AVG(IF(s.rank = 1, INT(a.district = b.district), NULL)) > 0.9 AS near, MAX(s.source = 'attributes') AS cold "
        "FROM covisit_demo.similar_items s JOIN covisit_demo.items a ON a.item_id = s.item_id "
        "JOIN covisit_demo.items b ON b.item_id = s.similar_id"
    ) == [(True, 0, 0, True, True)]
