"""Reading a view in a fixed order, for files."""

from collections.abc import Iterator
from tempfile import TemporaryFile
from weakref import finalize

import pyarrow as pa

from covisit.settings.home import folder
from covisit.warehouse.base import Warehouse
from covisit.warehouse.views import View
from covisit_spark.runtime.engine import Engine


class SortedView:
    """A view's rows in order, which can be read many times. They wait on disk, in a file without a name."""

    def __init__(self, warehouse: Warehouse, engine: Engine, view: View, rows: int | None = None) -> None:
        """`rows` spares counting them."""
        self.rows = 0
        self._file = TemporaryFile(dir=folder("serving"))  # noqa: SIM115
        finalize(self, self._file.close)
        self._starts = []
        for part in view.by_release():
            for table in engine.sql_in_order(part.query(warehouse), view.order, rows):
                self.rows += len(table)
                self._starts.append(self._file.tell())
                with pa.ipc.new_stream(self._file, table.schema) as writer:
                    writer.write_table(table)

    def __iter__(self) -> Iterator[pa.Table]:
        for start in self._starts:
            self._file.seek(start)
            yield pa.ipc.open_stream(self._file).read_all()
