"""`clean` beside a `publish` on another worker, which no file lock keeps apart from it."""

from contextlib import nullcontext

import pytest

from covisit import CovisitError, config
from covisit.steps import clean, publish
from covisit.steps.context import RunRequest, StepContext
from covisit.warehouse import migrations, records
from covisit.warehouse.build import Build
from covisit.warehouse.build_log import BuildLog
from covisit_spark.figures import Figures

SETTINGS = config.parse({"database": "two_workers", "retention": {"days": 0}})


def context_of(step, build, session, checked=None):
    return StepContext(step, RunRequest(build.build_id), build, session, {"check": checked}.get)


def published(warehouse, number):
    """A day's build, with one item and empty lists."""
    rows = {each.name: 0 for each in SETTINGS.definitions} | {"items": 1}
    build = Build(f"b{number}", f"b{number}", f"2024-03-0{number}", "build", f"2024030{number}", SETTINGS)
    item = {"item_id": "a", "eligible": True, "attributes": None}
    warehouse.overwrite("two_workers.items_by_build", {"build_id": build.build_id, "ds": build.ds}, [item])
    with warehouse.connect(SETTINGS) as session:
        publish.run(context_of("publish", build, session, records.dump(Figures(rows=rows))))
    return build


@pytest.mark.both_warehouses
def test_clean_undoes_nothing_of_a_publish_that_overtakes_it(warehouse, monkeypatch):
    def read_and_be_overtaken(session):
        patch.undo()
        build_log = BuildLog.read(session)
        monkeypatch.setattr(publish, "locked", lambda name: nullcontext())
        published(warehouse, 4)
        return build_log

    with warehouse.connect(SETTINGS) as session:
        migrations.migrate(session)
        migrations.add_list_tables(session, SETTINGS.definitions, uses_ranker=False)
        *_, third = (published(warehouse, number) for number in (1, 2, 3))
        with monkeypatch.context() as patch:
            patch.setattr(BuildLog, "read", read_and_be_overtaken)
            assert clean.run(context_of("clean", third, session)) == ["b1"]
        assert [entry.build_id for entry in BuildLog.read(session).history] == ["b3", "b4"]
        assert session.builds_in("items_by_release") == {"b2", "b3", "b4"}
        with pytest.raises(CovisitError, match="b2 is past retention"):
            published(warehouse, 2)  # whose tables a `clean` may be dropping
        assert clean.run(context_of("clean", third, session)) == ["b2"]
