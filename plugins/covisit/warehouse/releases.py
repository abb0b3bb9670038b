"""Reading a release's tables into memory, for files and pages."""

from typing import TYPE_CHECKING

from covisit.settings import Settings
from covisit.warehouse import hive, views
from covisit.warehouse.ledger import Entry, Ledger
from covisit_spark.errors import CovisitError

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import SparkSession

TABLES = (*views.SWITCHED, "builds")
_ORDER = ("ds", "user_id", "item_id", "rank", "item_a", "item_b", "started_at")


def read_ledger(settings: Settings) -> Ledger:
    with hive.connect(settings) as warehouse:
        return Ledger.open(warehouse)


def require_table(name: str) -> None:
    if name not in TABLES:
        raise CovisitError(f"There is no table {name}. Choose one of {', '.join(TABLES)}.")


def read(spark: "SparkSession", settings: Settings, name: str, release: Entry | None, ledger: Ledger) -> "pa.Table":
    """A public table as that release has it, in a fixed order."""
    table = spark.sql(views.select(name, settings, release, ledger.history)).toArrow()
    keys = [key for key in _ORDER if key in table.column_names] if name != "items" else ["item_id"]
    if name.startswith("user_recommendations"):
        keys.remove("item_id")
    return table.sort_by([(key, "ascending") for key in keys])
