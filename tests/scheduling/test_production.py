"""The DAG under the real scheduler: runs, backfills and faults, with a reader polling throughout.

test_soak.py has the kills. The full disk is a small tmpfs, which takes root to mount.
"""

import subprocess
import warnings
from contextlib import ExitStack, suppress

import httpx
import psutil
import pytest

from scheduling.reader import COLUMNS, Reader
from scheduling.service import DAG, Service
from support.harness import read_build_log, until
from support.servers import postgres_server, redis_server
from support.synthetic import day

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        stores = {"postgres": stack.enter_context(postgres_server()), "redis": stack.enter_context(redis_server())}
        connections = {f"AIRFLOW_CONN_COVISIT_{name.upper()}": server.uri for name, server in stores.items()}
        service = Service(tmp_path_factory.mktemp("production"), connections)
        service.stores, service.disk = stores, service.home / "warehouse" / "tables"
        service.disk.mkdir(parents=True)
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", service.disk]).returncode == 0:
            stack.callback(subprocess.run, ["umount", "--lazy", service.disk])
        for number in range(1, 9):
            service.log(number)
        stack.callback(service.command, "down")
        service.up()
        for name, value in (connections | service.connections()).items():
            patch.setenv(name, value)
        service.reader = Reader(service)
        stack.callback(service.reader.done.set)
        yield service


def assert_live(service, number):
    """Hive and the store in use hold that day's undisturbed lists, and no reader has seen anything but whole ones."""
    reader, store = service.reader, service.settings.serving.store
    seen = {found for table in COLUMNS for found in (reader.from_hive(table), reader.from_store(store, table))}
    assert [ds for ds, _ in seen] == [str(day(number))]
    assert reader.faults == []


def the_services_listen_on_loopback_behind_a_login(service):
    assert httpx.get(service.url + DAG).status_code == 401
    names = ("warehouse", "scheduler", "api-server", "lists-api-covisit")
    leaders = [psutil.Process(service.server(name)["pid"]) for name in names]
    family = [process for leader in leaders for process in (leader, *leader.children(recursive=True))]
    hosts = {found.laddr.ip for process in family for found in process.net_connections() if found.status == "LISTEN"}
    assert hosts and hosts <= {"127.0.0.1", "::ffff:127.0.0.1"}


def a_run_through_the_rest_api(service):
    assert service.client.post(f"{DAG}/dagRuns", json={"logical_date": None, "conf": {"top_n": 0}}).is_client_error
    run_id = service.trigger(day=str(day(4)))
    assert service.finished(run_id) == "success"
    assert_live(service, 4)
    service.reader.start()
    api = f"http://127.0.0.1:{service.server('lists-api-covisit')['ports']['api']}"
    assert httpx.get(f"{api}/v1/release").json()["ds"] == str(day(4))
    (event,) = service.client.get("/api/v2/assets/events").json()["asset_events"]
    assert (event["name"], event["extra"]["live_ds"]) == ("covisit.lists", str(day(4)))
    late = until(lambda: [alert for alert in service.webhook.alerts if alert["kind"] == "deadline"], "an alert", 60)
    assert run_id in late[0]["text"]


def a_backfill_of_three_days_at_once(service):
    service.use_store("postgres")
    dates = ("--from-date", day(1), "--to-date", day(3))
    service.command("airflow", "backfill", "create", "--dag-id", "item_similarity", "--max-active-runs", 3, *dates)
    runs = [run_id for (run_id,) in service.select("SELECT run_id FROM dag_run WHERE run_type = 'backfill'")]
    assert [service.finished(run_id) for run_id in runs] == ["success"] * 3
    assert not [alert for alert in service.webhook.alerts if "backfill" in alert["text"]]
    for number in (1, 2, 3):
        for table in COLUMNS:
            ds, _ = service.reader.from_hive(table, f"{table}_history WHERE ds = '{day(number)}'")
            assert ds == str(day(number))
    assert_live(service, 4)


