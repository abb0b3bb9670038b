"""The embedded warehouse serves only those who have its password, and a connection's password gets to Spark."""

import json
import re
import shlex
import socket
import sqlite3
import stat
import subprocess
from contextlib import closing
from pathlib import Path

import psutil
import pyspark
import pytest
from airflow.sdk import Connection
from pyhive import hive as pyhive
from pyspark.errors import PySparkException
from pyspark.sql.connect.session import SparkSession
from thrift.transport.TTransport import TTransportException

from covisit import CovisitError, config
from covisit.embedded import login, processes
from covisit.embedded import warehouse as embedded
from covisit.embedded.processes import LOOPBACK
from covisit.settings.home import home
from covisit.warehouse import hive
from covisit.warehouse.connect_url import ConnectServer
from covisit.warehouse.spark import on_spark
from covisit_spark.runtime.versions import limit_retries
from covisit_spark.runtime.workers import wake_workers
from support import releases
from support.harness import EXAMPLE, covisit, until, write_pairs

WRONG = "0" * 64
#: The last release whose warehouse asked for no password.
OPEN_RELEASE = "ba1fadf"


def count_by_sql(port, **credentials):
    with closing(pyhive.connect(LOOPBACK, port, username="covisit", **credentials)) as session:
        cursor = session.cursor()
        cursor.execute("SELECT COUNT(*) FROM range(3)")
        return cursor.fetchone()[0]


def count_by_spark(url):
    spark = SparkSession(url)
    limit_retries(spark, 0)
    with closing(spark.client):
        return spark.range(3).count()


def assert_asks_for_the_password(ports):
    for wrong in ({}, {"auth": "CUSTOM", "password": WRONG}):
        with pytest.raises(TTransportException, match="Error validating the login"):
            count_by_sql(ports["hive"], **wrong)
    for wrong in (None, WRONG):
        with pytest.raises(PySparkException, match="authentication token"):
            count_by_spark(ConnectServer(LOOPBACK, ports["spark"], password=wrong).url)
    assert count_by_sql(ports["hive"], auth="CUSTOM", password=login.password()) == 3
    assert count_by_spark(ConnectServer(LOOPBACK, ports["spark"], password=login.password()).url) == 3


def test_both_ports_ask_for_the_password(warehouse):
    assert_asks_for_the_password(warehouse.server.ports)


def test_nothing_else_lets_another_user_in(warehouse):
    jvm = psutil.Process(warehouse.server.pid)

    def sockets_of_workers(spark):
        wake_workers(spark)
        return {each.laddr for child in jvm.children(recursive=True) for each in child.net_connections("unix")}

    files = [Path(path) for path in on_spark(config.load(), sockets_of_workers) if path]
    assert files or pyspark.__version__ < "4.1", "from 4.1 on, workers listen on files"
    for file in (*filter(Path.exists, files), login.password_file()):
        assert stat.S_IMODE(file.stat().st_mode) & 0o077 == 0, file
    # Its other ports are the driver's and the block manager's.
    assert warehouse.rows("SET spark.authenticate") == [("spark.authenticate", "true")]
    assert len([each for each in jvm.net_connections() if each.status == "LISTEN"]) == 4
    assert not any(login.password() in " ".join(each.cmdline()) for each in (jvm, *jvm.children()))
    assert login.password() not in warehouse.server.log.read_text()


