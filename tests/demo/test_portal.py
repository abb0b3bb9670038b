"""The synthetic portal has what the demo is meant to show. Its own config and query are run here by DuckDB."""

from datetime import date
from importlib.resources import files
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest

from covisit import config
from covisit.demo.portal import generate

SETTINGS = config.load(Path(str(files("covisit.demo") / "portal.yaml")))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("portal")
    generate(folder, date(2024, 3, 1))
    return folder


@pytest.fixture(scope="module")
def ask(folder):
    db = duckdb.connect()
    db.execute("CREATE SCHEMA portal")
    for table in folder.iterdir():
        db.execute(f"CREATE TABLE portal.{table.name} AS FROM read_parquet(?)", [f"{table}/**/*.parquet"])
    db.execute(f"CREATE TABLE catalogue AS {Path(SETTINGS.catalogue.sql).read_text()}")
    logs = (f"SELECT {s.user} AS who, {s.item} AS item_id, dt FROM {s.table} WHERE {s.where}" for s in SETTINGS.sources)
    db.execute(f"CREATE TABLE events AS {' UNION ALL '.join(logs)}")
    placeholder = SETTINGS.sources[0].ignore_users[0]
    db.execute("CREATE TABLE pairs AS SELECT DISTINCT who, item_id FROM events WHERE who NOT IN ('', ?)", [placeholder])
    return lambda query: [row[0] for row in db.execute(query).fetchall()]


def test_the_logs_and_the_catalogue_spell_ids_alike(ask):
    assert not ask("SELECT item_id FROM events EXCEPT SELECT item_id FROM catalogue")


def test_the_awkward_listings_are_there(ask):
    assert ask("SELECT item_id FROM catalogue WHERE eligible EXCEPT SELECT item_id FROM events")
    assert ask("SELECT item_id FROM catalogue WHERE NOT eligible INTERSECT SELECT item_id FROM events")
    assert ask("SELECT item_id FROM catalogue GROUP BY item_id HAVING count(DISTINCT channel) = 2")
    assert not ask("SELECT name FROM catalogue GROUP BY name HAVING count(DISTINCT item_id) > 1")


def test_only_the_crawler_is_a_bot(ask):
    assert ask(f"SELECT who FROM pairs GROUP BY who HAVING count(*) > {SETTINGS.max_user_items}") == ["web-crawler"]


def test_listings_seen_together_are_alike(ask):
    (share,) = ask("""
        WITH co AS (
            SELECT a.item_id AS one, b.item_id AS other, count(*) AS co
            FROM pairs a JOIN pairs b ON a.who = b.who AND a.item_id <> b.item_id
            WHERE a.who <> 'web-crawler' GROUP BY ALL
        ),
        best AS (SELECT one, arg_max(other, co) AS other FROM co GROUP BY one)
        SELECT avg((a.district = b.district AND abs(a.price / b.price - 1) < 0.25)::INT)
        FROM best JOIN catalogue a ON a.item_id = one JOIN catalogue b ON b.item_id = other
    """)
    assert share > 0.9


def test_every_day_has_about_the_same_volume(ask):
    counts = ask("SELECT count(*) FROM events GROUP BY dt")
    assert len(counts) == 35
    assert max(counts) < 1.1 * min(counts)


def test_a_later_day_leaves_the_past_as_it_was(folder, tmp_path):
    statements = generate(tmp_path, date(2024, 3, 2))
    for name in ("app_log/dt=20240301", "web_log/dt=20240215", "dwb_web_project"):
        assert pq.read_table(tmp_path / name).equals(pq.read_table(folder / name))
    assert all("IF NOT EXISTS" in statement and ";" not in statement for statement in statements)