def the_store_is_down(service):
    service.use_store("redis")
    service.reader.down.add("redis")
    service.stores["redis"].stop()
    run_id = service.trigger(day=str(day(6)))
    until(lambda: service.tasks(run_id)["serve"]["tries"] > 1, "a retry")
    service.stores["redis"].start()
    assert service.finished(run_id) == "success"
    service.reader.down.remove("redis")
    assert_live(service, 6)


def the_disk_is_full(service):
    if not service.disk.is_mount():
        warnings.warn("The full disk was not tried: mounting a small one takes root.", stacklevel=1)
        return
    service.use_store("sqlite")
    run_id, ballast = service.trigger(day=str(day(7))), service.disk / "ballast"
    for earlier, task_id in (("totals", "co_count"), ("check", "publish")):
        until(lambda: service.tasks(run_id)[earlier]["state"] == "success", earlier, pause=0.05)  # noqa: B023
        with suppress(OSError):
            ballast.write_bytes(bytes(64 << 20))
        until(lambda: service.tasks(run_id)[task_id]["tries"] > 1, "a retry")  # noqa: B023
        assert "No space left" in service.task_log(run_id, task_id)
        assert service.reader.from_hive("similar_items")[0] == str(day(6))
        ballast.unlink()
    assert service.finished(run_id) == "success"
    assert_live(service, 7)


def missing_logs_and_then_two_runs_of_that_day_at_once(service):
    service.use_store("postgres")
    earlier, _ = service.reader.from_hive("similar_items")
    runs = [service.trigger(day=str(day(9))) for _ in range(2)]
    assert [service.finished(run_id) for run_id in runs] == ["failed", "failed"]
    alerts = [alert["text"] for alert in service.webhook.alerts if alert["kind"] == "failure"]
    assert len(alerts) == 2 and all(f"No logs for {day(9)} yet in app" in text for text in alerts)
    assert service.reader.from_hive("similar_items")[0] == earlier

    service.log(9)
    for run_id in runs:
        service.post(f"{DAG}/clearTaskInstances", dag_run_id=run_id, dry_run=False, only_failed=True)
    assert [service.finished(run_id) for run_id in runs] == ["success", "success"]
    assert_live(service, 9)


def a_run_that_ends_in_time_leaves_no_deadline(service):
    service.values["notify"]["deadline_minutes"] = 60
    service.use_store("postgres")
    service.command("airflow", "dags", "reserialize")
    run_id = service.trigger(mode="refresh")
    pending = "SELECT 1 FROM deadline JOIN dag_run ON dag_run.id = dagrun_id WHERE run_id = ?"
    assert service.select(pending, run_id)
    assert service.finished(run_id) == "success"
    assert not service.select(pending, run_id)


def rollback_through_airflow_and_from_the_command_line(service):
    def assert_shows(entry):
        shown = {service.reader.from_hive("similar_items"), service.reader.from_store("postgres", "similar_items")}
        assert shown == {(entry.ds, entry.build_id)} and service.reader.faults == []

    service.command("refresh", "--config", service.file)
    *_, first, second, live = read_build_log(service.settings).published
    assert_shows(live)
    assert service.finished(service.trigger(mode="rollback")) == "success"
    assert_shows(second)
    assert f"(build {first.build_id})" in service.command("rollback", "--config", service.file).stdout
    assert_shows(first)


def the_reader_saw_every_place(service):
    assert min(service.reader.reads[place] for place in ("hive", "sqlite", "postgres", "redis")) > 10
    print(f"whole reads: {dict(service.reader.reads)}")


def test_the_life_of_a_service(service):
    """One test, since each step goes on from the one before."""
    the_services_listen_on_loopback_behind_a_login(service)
    a_run_through_the_rest_api(service)
    a_backfill_of_three_days_at_once(service)
    the_store_is_down(service)
    the_disk_is_full(service)
    missing_logs_and_then_two_runs_of_that_day_at_once(service)
    a_run_that_ends_in_time_leaves_no_deadline(service)
    rollback_through_airflow_and_from_the_command_line(service)
    the_reader_saw_every_place(service)
