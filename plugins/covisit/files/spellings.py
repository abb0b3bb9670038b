"""Ids that are probably one id, spelled in two ways."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from covisit_spark.errors import CovisitError
from covisit_spark.settings.reading import shown

_BATCHES_AT_ONCE = 16  # whose counts are kept apart before they are added up
_SPACES = " \t\xa0\u3000"  # not line breaks, which come only within quotes


class IdCounts:
    """How many rows each id of a column has."""

    def __init__(self) -> None:
        self._batch_counts: list[pa.Table] = []

    def add(self, ids: pa.ChunkedArray) -> None:
        values, rows = ids.value_counts().flatten()
        self._batch_counts.append(pa.table({"id": values.cast(pa.string()), "rows": rows}).drop_null())
        if len(self._batch_counts) > _BATCHES_AT_ONCE:
            self._batch_counts = [self._total()]

    def lookalikes(self, role: str) -> Iterator[str]:
        """The words of a warning, if an id differs from a commoner one only by case, accent form or width."""
        if not self._batch_counts:
            return
        counts = self._total()
        ids = counts["id"]
        is_ascii = pc.all(pc.string_is_ascii(ids)).as_py()
        folded = pc.ascii_lower(ids) if is_ascii else pc.utf8_lower(pc.utf8_normalize(ids, "NFKD"))
        if folded.equals(ids):
            return
        counts = counts.append_column("folded", folded)
        alike = counts.filter(pc.is_in(folded, _repeated(folded)))
        if not len(alike):
            return
        alike = alike.sort_by([("rows", "descending"), ("id", "ascending")])
        common = alike[:1].to_pylist()[0]
        if common["rows"] > 1:
            rare = alike.filter(pc.equal(alike["folded"], common["folded"])).to_pylist()[-1]
            yield (
                f"the {role} {shown(rare['id'])} differs from {shown(common['id'])} only by letter case, accent form "
                f"or width, and they count as two (rows: {rare['rows']:,} and {common['rows']:,}). "
                f"In all, {len(alike):,} ids have such a twin. Spell alike those that are one {role}."
            )

    def _total(self) -> pa.Table:
        if len(self._batch_counts) == 1:
            return self._batch_counts[0]
        summed = pa.concat_tables(self._batch_counts).group_by("id").aggregate([("rows", "sum")])
        return pa.table({"id": summed["id"], "rows": summed["rows_sum"]})


def refuse_stray_spaces(where: str, spaced: pa.Array, batches: Iterable[pa.ChunkedArray]) -> None:
    """Stop if one of the `spaced` ids, which are given trimmed, is written in more than one way in the column."""
    found = [ids.filter(pc.is_in(pc.utf8_trim_whitespace(ids), spaced)).unique() for ids in batches]
    spellings = pa.chunked_array(found, pa.string()).unique()
    trimmed = pc.utf8_trim(spellings, _SPACES)
    if len(split := _repeated(trimmed)):
        one, other, *_ = sorted(spellings.filter(pc.equal(trimmed, split[0])).to_pylist(), key=len)
        raise CovisitError(
            f"{where} has both {shown(one)} and {shown(other)}, which would count as two ids. "
            "Remove the spaces around ids with --trim (the setting `trim`)."
        )


def _repeated(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    distinct, counts = values.value_counts().flatten()
    return distinct.filter(pc.greater(counts, 1))
