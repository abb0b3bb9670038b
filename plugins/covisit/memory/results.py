"""Lists as the frames that a model gives, and as tables for files and stores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from covisit.memory.threads import SLICE_PAIRS, each
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.ranking.fill import source_names
from covisit_spark.settings.method import Method

Columns = dict[str, Any]
_TEXT = pd.StringDtype("pyarrow", na_value=np.nan)  # what pandas 3 calls str


@dataclass(frozen=True)
class ListResult:
    """A whole list, by key and rank. It is kept as numbers, which take a tenth of the memory of ids."""

    #: The name of the first column, such as `user_id`, and the ids that it can hold.
    key: str
    owners: pa.Array
    #: Batches, each with some places in `owners` and their lists.
    parts: list[tuple[Array, Rows]]
    #: Turns some lists into the columns that follow the key.
    entries: Callable[[Rows], Columns]

    def __iter__(self) -> Iterator[pa.Table]:
        return (pa.table(self._columns(part)) for part in self.parts)

    def frame(self) -> pd.DataFrame:
        return frame(each(self._columns, self.parts))

    def _columns(self, part: tuple[Array, Rows]) -> Columns:
        places, lists = part
        return {self.key: self.owners.take(lists.spread(places))} | self.entries(lists)


def in_parts(places: Array, lists: Rows) -> list[tuple[Array, Rows]]:
    """Cut the lists, and their owners' places, into batches for `ListResult.parts`. There is at least one."""
    step = max(1, SLICE_PAIRS // max(1, lists.lengths.max(initial=0)))
    return [(places[at : at + step], lists.slice(at, at + step)) for at in range(0, max(len(places), 1), step)]


def ranked(lists: Rows, ids: pa.Array, listed: str = "item_id") -> Columns:
    """The columns that every list has: the rank, the listed item's id and the score."""
    return {"rank": lists.ranks, listed: ids.take(lists.items), "score": lists.columns["score"]}


def per_item(parts: list[tuple[Array, Rows]], ids: pa.Array, method: Method) -> ListResult:
    """The result for a list per item, which has the columns of `similar_items`."""

    def entries(lists: Rows) -> Columns:
        return ranked(lists, ids, "similar_id") | {"source": _sources(lists, method), "co_count": lists.columns["co"]}

    return ListResult("item_id", ids, parts, entries)


def explained(lists: Rows, ids: pa.Array, method: Method) -> Columns:
    """The columns of users' lists: those of `ranked`, with `source` and `because_id`."""
    because = lists.columns["because"]
    extras = {"source": _sources(lists, method), "because_id": ids.take(pa.array(because, mask=because < 0))}
    return ranked(lists, ids) | extras


def frame(parts: list[Columns]) -> pd.DataFrame:
    table = pa.Table.from_batches(map(pa.record_batch, parts))
    return table.to_pandas(types_mapper={pa.large_string(): _TEXT}.get)


def _sources(lists: Rows, method: Method) -> pa.Array:
    names = pa.array(source_names(method), pa.large_string())
    sources = lists.columns["source"]
    return names.take(sources) if sources.any() else repeated(method.measure, len(sources))


def repeated(text: str, count: int) -> pa.Array:
    """An array that holds `text`, `count` times. Short arrays of one text share their memory."""
    if count > 2 * SLICE_PAIRS:
        return pa.repeat(pa.scalar(text, pa.large_string()), count)
    return _run_of(text)[:count]


@cache
def _run_of(text: str) -> pa.Array:
    return pa.repeat(pa.scalar(text, pa.large_string()), 2 * SLICE_PAIRS)
