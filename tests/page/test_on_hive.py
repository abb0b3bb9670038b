"""Apache Hive runs the queries of the page and of explain, and gives Spark's rows."""

from dataclasses import replace
from importlib.resources import files

import pytest

from covisit.explain.reader import ReleaseReader
from covisit.explain.users import UserCounts
from covisit.page import screens
from covisit.warehouse.build_log import BuildLog
from deployment.test_apache_hive import by_spark, engines  # noqa: F401 (fixtures)


@pytest.mark.slow
def test_every_query_runs_on_hive(engines, by_spark):  # noqa: F811
    with engines.on_hive(by_spark.settings) as session:
        build_log = BuildLog.read(session)
        release = ReleaseReader(session, build_log.live)
        assert screens.item(release, build_log, {"id": "a"}).values["expected"]["b"] == pytest.approx(1.585841)
        assert screens.why(release, build_log, {"id": "a", "other": "b"}).values["verdict"].shared == 2
        assert screens.user(release, build_log, {"id": "u1"}).values["items"]
        assert screens.user(release, build_log, {}).values["some"]
        assert any(screens.charts(release, build_log, {}).values["found"].values())
        swing = replace(release.definitions[0], method=replace(release.settings.method, measure="swing"))
        counts, a = UserCounts(release, swing), release.item("a")
        assert {pair.other.id: pair.scores["swing"] > 0 for pair in counts.pairs(a)} == {"b": True, "c": False}
        counts.cosines(a, ["b"])
        assert counts.stored(["a"]) == {"a": ["b", "c"]}
    queries = [f"explain/sql/{file.name}" for file in (files("covisit.explain") / "sql").iterdir()]
    assert [query for query in queries if not engines.has_run(query)] == []
