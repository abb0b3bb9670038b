"""E(a, b), the shared users expected by chance, from iteminfo and userinfo. sim is co / E. π comes from XCom."""

from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.counting.expected import expected
from covisit_spark.runtime.engine import Batches, Engine, Output
from covisit_spark.runtime.job import Job
from covisit_spark.runtime.packing import from_bytes, to_bytes

_SCHEMA = "item_no int, items binary, co binary, expected binary"


def run(engine: Engine, job: Job) -> None:
    pi = job.figures.pi

    def expect(batches: Batches) -> Output:
        for batch in batches:
            pairs = from_bytes(batch, ["fi"])
            histograms = Rows.from_arrow(batch, ["fu", "users"])
            values = Rows(pairs.starts, {"expected": expected(pairs, histograms, pi)})
            yield {name: batch[name] for name in ("item_no", "items", "co")} | to_bytes(values)

    iteminfo = job.read(engine, "iteminfo", "item_no", "items", "co", "fi")
    userinfo = job.read(engine, "userinfo", "item_no", "fu", "users")
    job.write(engine, iteminfo.join(userinfo, "item_no").map(expect, _SCHEMA), "sim")
