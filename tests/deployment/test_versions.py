"""Older versions of Spark and Airflow do what the newest do."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from deployment import older
from deployment.cluster import _worker_python
from deployment.same_lists import Servers, assert_same_as_embedded, build, command, started, write_shop
from deployment.servers import oldest
from support.harness import command_environment

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
OLDER = {"oldest": older.oldest, "between": older.between}
EVERY = OLDER | {"newest": lambda: sys.executable}


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with started(oldest, tmp_path_factory.mktemp("oldest")) as running:
        yield running


def succeeds(folder, *arguments):
    env = command_environment(folder / "home", SPARK_LOCAL_IP="127.0.0.1", PYTHONPATH="")
    done = subprocess.run(arguments, cwd=folder, env=env, capture_output=True, text=True, timeout=3600)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]


def test_the_oldest_build_the_same_lists_by_a_master_url(servers, tmp_path):
    assert_same_as_embedded(build(oldest.by_master(servers), tmp_path, database="by_master"))


def test_the_oldest_build_the_same_lists_by_spark_connect(servers, tmp_path):
    assert_same_as_embedded(build(servers, tmp_path, database="by_connect"))


def test_check_passes_the_client_that_matches_and_names_one_that_does_not(servers, tmp_path):
    file = write_shop(tmp_path, database="checked")
    assert f"Spark {older.SPARK_3} answers" in command(servers, tmp_path, "check", "--config", file).stdout
    done = command(replace(servers, python=sys.executable), tmp_path, "check", "--config", file, check=False)
    assert f"This is Spark {older.SPARK_3}, and pyspark here is 4." in " ".join(done.stdout.split())


@pytest.mark.parametrize("versions", EVERY)
def test_executors_get_code_arrays_and_their_shards_and_are_counted_once_they_join(versions, tmp_path):
    workers, _ = _worker_python(tmp_path / "python", tmp_path / "trap")
    succeeds(tmp_path, EVERY[versions](), HERE / "on_executors.py", workers)


@pytest.mark.parametrize("versions", OLDER)
def test_airflow_takes_the_plugin_and_the_dag_with_its_deadline(versions, tmp_path):
    succeeds(tmp_path, OLDER[versions](), HERE / "in_airflow.py")


@pytest.mark.parametrize("airflow", ["3.2.1", "3.3.1"])
def test_under_airflows_constraints_the_dag_builds_the_same_lists(airflow, tmp_path):
    constrained = Servers(python=str(older.constrained(airflow)))
    succeeds(tmp_path, constrained.python, HERE / "in_airflow.py")
    assert_same_as_embedded(build(constrained, tmp_path))
    assert f"Airflow {airflow}," in command(constrained, tmp_path, "check", tmp_path / "log.parquet").stdout


def test_frames_are_read_and_given_alike_under_pandas_3(tmp_path):
    assert older.pins("3.3.1")["pandas"].startswith("3.")
    tests = [HERE.parent / name for name in ("memory/test_frames.py", "memory/test_cases.py", "notebook")]
    succeeds(tmp_path, older.constrained("3.3.1"), "-m", "pytest", "-p", "no:cacheprovider", *tests)


@pytest.mark.parametrize("versions", OLDER)
def test_the_embedded_warehouse_asks_for_its_password(versions, tmp_path):
    test = HERE / "test_password.py::test_both_ports_ask_for_the_password"
    succeeds(tmp_path, OLDER[versions](), "-m", "pytest", "-p", "no:cacheprovider", test)


@pytest.mark.parametrize("versions", OLDER)
def test_the_embedded_warehouse_reads_ids_and_times_by_the_same_rules(versions, tmp_path):
    test = HERE.parent / "runtime" / "test_same_rules.py::test_in_spark"
    succeeds(tmp_path, OLDER[versions](), "-m", "pytest", "-p", "no:cacheprovider", test)
