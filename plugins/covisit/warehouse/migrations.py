"""The format of a database's tables, which its view `format_version` records."""

from collections.abc import Callable, Sequence

from covisit.settings.formats import Format
from covisit.settings.home import locked
from covisit.warehouse.hive import Hive
from covisit_spark.settings.lists import Definition


def _add_columns(hive: Hive, table: str, *columns: str) -> None:
    """Rows that are already there have NULL in them."""
    present = {row["col_name"].strip() for row in hive.query(f"DESCRIBE {hive.db}.{table}")}
    if missing := [column for column in columns if column.split()[0] not in present]:
        hive.query(f"ALTER TABLE {hive.db}.{table} ADD COLUMNS ({', '.join(missing)})")


def _event_details(hive: Hive) -> None:
    ids = ("event_type STRING", "session_id STRING", "order_id STRING")
    _add_columns(hive, "events", *ids, "event_position DOUBLE", "quantity DOUBLE")
    _add_columns(hive, "basic_by_build", "weight DOUBLE", "periods INT")
    _add_columns(hive, "item_index_by_build", "period_users ARRAY<BIGINT>")


def _without_customers_details(hive: Hive) -> None:
    from covisit.warehouse import earlier_logs

    earlier_logs.clean_database(hive)


#: A step's number is recorded after it has run, so it must be safe to run again from any point.
#: It may drop no column: the page, `explain` and `export` read a database that no run has migrated yet.
#: tables.sql makes new databases, and changes with each step.
FORMAT = Format[Callable[[Hive], object]]({2: _event_details, 3: _without_customers_details})


def version_of(hive: Hive, tables: set[str] | None = None) -> int | None:
    """None before the first run. Refuses a database that a later release wrote."""
    if "format_version" not in (hive.tables() if tables is None else tables):
        return None
    version: int = hive.query(f"SELECT version FROM {hive.db}.format_version")[0]["version"]
    FORMAT.pending(version, f"The database {hive.db}")
    return version


def migrate(hive: Hive, lists: Sequence[Definition], ranks: bool = False) -> None:
    """Create the tables or bring them up to date, and give each list its own, and the ranker too if it `ranks`."""
    with locked(f"{hive.db}.tables"):
        tables = hive.tables()
        version = version_of(hive, tables)
        if version is None:
            hive.run("tables.sql")
            # Tables without a version are from a first run that was cut short, maybe under an earlier release.
            version = 1 if "events" in tables else FORMAT.version
            hive.run("format_version.sql", version=version, is_new=True)
        for number, step in FORMAT.pending(version, hive.db).items():
            step(hive)
            hive.run("format_version.sql", version=number, is_new=False)
        if (ranks or any(definition.needs_log for definition in lists)) and "log_by_build" not in tables:
            hive.run("log_tables.sql")
        if ranks and "ranker_model_by_build" not in tables:
            hive.run("ranker_tables.sql")
        if any(definition.method.needs_seen for definition in lists) and "earlier_item_history_by_build" not in tables:
            hive.run("seen_table.sql")
        for definition in lists:
            if f"{definition.name}_by_release" not in tables:
                hive.run("list_tables.sql", list=definition)
