"""Run by any version's Python: a driver with a master URL, whose one executor is another process."""

import os
import sys

import numpy as np
import pyarrow as pa
import pyspark
from pyspark import TaskContext
from pyspark.sql import SparkSession

from covisit import config
from covisit.warehouse.build import Build
from covisit_spark.figures import Figures
from covisit_spark.runtime import versions, workers
from covisit_spark.runtime.spark_engine import SparkEngine

CORES, SHARDS = 3, 7
#: Spark's default parallelism while it has no executor.
BEFORE_ANY_JOINS = 2


def main(worker_python):
    scala = "2.12" if versions.IS_3 else "2.13"
    os.environ.update(SPARK_HOME=pyspark.__path__[0], SPARK_SCALA_VERSION=scala, PYSPARK_PYTHON=worker_python)
    conf = {"spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "2", "spark.executor.memory": "512m"}
    spark = SparkSession.builder.master(f"local-cluster[1,{CORES},512]").config(map=conf).getOrCreate()
    shared = workers.share(spark, np.arange(SHARDS) * 10)

    def placed(batches):
        for batch in batches:
            shard = batch["shard"].to_numpy()
            yield {"tens": shared.load()[shard], "task": np.full(len(shard), TaskContext.get().partitionId())}

    rows = versions.from_arrow(spark, pa.table({"shard": np.arange(SHARDS, dtype=np.int32)}))
    found = workers.map_batches(versions.by_shard(rows, SHARDS), placed, "tens long, task long")
    assert versions.to_arrow(found).to_pylist() == [{"tens": 10 * n, "task": n} for n in range(SHARDS)]
    assert versions.to_arrow(rows.where("shard < 0")).schema.names == ["shard"]

    job = Build("b", "b", "2024-01-01", "build", "", config.load()).job(Figures(cores=BEFORE_ANY_JOINS))
    assert job.count_shards(SparkEngine(spark), pairs=1) == CORES
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
