"""Each item's co-visited items, with co and fi."""

import numpy as np

from covisit_spark.kernels.core.rows import Rows
from covisit_spark.runtime.engine import Batches, Engine, Output
from covisit_spark.runtime.job import Job
from covisit_spark.runtime.packing import from_bytes, to_bytes

_SCHEMA = "item_no int, items binary, co binary, fi binary"


def run(engine: Engine, job: Job) -> None:
    odds = job.read(engine, "fi", "item_no", "fi").collect().sort_by("item_no")
    shared_fi = engine.share(np.array(odds["fi"]))

    def look_up(batches: Batches) -> Output:
        fi = shared_fi.load()
        for batch in batches:
            pairs = from_bytes(batch, ["items"])
            looked_up = Rows(pairs.starts, {"fi": fi[pairs.items]})
            yield {name: batch[name] for name in batch.column_names} | to_bytes(looked_up)

    counts = job.read(engine, "co_count", "item_no", "items", "co")
    job.write(engine, counts.map(look_up, _SCHEMA), "iteminfo")
