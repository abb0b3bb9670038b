"""Local files as one Parquet file that Spark reads."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from covisit.files.part import BATCH_ROWS
from covisit.files.reader import STAGED, EventReader
from covisit.files.write import replacing
from covisit_spark.settings.inputs import Source


@dataclass(frozen=True)
class Staged:
    path: Path
    rows: int
    dropped: dict[str, int]  # rows that the reader could not pass on, by reason
    source: Source  # with user, item and time as SQL over the staged file


def stage_events(source: Source, timezone: str, out: Path, days: Collection[date] | None = None) -> Staged:
    """Empty ids, `ignore_users`, `where` and `namespace` are left to Spark, which applies them to every source."""
    log = EventReader(source, timezone, days)
    whole = bool(log.expressions or source.partition)
    with (
        replacing(out) as draft,
        pq.ParquetWriter(draft, log.schema(whole), coerce_timestamps="us", allow_truncated_timestamps=True) as writer,
    ):
        for group in _row_groups(log.batches(whole)):
            writer.write_table(group)
    sql = log.expressions | {role: f"`{STAGED[role]}`" for role in log.chosen}
    staged = replace(source, user=sql["user"], item=sql["item"], time=sql.get("time"))
    return Staged(out, log.rows, dict(+log.dropped), staged)


def _row_groups(batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Spark splits a file between row groups, so they should be neither huge nor tiny."""
    waiting = None
    for batch in batches:
        waiting = batch if waiting is None else pa.concat_tables([waiting, batch])
        while len(waiting) >= BATCH_ROWS:
            yield waiting[:BATCH_ROWS]
            waiting = waiting[BATCH_ROWS:]
    if waiting:
        yield waiting
