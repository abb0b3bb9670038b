"""A source's SQL gives the same events in a local build as in the DAG."""

import pandas as pd
import pytest

from covisit import config
from covisit_spark.runtime.forgotten import NOBODY
from covisit_spark.runtime.window import Window
from support.synthetic import day

ROWS = [
    ("u1", "sh", "7", "9", "/p/12?x", "2024-03-01 10:00:00", '{"id": "a"}'),
    ("u2", "bj", "8", "10", "/p/13", "2024-03-02 10:00:00", '{"id": "b"}'),
    ("u3", None, "9", "200", "/cart", "2024-03-03 10:00:00", "{}"),
]
CASES = [
    ({"item": "concat(city, '_', `the id`)"}, ["bj_8", "sh_7"]),
    ({"item": "regexp_extract(url, '/p/([0-9]+)', 1)"}, ["12", "13"]),
    ({"item": "get_json_object(props, '$.id')"}, ["a", "b"]),
    ({"item": "split(url, '/')[1]"}, ["cart", "p", "p"]),
    ({"item": "CASE WHEN price > 9 THEN upper(city) ELSE 'cheap' END"}, ["BJ", "cheap"]),
    ({"where": "price > 9"}, ["8", "9"]),
    ({"where": "price BETWEEN 9 AND 10 AND city IN (\"sh\", 'bj')"}, ["7", "8"]),
    ({"where": "price * 2 < 20"}, ["7"]),
    ({"where": "url LIKE '/p/%' AND city <> 'sh'"}, ["8"]),
    ({"where": "to_date(seen) >= '2024-03-02'"}, ["8", "9"]),
    ({"time": "to_timestamp(seen, 'yyyy-MM-dd HH:mm:ss') + INTERVAL 1 DAY"}, ["7", "8"]),
]


@pytest.mark.both_warehouses
@pytest.mark.parametrize(("keys", "items"), CASES)
def test_the_items(warehouse, tmp_path, keys, items):
    columns = ["user", "city", "the id", "price", "url", "seen", "props"]
    pd.DataFrame(ROWS, columns=columns).to_csv(tmp_path / "log.csv", index=False)
    settings = config.parse({"sources": [{"path": str(tmp_path / "log.csv"), "item": "the id", "time": "seen"} | keys]})

    def read(engine):
        with session.source_reader(engine) as reader:
            return reader.read(settings.sources[0], Window(day(1), day(3)), NOBODY).frame.collect()

    with warehouse.connect(settings) as session:
        assert sorted(session.on_engine(read)["item_id"].drop_null().to_pylist()) == items
