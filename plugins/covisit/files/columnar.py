"""Parquet and ORC."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq

from covisit.files.names import Kind
from covisit.files.part import BATCH_ROWS, Dropped, Part


class Parquet(Part):
    form = "Parquet"

    def __init__(self, file: Path) -> None:
        self.file = file
        self.columns = pq.read_schema(file).names

    def schema(self) -> pa.Schema:
        # Hive and Spark write instants as INT96, which Arrow would take for local times.
        instants = {column.path for column in pq.read_metadata(self.file).schema if column.physical_type == "INT96"}
        fields = pq.read_schema(self.file)
        return pa.schema((f.name, pa.timestamp("us", "UTC") if f.name in instants else f.type) for f in fields)

    def read(self, kinds: Mapping[str, Kind], dropped: Dropped) -> Iterator[pa.Table]:
        schema = pa.schema(map(self.schema().field, kinds))
        with pq.ParquetFile(self.file, coerce_int96_timestamp_unit="us", pre_buffer=False, buffer_size=2**20) as file:
            for batch in file.iter_batches(BATCH_ROWS, columns=schema.names):
                yield pa.table(batch).select(schema.names).cast(schema)


class Orc(Part):
    form = "ORC"

    def __init__(self, file: Path) -> None:
        self.file = file
        self.columns = self.schema().names

    def schema(self) -> pa.Schema:
        return pa.orc.ORCFile(str(self.file)).schema

    def read(self, kinds: Mapping[str, Kind], dropped: Dropped) -> Iterator[pa.Table]:
        orc = pa.orc.ORCFile(str(self.file))
        for stripe in range(orc.nstripes):
            table = pa.table(orc.read_stripe(stripe, list(kinds)))
            for batch in table.to_batches(BATCH_ROWS):
                yield pa.table(batch)
