"""The tables move forward by numbered steps, and a database from a later release is left alone."""

import pytest

from covisit import CovisitError, config
from covisit.settings.formats import Format
from covisit.warehouse import format_version, migrations
from covisit.warehouse.build_log import BuildLog


@pytest.mark.both_warehouses
def test_steps_run_once_and_in_order_and_a_later_format_is_refused(warehouse, monkeypatch):
    settings, today, ran = config.parse({"database": "migrated"}), migrations.FORMAT, []

    def interrupted(session):
        ran.append("second")
        if ran.count("second") == 1:
            raise KeyboardInterrupt

    later = Format(today.steps | {today.version + 2: interrupted, today.version + 1: lambda _: ran.append("first")})
    with warehouse.connect(settings) as session:
        assert format_version.version_of(session) is None
        migrations.migrate(session)
        assert format_version.version_of(session) == today.version

        with monkeypatch.context() as patch:
            patch.setattr(migrations, "FORMAT", later)
            patch.setattr(format_version, "LATEST", later.version)
            with pytest.raises(KeyboardInterrupt):
                migrations.migrate(session)
            assert format_version.version_of(session) == today.version + 1
            for _ in range(2):
                migrations.migrate(session)
            assert (format_version.version_of(session), ran) == (later.version, ["first", "second", "second"])

        tables = session.tables()
        for use in (lambda: migrations.migrate(session), lambda: BuildLog.open(session)):
            with pytest.raises(CovisitError, match=f"is in format {later.version}, from a newer covisit"):
                use()
        for mode in ("refresh", "rollback"):
            with pytest.raises(CovisitError, match="from a newer covisit"):
                warehouse.run(settings, mode=mode)
        assert session.tables() == tables
        assert session.query("SELECT * FROM migrated.build_log") == []
