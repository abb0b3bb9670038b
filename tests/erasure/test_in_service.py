"""Erasure in a home that has lived: a scheduler, a trial on a file, and each of the three stores in turn."""

import subprocess
import sys

import psycopg
import pytest
import redis

from covisit.settings.home import acquire
from erasure.search import holding
from erasure.shoppers import BOT, GONE, KEPT, SETTINGS, SOURCE, write_day
from scheduling.service import Service
from support.harness import command_environment, until
from support.servers import postgres_server, redis_server
from support.synthetic import day

pytestmark = [pytest.mark.java, pytest.mark.slow]


def in_postgres(server):
    """Every row, and the values that the planner keeps as statistics."""
    with psycopg.connect(server.uri) as db:
        tables = db.execute("SELECT 'covisit.' || tablename FROM pg_tables WHERE schemaname = 'covisit'").fetchall()
        return str([db.execute(f"SELECT t::text FROM {table} t").fetchall() for (table,) in [*tables, ["pg_stats"]]])


def in_redis(server):
    with redis.Redis("127.0.0.1", server.port) as client:
        return str([(key, client.hgetall(key)) for key in client.scan_iter(_type="hash")])


def test_forgotten_users_are_nowhere_and_stay_out(tmp_path):
    with postgres_server() as postgres, redis_server() as cache:
        folder = tmp_path / "a shop, 100%"
        folder.mkdir()
        uris = {"AIRFLOW_CONN_COVISIT_POSTGRES": postgres.uri, "AIRFLOW_CONN_COVISIT_REDIS": cache.uri}
        service = Service(folder, uris)
        try:
            story(service, postgres, cache)
        finally:
            service.command("down")
            service.webhook.shutdown()


def story(service, postgres, cache):
    def places(user):
        stores = {"Postgres": in_postgres(postgres), "Redis": in_redis(cache)}
        return holding(service.home, user) | {name for name, content in stores.items() if user in content}

    def assert_found(user, *expected):
        found = places(user)
        assert [place for place in expected if not any(place in file for file in found)] == []

    logs = [write_day(service.folder / "logs" / f"dt={day(n)}" / "part.csv", n) for n in (1, 2, 3)]
    service.values["sources"][0] |= SOURCE
    service.values |= SETTINGS | {"late_days": 0, "notify": {"deadline_minutes": 60}, "tasks": {"retries": 0}}
    service.values |= {
        "lists": dict.fromkeys(["best_sellers", "trending", "bought_together"], False),
        "steps": {"sim": False},
    }
    config = ("--config", service.file)

    service.use_store("postgres")
    service.up()
    service.command("run", *config, "--date", day(2))
    service.command("run", logs[0], *config, "--order", "order", "--set", "serving.store=sqlite")
    service.use_store("redis")
    assert service.finished(service.trigger(day=str(day(3)))) == "success"
    assert GONE in service.client.get("/covisit/item_similarity/user", params={"id": GONE}).text
    assert_found(GONE, "Postgres", "Redis", "covisit_scratch.sqlite", "covisit_scratch.db/events")
    assert_found(BOT, "basic_by_build", "build_log")

    # Killed between the tables and the store, and run again.
    command = [sys.executable, "-m", "covisit", "forget", GONE, *config]
    environment = command_environment(service.home, **service.env)
    with (
        acquire(service.home / "locks" / "covisit.serve", "the test"),
        subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as killed,
    ):
        assert any("Waiting for another run" in line for line in killed.stderr)
        killed.kill()
    assert_found(GONE, "Redis")
    assert "Redis (connection covisit_redis): buy_again" in service.command("forget", GONE).stdout
    assert places(GONE) == set()

    run_id = service.trigger(mode="forget", users=[BOT])
    assert service.finished(run_id) == "success"
    ran = {task for task, about in service.tasks(run_id).items() if about["state"] != "skipped"}
    assert ran == {"plan", "publish", "serve", "clean"}
    until(lambda: not service.select("SELECT 1 FROM task_instance WHERE state = 'running'"), "the tasks to end")
    assert places(BOT) == set()

    for again in (["refresh"], ["rollback"], ["backfill", "--from", day(1), "--to", day(1), "--reload"]):
        printed = service.command(*again, *config).stdout
    assert "35 forgotten" in printed
    assert "35 forgotten" in service.command("run", logs[1], *config, "--set", "serving.store=sqlite").stdout
    assert places(GONE) | places(BOT) == set()
    assert_found(KEPT, "Postgres", "Redis", "covisit_scratch.sqlite", "covisit.db/buy_again_by_release")
