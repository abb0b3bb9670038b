"""The settings that say where the events and the catalogue are."""

import re
from dataclasses import dataclass
from typing import Literal

from covisit_spark.settings.options import Section, option

FileFormat = Literal["parquet", "orc", "jsonl", "csv", "tsv", "xlsx"]


@dataclass(frozen=True)
class Partition(Section):
    column: str = option("dt", "The partition column, which dates the events.")
    format: str = option("%Y%m%d", "How it spells a day, such as %Y%m%d or yyyy-MM-dd.")

    @property
    def strftime(self) -> str:
        """The format with % codes, whichever way it was written."""
        codes = {"yyyy": "%Y", "mm": "%m", "dd": "%d"}
        return re.sub("yyyy|mm|dd", lambda match: codes[match[0].lower()], self.format, flags=re.IGNORECASE)


@dataclass(frozen=True)
class Location(Section):
    table: str | None = option(None, "A Hive table.", pattern=r"^\w+(\.\w+){0,2}$")
    path: str | None = option(None, "A file or folder: local, or a URI that Spark reads.")
    format: FileFormat | None = option(None, "The files' format, where their names do not say.")
    encoding: str = option("utf-8", "The encoding of text files.")
    sheet: str | None = option(None, "The sheet of an xlsx file, where several could be meant.")
    trim: bool = option(False, "Remove spaces around the ids of local files.")

    @property
    def is_local(self) -> bool:
        return self.path is not None and "://" not in self.path


@dataclass(frozen=True)
class Source(Location):
    name: str | None = option(None, "What messages and tables call this source.", pattern=r"^\w+$")
    user: str | None = option(None, "The user: a column or an SQL expression.")
    item: str | None = option(None, "The item: a column or an SQL expression.")
    time: str | None = option(None, "The event's time: a column, an SQL expression, or none.")
    time_format: str | None = option(None, "How a local file spells times, such as %d/%m/%Y %H:%M.")
    where: str | None = option(None, "An SQL condition that rows must meet.")
    partition: Partition | None = option(None, "Dates the events and limits what is read.")
    wait: bool = option(True, "Wait for the day's partition. Turn off for a source that has quiet days.")
    ignore_users: tuple[str, ...] = option((), "Placeholder user ids, whose rows are dropped.")
    namespace: str | None = option(None, "Keeps these users apart: their ids become NAMESPACE:ID.", pattern=r"^\w+$")
    weight: float = option(1.0, "How much an item from this source counts in a user's history.", gt=0)

    @property
    def names_time(self) -> bool:
        return (self.time or "none").lower() != "none"


@dataclass(frozen=True)
class Catalogue(Location):
    sql: str | None = option(None, "A file that holds one Hive query.")
    item: str | None = option(None, "The id column, where it is not item_id.")
