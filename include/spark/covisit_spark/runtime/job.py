"""What every Spark step is told, and its way to the build's tables."""

import math
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from covisit_spark.settings.method import Method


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
    #: What upstream tasks put in XCom, and what else the step needs, by name.
    values: dict[str, Any] = field(default_factory=dict)

    def read(self, spark: SparkSession, name: str, build_id: str | None = None) -> DataFrame:
        """One build's rows of a step table: by default, those of the build that counted."""
        table = spark.table(f"{self.database}.{name}_by_build")
        return table.where(F.col("build_id") == (build_id or self.model_id)).drop("build_id", "ds")

    def write(self, frame: DataFrame, name: str) -> None:
        """Replace this build's rows of a step table. The frame's columns are in the table's order."""
        table, partition = f"{self.database}.{name}_by_build", f"build_id = '{self.build_id}'"
        frame.sparkSession.sql(
            f"INSERT OVERWRITE TABLE {table} PARTITION ({partition}, ds) SELECT *, '{self.ds}' FROM {{frame}}",
            frame=frame,
        )

    @property
    def shards(self) -> int:
        """Enough shards to keep each within `shard_pairs`, and a whole number of them for each core."""
        cores: int = self.values["cores"]
        return cores * math.ceil(int(self.values["pairs"]) / self.shard_pairs / cores)
