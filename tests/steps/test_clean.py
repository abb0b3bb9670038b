"""`clean` beside a `publish` on another worker, which no file lock keeps apart from it."""

from collections import defaultdict
from dataclasses import replace
from types import SimpleNamespace

import pytest

from covisit import CovisitError, config
from covisit.steps import clean, publish
from covisit.warehouse import hive, migrations, records
from covisit.warehouse.build import Build
from covisit.warehouse.build_log import BuildLog
from covisit_spark.figures import Figures

SETTINGS = config.parse({"database": "two_workers", "retention": {"days": 0}})


def published(number):
    """A day's build, with one item and empty lists."""
    ds, rows = f"2024-03-0{number}", {each.name: 0 for each in SETTINGS.definitions} | {"items": 1}
    build = Build(f"b{number}", f"b{number}", ds, "build", f"2024030{number}", SETTINGS)
    with hive.connect(SETTINGS) as session:
        partition = f"PARTITION (build_id = '{build.build_id}', ds = '{ds}')"
        session.query(f"INSERT OVERWRITE {session.db}.items_by_build {partition} (item_id) VALUES ('a')")
    task = SimpleNamespace(xcom_pull=lambda task_id: records.dump(replace(Figures(), rows=rows)))
    publish.run(build, {"ti": task, "outlets": [0], "outlet_events": defaultdict(SimpleNamespace)})
    return build


def test_clean_undoes_nothing_of_a_publish_that_overtakes_it(warehouse, tmp_path, monkeypatch):
    with hive.connect(SETTINGS) as session:
        migrations.migrate(session, SETTINGS.definitions)
    *_, third = map(published, (1, 2, 3))

    def read_and_be_overtaken(session):
        patch.undo()
        build_log = BuildLog.read(session)
        monkeypatch.setenv("COVISIT_HOME", str(tmp_path))
        published(4)
        return build_log

    with monkeypatch.context() as patch:
        patch.setattr(BuildLog, "read", read_and_be_overtaken)
        assert clean.run(third, {}) == ["b1"]
    ((view,),) = warehouse.rows("SHOW CREATE TABLE two_workers.similar_items_history")
    assert [number for number in (1, 2, 3, 4) if f"'b{number}_" in view] == [3, 4]
    with pytest.raises(CovisitError, match="b2 is past retention"):
        published(2)  # whose tables a `clean` may be dropping
    assert clean.run(third, {}) == ["b2"]
