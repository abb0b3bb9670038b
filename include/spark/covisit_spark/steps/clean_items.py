"""A migration: takes out of the item tables what some builds should not have stored."""

from covisit_spark.runtime.each_file import for_each_file
from covisit_spark.runtime.engine import Engine
from covisit_spark.runtime.item_files import ITEM_TABLES, Origins, keep_only


def run(engine: Engine, database: str, origins: Origins) -> None:
    tables = engine.stored_tables(database)
    folders = {name: table.folder for name, table in tables.items() if name in ITEM_TABLES and table.folder}
    for_each_file(engine, database, folders, lambda table, folder, name: keep_only(folder, name, origins))
