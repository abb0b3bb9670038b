"""How rows read on this machine reach Spark: as Parquet, since rows in a query plan soon fill the driver's heap."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow.parquet
from pyspark.sql import DataFrame, SparkSession

from covisit.settings.home import folder, home


@contextmanager
def staging() -> Iterator[Path]:
    """A folder for such files, which can be read until the block ends."""
    with tempfile.TemporaryDirectory(dir=folder("staging")) as path:
        yield Path(path)


def read_staged(spark: SparkSession, path: Path) -> DataFrame:
    """The embedded warehouse shares this home. Any other Spark is sent the rows."""
    if spark.conf.get("spark.covisit.home", "") == str(home()):
        return spark.read.parquet("file://" + re.sub(r"[][{}*?\\]", r"\\\g<0>", str(path)))  # or it is a pattern
    return spark.createDataFrame(pyarrow.parquet.read_table(path))
