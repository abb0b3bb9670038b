"""A migration: takes out of the item tables what some builds should not have stored."""

from pyspark.sql import SparkSession

from covisit_spark.runtime.each_file import for_each_file, tables_of
from covisit_spark.runtime.item_files import ITEM_TABLES, Origins, keep_only


def run(spark: SparkSession, database: str, origins: Origins) -> None:
    tables = tables_of(spark, database)
    folders = {name: table.folder for name, table in tables.items() if name in ITEM_TABLES and table.folder}
    for_each_file(spark, database, folders, lambda table, folder, name: keep_only(folder, name, origins))
