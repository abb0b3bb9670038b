"""Parquet and ORC."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq

from covisit.files.part import BATCH_ROWS, Dropped, Part


class Parquet(Part):
    form = "Parquet"

    def __init__(self, file: Path) -> None:
        self.file = file
        with self._open() as parquet:
            # Hive and Spark write instants as INT96, which Arrow would take for local times.
            instants = {column.path for column in parquet.schema if column.physical_type == "INT96"}
            self._schema = pa.schema(
                (field.name, pa.timestamp("us", "UTC") if field.name in instants else field.type)
                for field in parquet.schema_arrow
            )
        self.columns = self._schema.names

    def schema(self) -> pa.Schema:
        return self._schema

    def read(self, columns: Sequence[str], dropped: Dropped) -> Iterator[pa.Table]:
        schema = pa.schema(map(self._schema.field, columns))
        with self._open() as parquet:
            for batch in parquet.iter_batches(BATCH_ROWS, columns=list(columns)):
                yield pa.table(batch).select(columns).cast(schema)

    def _open(self) -> pq.ParquetFile:
        return pq.ParquetFile(self.file, coerce_int96_timestamp_unit="us", pre_buffer=False, buffer_size=2**20)


class Orc(Part):
    form = "ORC"

    def __init__(self, file: Path) -> None:
        self.file = file
        self._schema = pa.orc.ORCFile(str(file)).schema
        self.columns = self._schema.names

    def schema(self) -> pa.Schema:
        return self._schema

    def read(self, columns: Sequence[str], dropped: Dropped) -> Iterator[pa.Table]:
        orc = pa.orc.ORCFile(str(self.file))
        for stripe in range(orc.nstripes):
            table = pa.table(orc.read_stripe(stripe, list(columns))).select(columns)
            yield from (table.slice(start, BATCH_ROWS) for start in range(0, len(table), BATCH_ROWS))
