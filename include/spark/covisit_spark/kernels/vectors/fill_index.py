"""Everything that fill and the blend look items up in. It is built once, and shared by all tasks."""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.items import NULL, Items
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows, starts_of
from covisit_spark.kernels.vectors.cap_index import CapIndex, build_cap_index
from covisit_spark.kernels.vectors.clusters import BLOCK, cluster, cones, run_starts
from covisit_spark.kernels.vectors.likeness import Likeness, build_likeness
from covisit_spark.settings.method import Method

SHORTEST = 1e-6  # a shorter vector counts as none
PER_VALUE = 1000  # candidates of the attributes fill per group, column and value


class FillIndex(NamedTuple):
    """A region is the recommendable items of one group and one piece: all that the SVD can offer a list."""

    values: Array  # the singular values
    vectors: Array  # A × r; zero where an item has none
    lengths: Array  # of the vectors
    pieces: Array
    regions: Array  # ascending: group × A + piece
    region_starts: Array  # each region's clusters
    cluster_starts: Array  # each cluster's members
    members: Array  # item numbers
    units: Array  # the members' directions, in 32 bits
    centres: Array  # of the clusters
    spreads: Array  # the least cosine between a cluster's centre and a member
    popular: Array  # recommendable items by group, then descending L, then id
    popular_starts: Array  # by group
    buckets: Array  # cold items × compared columns: the bucket of items that share the value, or NULL
    bucket_starts: Array
    bucket_places: Array  # places in `popular`
    boosted: Array  # those places by group and boosted L: a row for lists of items, and one for users'
    likeness: Likeness
    caps: CapIndex

    def lending(self, neighbours: Rows) -> "FillIndex":
        return self._replace(likeness=self.likeness.lending(neighbours))


def build_fill_index(
    values: Array | None,
    vectors: Array | None,
    pieces: Array | None,
    items: Items,
    method: Method,
    overwrite: bool = False,
) -> FillIndex:
    """The first three may be None when the settings need no SVD. `overwrite` spares a copy of the vectors."""
    active = items.active
    if values is None or vectors is None or pieces is None or not method.needs_svd:
        values, vectors, pieces = np.empty(0), np.empty((active, 0)), np.zeros(active, np.int32)
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    lengths[lengths < SHORTEST] = 0
    if vectors[lengths == 0].any():
        vectors = np.multiply(vectors, (lengths > 0)[:, None], out=vectors if overwrite else None)
    pieces = np.asarray(pieces[:active], np.int32)
    offered = np.flatnonzero(items.eligible & (items.group != NULL) & bool(method.fill or method.new_items.slots))
    popular = offered[np.lexsort((-items.users[offered], items.group[offered]))].astype(np.int32)
    popular_starts = starts_of(np.bincount(items.group[popular], minlength=items.group.max(initial=0) + 1))
    boosted = np.stack([_boosted(popular, items, boost) for boost in (items.boost, items.user_boost)])
    return FillIndex(
        values,
        vectors,
        lengths,
        pieces,
        *_regions(vectors, lengths, pieces, items, method.svd.search),
        popular,
        popular_starts,
        *_buckets(popular, items),
        boosted,
        build_likeness(items, popular),
        build_cap_index(items, popular, boosted, method),
    )


def _boosted(popular: Array, items: Items, boost: Array) -> Array:
    if (boost == 1).all():
        return np.arange(len(popular), dtype=np.int32)
    return np.lexsort((-(items.users * boost)[popular].astype(np.float32), items.group[popular])).astype(np.int32)


def _regions(
    vectors: Array, lengths: Array, pieces: Array, items: Items, limit: int
) -> tuple[Array, Array, Array, Array, Array, Array, Array]:
    """A region that is small enough to be scored whole is one cluster."""
    members = np.flatnonzero((items.eligible & (items.group != NULL))[: len(lengths)] & (lengths > 0))[::-1]
    keys = items.group[members].astype(np.int64) * len(lengths) + pieces[members]
    order = np.argsort(keys, kind="stable")
    members, keys = members[order], keys[order]
    units = np.empty((len(members), vectors.shape[1]), np.float32)

    def fill_units() -> None:
        for first in range(0, len(members), BLOCK):
            some = members[first : first + BLOCK]
            units[first : first + BLOCK] = vectors[some] / lengths[some, None]

    fill_units()
    bounds, labels = run_starts(keys), np.zeros(len(members), np.int64)
    for region in np.flatnonzero(np.diff(bounds) > limit):
        span = slice(bounds[region], bounds[region + 1])
        labels[span] = cluster(units[span])
    order = np.lexsort((labels, keys))
    members = members[order].astype(np.int32)
    if labels.any():
        fill_units()
    starts = run_starts(keys, labels[order])
    return keys[bounds[:-1]], np.searchsorted(starts, bounds), starts, members, units, *cones(units, starts)


def _buckets(popular: Array, items: Items) -> tuple[Array, Array, Array]:
    cold = slice(items.active, None)
    buckets = np.full(items.attributes[cold].shape, NULL, np.int64)
    parts = [Rows.empty(0, "items")]
    for column, codes in enumerate(items.attributes.T):
        keys = np.where((codes == NULL) | (items.group == NULL), NULL, items.group * np.int64(len(codes)) + codes)
        places = np.flatnonzero(np.isin(keys[popular], keys[cold]) & (keys[popular] != NULL))
        places = places[np.argsort(keys[popular[places]], kind="stable")]
        starts = run_starts(keys[popular[places]])
        known = keys[popular[places[starts[:-1]]]]
        numbers = np.searchsorted(known, keys[cold]) + sum(part.count for part in parts)
        buckets[:, column] = np.where(np.isin(keys[cold], known), numbers, NULL)
        parts.append(Rows(starts, {"items": places.astype(np.int32)}).head(PER_VALUE))
    candidates = Rows.concat(parts)
    return buckets, candidates.starts, candidates.items
