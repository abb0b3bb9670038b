"""co(a, b) without a join: each shard owns some items, and adds up the histories of their users."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from covisit_spark.kernels.core.fingerprints import fingerprints
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.counting.count import compact
from covisit_spark.kernels.counting.grouped import counter_of
from covisit_spark.kernels.counting.groups import Groups
from covisit_spark.runtime.engine import Batches, Engine, Output
from covisit_spark.runtime.job import Job
from covisit_spark.runtime.packing import gather, slices, to_bytes
from covisit_spark.runtime.stored import read_listing
from covisit_spark.settings.lists import Grouping

_SCHEMA = "item_no int, items binary, co binary, walk binary"


def run(engine: Engine, job: Job) -> None:
    method = job.method
    item_count = job.figures.items
    shared_items = engine.share(read_listing(engine, job).items)
    shards = job.count_shards(engine, job.figures.pairs)
    # What walk or swing adds up beside co. Either is stored in the column `walk`.
    sums = [name for name in method.evidence if name != "expected"]
    samples_users = "swing" in method.evidence

    def count(shard: int, batches: Batches) -> Output:
        users = _gather_users(batches, item_count, samples_users)
        if users is None:
            return
        # Items are numbered by popularity, so dealing them out in turn gives each shard the same work.
        owned = np.arange(shard, item_count, shards, dtype=np.int32)
        counter = counter_of(users, shared_items.load(), method, Grouping(), owned)
        for part in slices(len(owned)):
            pairs = to_bytes(counter.count(owned[part]).select("items", "co", *sums))
            summed = pairs[sums[0]] if sums else pa.nulls(len(part), pa.binary())
            yield {"item_no": owned[part], "items": pairs["items"], "co": pairs["co"], "walk": summed}

    columns = ["items", "user_id"] if samples_users else ["items"]
    histories = job.read(engine, "histories", *columns).with_item_shards(shards)
    job.write(engine, histories.map_shards(shards, count, _SCHEMA), "co_count")


def _gather_users(batches: Batches, item_count: int, with_keys: bool) -> Groups | None:
    """A shard's histories, or None if it has none. The keys are hashes of the users' ids, by which swing samples."""
    keys = [np.empty(0, np.int64)]

    def parts() -> Iterator[Rows]:
        for batch in batches:
            histories = Rows.from_arrow(batch, ["items"])
            if with_keys:
                keys.append(fingerprints(batch["user_id"]))
            yield histories if with_keys else compact(histories, item_count)

    histories = gather(parts(), ["items"])
    return None if histories is None else Groups(histories, np.concatenate(keys), histories.lengths)
