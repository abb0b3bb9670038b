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
    """The items, arranged for each kind of fill.

    A region is the recommendable items of one group and one connected component: all that the SVD can offer a list.
    A large region is split into clusters of similar vectors.
    """

    # The SVD.
    values: Array  # the singular values
    vectors: Array  # A × r; zero where an item has none
    lengths: Array  # of the vectors
    pieces: Array  # each item's connected component

    # The regions and their clusters.
    regions: Array  # ascending: group × A + component
    region_starts: Array  # each region's clusters
    cluster_starts: Array  # each cluster's members
    members: Array  # item numbers
    units: Array  # the members' directions, in 32 bits
    centres: Array  # of the clusters
    spreads: Array  # the least cosine between a cluster's centre and a member

    # Popular fill. Other kinds name an item by its place in `popular` too, so that ties go to the more popular.
    popular: Array  # recommendable items by group, then descending L, then id
    popular_starts: Array  # by group

    # Attributes fill. A bucket is the items of one group that share a value of one column.
    buckets: Array  # items without events × compared columns: the item's bucket, or NULL
    bucket_starts: Array
    bucket_places: Array  # places in `popular`

    boosted: Array  # places in `popular`, by group and boosted L: a row for items' lists, and one for users'
    likeness: Likeness
    caps: CapIndex

    def lending(self, neighbours: Rows) -> "FillIndex":
        """The same index, in which text fill can also draw on each item's stored neighbours."""
        return self._replace(likeness=self.likeness.lending(neighbours))


def build_fill_index(
    values: Array | None,
    vectors: Array | None,
    pieces: Array | None,
    items: Items,
    method: Method,
    overwrite: bool = False,
) -> FillIndex:
    """Build the index from the singular values, the item vectors and each item's connected component.

    Those three may be None when the settings need no SVD. `overwrite` spares a copy of the vectors.
    """
    active = items.active
    if values is None or vectors is None or pieces is None or not method.needs_svd:
        values = np.empty(0)
        vectors = np.empty((active, 0))
        pieces = np.zeros(active, np.int32)
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    lengths[lengths < SHORTEST] = 0
    if vectors[lengths == 0].any():
        vectors = np.multiply(vectors, (lengths > 0)[:, None], out=vectors if overwrite else None)
    pieces = np.asarray(pieces[:active], np.int32)
    is_needed = bool(method.fill or method.new_items.slots)
    offered = np.flatnonzero(items.eligible & (items.group != NULL) & is_needed)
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
    """The places in `popular`, by group and then by descending L times boost."""
    if (boost == 1).all():
        return np.arange(len(popular), dtype=np.int32)
    return np.lexsort((-(items.users * boost)[popular].astype(np.float32), items.group[popular])).astype(np.int32)


def _regions(
    vectors: Array, lengths: Array, components: Array, items: Items, limit: int
) -> tuple[Array, Array, Array, Array, Array, Array, Array]:
    """The fields of `FillIndex` from `regions` to `spreads`. A region of up to `limit` items is one cluster."""
    is_recommendable = items.eligible & (items.group != NULL)
    members = np.flatnonzero(is_recommendable[: len(lengths)] & (lengths > 0))[::-1]  # the most popular first
    keys = items.group[members].astype(np.int64) * len(lengths) + components[members]
    order = np.argsort(keys, kind="stable")
    members = members[order]
    keys = keys[order]
    units = np.empty((len(members), vectors.shape[1]), np.float32)

    def fill_units() -> None:
        for first in range(0, len(members), BLOCK):
            block = members[first : first + BLOCK]
            units[first : first + BLOCK] = vectors[block] / lengths[block, None]

    fill_units()
    region_bounds = run_starts(keys)
    clusters = np.zeros(len(members), np.int64)
    for region in np.flatnonzero(np.diff(region_bounds) > limit):
        span = slice(region_bounds[region], region_bounds[region + 1])
        clusters[span] = cluster(units[span])
    order = np.lexsort((clusters, keys))
    members = members[order].astype(np.int32)
    if clusters.any():
        fill_units()
    cluster_starts = run_starts(keys, clusters[order])
    regions = keys[region_bounds[:-1]]
    region_starts = np.searchsorted(cluster_starts, region_bounds)
    centres, spreads = cones(units, cluster_starts)
    return regions, region_starts, cluster_starts, members, units, centres, spreads


def _buckets(popular: Array, items: Items) -> tuple[Array, Array, Array]:
    """The `buckets`, `bucket_starts` and `bucket_places` of `FillIndex`."""
    without_events = slice(items.active, None)
    buckets = np.full(items.attributes[without_events].shape, NULL, np.int64)
    parts = [Rows.empty(0, "items")]
    bucket_count = 0
    for column, codes in enumerate(items.attributes.T):
        # One key for each group and value. Only the keys of items without events need a bucket.
        has_key = (codes != NULL) & (items.group != NULL)
        keys = np.where(has_key, items.group * np.int64(len(codes)) + codes, NULL)
        wanted_keys = keys[without_events]
        offered_keys = keys[popular]

        places = np.flatnonzero(np.isin(offered_keys, wanted_keys) & (offered_keys != NULL))
        places = places[np.argsort(offered_keys[places], kind="stable")]
        starts = run_starts(offered_keys[places])
        bucket_keys = offered_keys[places[starts[:-1]]]
        numbers = bucket_count + np.searchsorted(bucket_keys, wanted_keys)
        buckets[:, column] = np.where(np.isin(wanted_keys, bucket_keys), numbers, NULL)
        parts.append(Rows(starts, {"items": places.astype(np.int32)}).head(PER_VALUE))
        bucket_count += len(bucket_keys)
    candidates = Rows.concat(parts)
    return buckets, candidates.starts, candidates.items