def test_status_shows_how_clients_connect(warehouse):
    printed = covisit("status", check=False).stdout
    assert login.password() not in printed and f"in {login.password_file()}" in printed
    assert count_by_spark(re.search(r"sc://\S+", printed)[0].replace("PASSWORD", login.password())) == 3
    shell = shlex.split(re.search(r"SQL shell +(.+)", printed)[1])
    done = subprocess.run([*shell, "-e", "SELECT 6 * 7000"], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert "42000" in done.stdout, done.stderr


def test_a_connection_can_name_a_file_with_its_password(warehouse, monkeypatch, tmp_path):
    """As docker-compose.yaml's do."""
    file, ports, settings = tmp_path / "password", warehouse.server.ports, config.load()
    hive_uri = f"hiveserver2://covisit@{LOOPBACK}:{ports['hive']}?auth_mechanism=CUSTOM&password_file={file}"
    spark_uri = f"spark-connect://covisit@{LOOPBACK}:{ports['spark']}?use_ssl=false&password_file={file}"
    monkeypatch.setenv("AIRFLOW_CONN_COVISIT_HIVE", hive_uri)
    monkeypatch.setenv("AIRFLOW_CONN_COVISIT_SPARK", spark_uri)
    with pytest.raises(CovisitError, match="password_file of covisit_hive cannot be read"):
        warehouse.rows("SELECT 1")
    file.write_text(WRONG)
    with pytest.raises(TTransportException) as refusal:
        warehouse.rows("SELECT 1")
    assert "refused the connection's password" in hive.reason(refusal.value)
    file.write_text(f"{login.password()}\n")
    assert warehouse.rows("SELECT 1") == [(1,)]
    assert on_spark(settings, lambda spark: spark.range(3).count()) == 3


@pytest.mark.parametrize(
    ("host", "password", "extra", "url"),
    [
        ("spark", None, {}, "sc://spark:15002/;use_ssl=false"),
        ("127.0.0.1", "a;b", {}, "sc://127.0.0.1:15002/;use_ssl=false;authorization=Bearer%20a%3Bb"),
        ("sc://[::1]:7", "a", {}, "sc://[::1]:7/;use_ssl=false;authorization=Bearer%20a"),
        ("spark", "a", {"use_ssl": False}, "sc://spark:15002/;use_ssl=false;authorization=Bearer%20a"),
        ("spark", "a/b", {}, "sc://spark:15002/;use_ssl=true;token=a%2Fb"),
        ("localhost", "a", {"use_ssl": "True"}, "sc://localhost:15002/;use_ssl=true;token=a"),
    ],
)
def test_use_ssl_decides_and_without_it_no_password_leaves_the_machine_in_the_clear(host, password, extra, url):
    connection = Connection(conn_id="spark", host=host, password=password, extra=json.dumps(extra))
    assert ConnectServer.of(connection).url == url


def test_tls_to_a_server_without_it_is_named_at_once(warehouse):
    with pytest.raises(ConnectionError, match=r'has no TLS.*"use_ssl": false'):
        ConnectServer(LOOPBACK, warehouse.server.ports["spark"], uses_tls=True).require_answer()


def test_a_port_that_another_program_holds_is_not_taken_for_the_warehouse():
    with socket.create_server((LOOPBACK, 0)) as other:
        server = processes.start("late", ["sleep", "60"], {}, {"hive": other.getsockname()[1]}, tethered=True)
        try:
            assert not server.holds_its_ports()
        finally:
            server.stop(grace=0)


def test_each_home_keeps_a_password_of_its_own(tmp_path, monkeypatch):
    first = login.password()
    monkeypatch.setenv("COVISIT_HOME", str(tmp_path))
    assert login.password() == login.password() != first
    login.password_file().write_text("short")
    with pytest.raises(CovisitError, match="16 to 256"):
        login.password()


@pytest.mark.slow
def test_up_closes_the_home_and_the_warehouse_that_an_earlier_release_left_open(tmp_path, monkeypatch):
    monkeypatch.setenv("COVISIT_HOME", str(tmp_path / "home"))
    home().mkdir(mode=0o755)
    earlier = releases.unpack(OPEN_RELEASE, tmp_path / "release")
    try:
        covisit("up", "--warehouse-only", **earlier)
        covisit("run", write_pairs(tmp_path / "log.tsv", EXAMPLE), **earlier)
        covisit("up", **earlier)
        ports = processes.find(embedded.NAME).ports
        assert count_by_sql(ports["hive"]) == 3

        status = covisit("status", check=False)
        assert status.returncode == 1 and "asks for no password" in status.stderr
        assert stat.S_IMODE(home().stat().st_mode) == 0o700
        assert "asks for no password" in covisit("explain", "a", "b").stderr
        assert "Leave out --warehouse-only" in covisit("up", "--warehouse-only", check=False).stderr

        assert "Starting Airflow" in covisit("up").stderr
        assert processes.find(embedded.NAME).ports == ports
        assert_asks_for_the_password(ports)
        assert "asks for no password" not in covisit("explain", "a", "b").stderr
        assert "Starting" not in covisit("up").stderr

        covisit("airflow", "dags", "trigger", "item_similarity", "--run-id", "after", "--conf", '{"mode": "refresh"}')
        assert until(lambda: state_of("after"), "the run to end", pause=2) == "success"
        secret = login.password().encode()
        files = [file for file in home().rglob("*") if file.is_file()]
        assert [file for file in files if secret in file.read_bytes()] == [login.password_file()]
    finally:
        covisit("down")


def state_of(run_id):
    with closing(sqlite3.connect(home() / "airflow" / "airflow.db", timeout=60)) as database:
        query = "SELECT state FROM dag_run WHERE run_id = ? AND state IN ('success', 'failed')"
        return next((state for (state,) in database.execute(query, [run_id])), None)
