"""Whether a source spells its items as the catalogue does."""

import pyarrow as pa
import pyarrow.compute as pc

from covisit_spark.errors import CovisitError


def require_match(logged: pa.ChunkedArray, listed: pa.ChunkedArray, least: float) -> str:
    """`logged` holds a source's distinct items, and `listed` the catalogue's ids."""
    logged, listed = logged.cast(pa.string()), listed.cast(pa.string())
    missing = logged.filter(pc.invert(pc.is_in(logged, listed.combine_chunks())))
    found = len(logged) - len(missing)
    if found < least * len(logged):
        raise CovisitError(
            f"Only {found:,} of its {len(logged):,} items are in the catalogue, and min_catalogue_match is {least}. "
            f"The log has ids like {_sample(missing)}; the catalogue has {_sample(listed)}. "
            "Make the source's `item` spell them as the catalogue does."
        )
    return f"{found:,} of its {len(logged):,} items are in the catalogue"


def _sample(ids: pa.ChunkedArray) -> str:
    return ", ".join(map(repr, ids.drop_null().unique().sort()[:5].to_pylist())) or "none"
