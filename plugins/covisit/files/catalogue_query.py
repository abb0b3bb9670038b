"""A catalogue that is a query over files on this machine."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from covisit.files.names import Kind, listed
from covisit.files.part import Dropped, Part
from covisit.files.reader import OWN, Reader
from covisit_spark.errors import CovisitError
from covisit_spark.settings.inputs import Catalogue


class QueryResult(Part):
    """Each table that the query names is the file or folder of that name under the catalogue's `path`."""

    form = "a query"

    def __init__(self, catalogue: Catalogue, timezone: str) -> None:
        from sqlglot import exp  # which takes a while to load

        from covisit.files import local_sql

        assert catalogue.sql
        self.file = catalogue.sql
        query = local_sql.parse(read_query_text(Path(catalogue.sql)), catalogue.sql)
        own_names = {cte.alias.lower() for cte in query.find_all(exp.CTE)}
        tables = {}
        for table in query.find_all(exp.Table):
            if table.name and (table.db or table.name.lower() not in own_names):
                table.set("db", None)
                table.set("catalog", None)
                tables[table.name] = _read_table(catalogue, table.name)
        self._rows = local_sql.run(query, tables, timezone, catalogue.sql)
        self.columns = self._rows.column_names

    def schema(self) -> pa.Schema:
        return self._rows.schema

    def read(self, kinds: Mapping[str, Kind], dropped: Dropped) -> Iterator[pa.Table]:
        yield self._rows.select(list(kinds))


def read_query_text(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise CovisitError(f"Cannot read catalogue.sql as a UTF-8 file: {error}") from None


def _read_table(catalogue: Catalogue, name: str) -> pa.Table:
    root = Path(catalogue.path or "")
    files = sorted(root.iterdir()) if root.is_dir() else [root]
    found = [file for file in files if file.name.partition(".")[0].lower() == name.lower()]
    if len(found) != 1:
        raise CovisitError(
            f"{catalogue.sql} names the table {name}, so {root} must hold one file or folder of that name. "
            f"It holds {listed([file.name for file in found or files])}."
        )
    reader = Reader(replace(catalogue, path=str(found[0])), [])
    table = pa.concat_tables(reader.batches(reader.schema(whole=True)))
    if count := reader.dropped["too_many_fields"]:
        raise CovisitError(f"{found[0]}: {count:,} rows have more fields than the header. Quote their values.")
    return table.rename_columns([column.removeprefix(OWN) for column in table.column_names])
