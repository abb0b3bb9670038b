"""With its log and its catalogue in Iceberg, the DAG gives the embedded run's lists, and skips other days."""

import json
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from covisit_spark.runtime.forgotten import Forgotten
from covisit_spark.runtime.sources import event_rows, has_day, last_day, open_source
from covisit_spark.runtime.window import Window
from covisit_spark.settings.inputs import Partition, Source
from deployment.same_lists import LISTS, assert_same_as_embedded, build, command, started, write_shop
from deployment.servers import iceberg
from deployment.spark_server import session

pytestmark = pytest.mark.slow

FURTHER = LISTS - {"similar_items", "user_recommendations"}
ROLES = {role: role for role in ("user", "item", "time", "event", "session", "order")}
SETTINGS = {
    "sources": [{"name": "log", "table": "lake.web.log", "partition": {"column": "time"}, **ROLES}],
    "catalogue": {"table": "lake.web.items"},
}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    with started(iceberg, folder := tmp_path_factory.mktemp("iceberg")) as servers, session(servers) as spark:
        yield SimpleNamespace(servers=servers, folder=folder, spark=spark)


@contextmanager
def without(files):
    """A query that opens one of them fails."""
    assert files
    for file in files:
        file.rename(f"{file}.away")
    try:
        yield
    finally:
        for file in files:
            Path(f"{file}.away").rename(file)


@pytest.mark.parametrize(
    ("kind", "value", "layout"),
    [
        ("text", "date_format(moment, 'yyyyMMdd')", "dt"),
        ("number", "int(date_format(moment, 'yyyyMMdd'))", "dt"),
        ("day", "date(moment)", "dt"),
        ("instant", "moment", "days(dt)"),
        ("clock", "CAST(moment AS timestamp_ntz)", "hours(dt)"),
    ],
)
def test_only_the_wanted_days_are_opened(lake, kind, value, layout):
    lake.spark.sql(
        f"CREATE TABLE lake.kinds.{kind} USING iceberg PARTITIONED BY ({layout}) AS SELECT id, {value} AS dt "
        "FROM (SELECT id, make_timestamp(2024, 3, id, 23, 59, 59) AS moment FROM range(1, 8, 1, 1))"
    )
    source = Source(name=kind, table=f"lake.kinds.{kind}", user="id", item="id", partition=Partition())
    frame, days = open_source(lake.spark, source), {n: date(2024, 3, n) for n in range(1, 9)}
    assert last_day(frame, source) == days[7]
    files = sorted((lake.folder / "lake/kinds" / kind).rglob("*.parquet"))
    with without([files[n - 1] for n in (1, 3, 4, 7)]):
        rows = event_rows(frame, source, Window(days[2], days[6]), Forgotten(), {days[3], days[4]}, False)
        assert sorted((row.user_id, row.event_day) for row in rows.collect()) == [(n, f"2024-03-0{n}") for n in "256"]
        assert [has_day(lake.spark, source, days[n]) for n in (5, 8)] == [True, False]


def test_the_lists_are_the_embedded_runs_and_the_next_day_is_awaited_and_loaded_alone(lake):
    spark, folder = lake.spark, lake.folder
    write_shop(folder)
    spark.sql(
        "CREATE TABLE lake.web.log USING iceberg PARTITIONED BY (days(time)) AS SELECT `user`, item, event, session, "
        f"`order`, timestamp_seconds(time) AS time FROM parquet.`{folder}/log.parquet`"
    )
    spark.read.csv(str(folder / "items.csv"), header=True).writeTo("lake.web.items").create()
    assert_same_as_embedded(build(lake.servers, folder, **SETTINGS))

    log = pd.read_parquet(folder / "log.parquet")
    last = pd.to_datetime(log["time"].max(), unit="s").date()
    after = date.fromordinal(last.toordinal() + 1)
    # The sources stay as they were, and the steps that have been compared are left out.
    fewer = {"predict": "new_items", "measure": "jaccard", "ranker": {"enabled": False}, "steps": {"sim": False}}
    fewer |= {"lists": dict.fromkeys(FURTHER, False), "fill": ["popular"], "late_days": 0, "check": {"enforce": False}}
    run = ("run", "--config", write_shop(folder, **SETTINGS | fewer), "--date", after)
    assert f"No logs for {after} yet in log (lake.web.log" in command(lake.servers, folder, *run, check=False).stderr

    old = list((folder / "lake/web/log").rglob("*.parquet"))
    spark.sql(f"INSERT INTO lake.web.log VALUES ('new', 'i1', 'view', 0, 'o0', timestamp '{after} 12:00:00')")
    with without(old):
        command(lake.servers, folder, *run)
    (figures,) = spark.sql(f"SELECT figures FROM shop.build_log WHERE ds = '{after}' AND status = 'published'").first()
    assert (json.loads(figures)["events"], json.loads(figures)["days_read"]) == (len(log) + 1, 1)
