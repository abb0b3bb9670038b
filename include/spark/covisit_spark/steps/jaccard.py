"""Each item's best neighbours by co / (L(a) + L(b) − co), or with `neighbours: all`, every pair."""

from dataclasses import replace

from covisit_spark.kernels.ranking.rank import rank
from covisit_spark.runtime.engine import Batches, Engine, Output
from covisit_spark.runtime.job import Job
from covisit_spark.runtime.packing import from_bytes, item_numbers, to_bytes
from covisit_spark.runtime.stored import read_listing

_SCHEMA = "item_no int, items binary, co binary, score binary"


def run(engine: Engine, job: Job) -> None:
    method = replace(job.method, measure="jaccard")
    users = job.figures.users
    shared_items = engine.share(read_listing(engine, job).items)

    def score(batches: Batches) -> Output:
        items = shared_items.load()
        for batch in batches:
            pairs = from_bytes(batch, ["items", "co"])
            best = rank(item_numbers(batch), pairs, items, method, users, rules=method.neighbours != "all")
            yield {"item_no": batch["item_no"]} | to_bytes(best)

    counts = job.read(engine, "co_count", "item_no", "items", "co")
    job.write(engine, counts.map(score, _SCHEMA), "jaccard")
