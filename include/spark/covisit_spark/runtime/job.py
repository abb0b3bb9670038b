"""What every Spark step is told, and its way to the build's tables."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from covisit_spark.figures import Figures
from covisit_spark.settings.inputs import Source
from covisit_spark.settings.method import Method

if TYPE_CHECKING:  # Airflow imports this module as it parses the DAG
    from pyspark.sql import DataFrame, SparkSession


@dataclass(frozen=True)
class Job:
    database: str
    build_id: str
    #: The build that counted. A refresh ranks an earlier build's counts, and otherwise this is `build_id`.
    model_id: str
    ds: str
    method: Method
    timezone: str
    shard_pairs: int
    sources: tuple[Source, ...]
    #: 0 without a catalogue.
    min_catalogue_match: float
    #: What the tasks upstream put in XCom.
    figures: Figures

    def read(self, spark: "SparkSession", name: str, build_id: str | None = None) -> "DataFrame":
        """One build's rows of a step table: by default, those of the build that counted."""
        table = spark.table(f"{self.database}.{name}_by_build")
        return table.where(f"build_id = '{build_id or self.model_id}'").drop("build_id", "ds")

    def write(self, frame: "DataFrame", name: str) -> None:
        """Replace this build's rows of a step table. The frame's columns are in the table's order."""
        table, partition = f"{self.database}.{name}_by_build", f"build_id = '{self.build_id}'"
        frame.sparkSession.sql(
            f"INSERT OVERWRITE TABLE {table} PARTITION ({partition}, ds) SELECT *, '{self.ds}' FROM {{frame}}",
            frame=frame,
        )

    @property
    def shards(self) -> int:
        """Enough shards to keep each within `shard_pairs`, and a whole number of them for each core."""
        cores = self.figures.cores
        return cores * math.ceil(self.figures.pairs / self.shard_pairs / cores)
