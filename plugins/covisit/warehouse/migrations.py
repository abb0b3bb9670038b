"""The format of a database's tables, which its view `format_version` records."""

from collections.abc import Callable, Iterable

from covisit.settings.formats import Format
from covisit.settings.home import locked
from covisit.warehouse.hive import Hive
from covisit_spark.settings.lists import Definition

#: A step's number is recorded after it has run, so it must be safe to run again from any point.
#: It may only add: the page, `explain` and `export` read a database that no run has migrated yet.
#: tables.sql makes new databases, and changes with each step.
FORMAT = Format[Callable[[Hive], object]]({})


def version_of(hive: Hive, tables: set[str] | None = None) -> int | None:
    """None before the first run. Refuses a database that a later release wrote."""
    if "format_version" not in (hive.tables() if tables is None else tables):
        return None
    version: int = hive.query(f"SELECT version FROM {hive.db}.format_version")[0]["version"]
    FORMAT.pending(version, f"The database {hive.db}")
    return version


def migrate(hive: Hive, lists: Iterable[Definition]) -> None:
    """Create the tables or bring them up to date, and give each list its own."""
    with locked(f"{hive.db}.tables"):
        tables = hive.tables()
        version = version_of(hive, tables)
        if version is None:
            hive.run("tables.sql")
            hive.run("format_version.sql", version=FORMAT.version, is_new=True)
        for number, step in FORMAT.pending(version or FORMAT.version, hive.db).items():
            step(hive)
            hive.run("format_version.sql", version=number, is_new=False)
        for definition in lists:
            if f"{definition.name}_by_release" not in tables:
                hive.run("list_tables.sql", list=definition)
