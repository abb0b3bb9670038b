"""The pairs that a run would count, from several local sources and within the window."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from covisit.files.events import usable_events
from covisit.files.reader import EventReader
from covisit.files.summary import TOTALS
from covisit.settings import Settings
from covisit_spark.settings.inputs import Source

_SCHEMA = pa.schema([("user_id", pa.string()), ("item_id", pa.string()), ("day", pa.date32())])


@dataclass(frozen=True)
class Window:
    #: Users, items, pairs and work, without the bots.
    totals: dict[str, int]
    #: Each source's distinct items.
    items: dict[Source, pa.ChunkedArray]


def measure(settings: Settings, sources: Sequence[Source], last_day: date | None) -> Window:
    first = last_day - timedelta(settings.window_days - 1) if last_day and settings.window_days else date.min
    # Through files, so that a log larger than memory can be counted.
    with TemporaryDirectory() as folder, duckdb.connect(config={"temp_directory": folder, "memory_limit": "2GB"}) as db:
        db.execute("SET enable_progress_bar = false")
        files = {source: f"{folder}/{n}.parquet" for n, source in enumerate(sources)}
        for source, file in files.items():
            with pq.ParquetWriter(file, _SCHEMA, use_dictionary=False) as writer:
                for batch in usable_events(EventReader(source, settings.timezone)):
                    writer.write_table(batch.select(_SCHEMA.names).cast(_SCHEMA))
        events = "FROM read_parquet(?) WHERE day IS NULL OR day >= ?"
        db.execute(f"CREATE TABLE pairs AS SELECT DISTINCT user_id, item_id {events}", [list(files.values()), first])
        counted = db.execute(TOTALS, {"limit": settings.max_user_items or 2**62}).fetchall()[0]
        items = {
            source: db.sql(f"SELECT DISTINCT item_id {events}", params=[file, first]).to_arrow_table()["item_id"]
            for source, file in files.items()
        }
    return Window(dict(zip(("users", "items", "pairs", "work"), counted, strict=False)), items)
