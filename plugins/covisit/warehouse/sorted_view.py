"""Reading a view in a fixed order, for files."""

from collections.abc import Iterator
from tempfile import TemporaryFile
from weakref import finalize

import pyarrow as pa
import pyarrow.compute as pc

from covisit.settings.home import folder
from covisit.warehouse.base import Warehouse
from covisit.warehouse.views import View
from covisit_spark.runtime.engine import Engine

_LISTS_AT_ONCE = 10_000


class SortedView:
    """A view's rows in order, which can be read many times. They wait on disk, in a file without a name."""

    def __init__(self, warehouse: Warehouse, engine: Engine, view: View, rows: int | None = None) -> None:
        """`rows` spares counting them."""
        self.rows = 0
        self._file = TemporaryFile(dir=folder("serving"))  # noqa: SIM115
        finalize(self, self._file.close)
        self._starts = []
        for part in view.by_release():
            for table in _read(warehouse, engine, part, rows):
                self.rows += len(table)
                self._starts.append(self._file.tell())
                with pa.ipc.new_stream(self._file, table.schema) as writer:
                    writer.write_table(table)

    def __iter__(self) -> Iterator[pa.Table]:
        for start in self._starts:
            self._file.seek(start)
            yield pa.ipc.open_stream(self._file).read_all()


def _read(warehouse: Warehouse, engine: Engine, view: View, rows: int | None) -> Iterator[pa.Table]:
    """A view of one release, in parts."""
    if view.list_name is None:
        yield from engine.sql_in_order(view.query(warehouse), view.order, rows)
        return
    # Whole lists are far fewer to sort than their rows, and each is in order of rank already.
    (release,) = view.releases
    key = view.order[0]
    query = f"SELECT {key}, entries FROM {warehouse.db}.{view.list_name}_by_release"
    size = release.figures.rows.get(view.list_name)
    for lists in engine.sql_in_order(f"{query} WHERE release_id = '{release.release_id}'", [key], size):
        for first in range(0, max(len(lists), 1), _LISTS_AT_ONCE):
            some = lists.slice(first, _LISTS_AT_ONCE)
            entries = some["entries"].combine_chunks()
            cells = entries.flatten()
            columns = {key: some[key].take(pc.list_parent_indices(entries))}
            columns |= dict(zip(cells.type.names, cells.flatten(), strict=True))
            columns |= {"ds": pa.repeat(release.ds, len(cells)), "build_id": pa.repeat(release.build_id, len(cells))}
            yield pa.table(columns)
