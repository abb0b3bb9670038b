"""The items whose vectors score best for a basket, without scoring them all."""

import numpy as np

from covisit_spark.kernels.core.items import NULL
from covisit_spark.kernels.core.jit import Array, helper, jit
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import Baskets, Rules, suits
from covisit_spark.kernels.core.top import drop_least, heapify, key_of, lowest_score, tie_of
from covisit_spark.kernels.ranking.blend import best_blended, by_region, queries_of, region_spans
from covisit_spark.kernels.ranking.writer import (
    Lists,
    finish,
    is_cut_off,
    is_open,
    lists_of,
    new_writer,
    propose,
    resume,
    rows_of,
)
from covisit_spark.kernels.vectors.clusters import normalised
from covisit_spark.kernels.vectors.fill_index import FillIndex
from covisit_spark.kernels.vectors.projection import LEAST, Scaling, aim, clusters_of, dot, piece_of, rounding_error

BLOCK_ROWS = 2048
#: Fewer baskets than this share too few clusters for a matrix product to pay.
FEW_ROWS = 16


def search(
    baskets: Baskets, listed: Rows, index: FillIndex, scaling: Scaling, rules: Rules, length: int, limit: int
) -> Rows:
    """`items` and `score` that bring each list up to `length`. Exact unless it takes scoring more than `limit`."""
    found = Rows.empty(listed.count, "items", "score")
    if not len(index.members):
        return found
    listed, spans = listed.select("items"), region_spans(baskets, index)
    sizes = np.diff(spans).ravel()
    if len(rows := np.flatnonzero(sizes <= limit)):
        no_votes = Rows.empty(0, "items", "score")
        more = best_blended(baskets.take(rows), listed.take(rows), no_votes, index, scaling, rules, length)
        found = found.extend(more, rows)
    if len(rows := np.flatnonzero(sizes > limit)):
        reaches = np.maximum.reduceat(scaling.reach, index.cluster_starts[:-1])
        for region in (rows[some] for some in by_region(spans[rows])):
            first, stop = map(int, np.searchsorted(index.cluster_starts, spans[region[0]]))
            parts = []
            for block in np.split(region, range(BLOCK_ROWS, len(region), BLOCK_ROWS)):
                some, begun = baskets.take(block), lists_of(listed.take(block))
                peaks = _peaks(some, index, scaling, reaches, slice(first, stop), limit)
                parts.append(rows_of(_search(some, begun, index, scaling, reaches, peaks, first, rules, length, limit)))
            found = found.extend(Rows.concat(parts), region)
    return found


def _peaks(baskets: Baskets, index: FillIndex, scaling: Scaling, reaches: Array, clusters: slice, limit: int) -> Array:
    """Baskets × a region's clusters: a member's best score for a unit query, in 32 bits, or infinity if unknown.

    It only spares `_search` from reading the members, which is quicker for many baskets at once.
    """
    starts = index.cluster_starts[clusters.start : clusters.stop + 1]
    peaks = np.full((len(baskets.group), len(starts) - 1), np.inf, np.float32)
    if len(peaks) < FEW_ROWS:
        return peaks
    queries = normalised(queries_of(baskets, index, scaling)).astype(np.float32)
    nearness, reaches = queries @ index.centres[clusters].T * reaches[clusters].astype(np.float32), reaches[clusters]
    # About those that the search will visit.
    passed = int(len(reaches) * max(0, 1 - 1.2 * limit / (starts[-1] - starts[0])))
    is_near = (nearness >= np.partition(nearness, passed)[:, passed, None]).T.copy()
    for cluster, rows in enumerate(map(np.flatnonzero, is_near)):
        if len(rows) > 1:
            members = slice(starts[cluster], starts[cluster + 1])
            shares = (scaling.reach[members, None] / max(reaches[cluster], 1e-300)).astype(np.float32)
            best = (index.units[members] * shares @ queries[rows].T).max(axis=0)
            peaks[rows, cluster] = best * reaches[cluster]
    return peaks


@helper
def _best_cosine(to_centre: float, spread: float, error: float) -> float:
    """The most that a cluster's member can have with the query, by the triangle inequality for angles."""
    near, wide = min(to_centre + error, 1.0), max(spread - error, -1.0)
    if near >= wide:
        return 1.0 + error
    return float(near * wide + np.sqrt(max((1 - near * near) * (1 - wide * wide), 0.0)) + error)


@jit
def _search(
    baskets: Baskets,
    listed: Lists,
    index: FillIndex,
    scaling: Scaling,
    reaches: Array,
    peaks: Array,
    screened: int,
    rules: Rules,
    length: int,
    limit: int,
) -> tuple[Array, Array, Array]:
    """Visit the clusters from the nearest on, passing over those that cannot hold a better item.

    `peaks` are for the clusters from `screened` on.
    """
    writer, rank = new_writer(baskets, length, rules), len(scaling.gains)
    query, direction, error = np.empty(rank, np.float64), np.empty(rank, np.float32), rounding_error(rank)
    visited = np.zeros(len(index.pieces), np.int64)
    # A heap of the clusters' keys, negated. Of a large region's, only the first few are ever taken out.
    queue, unused = np.empty(len(reaches) + 2, np.int64), np.empty(len(reaches) + 2, np.int32)
    cosines = np.empty(len(reaches), np.float64)
    for row in range(len(baskets.group)):
        resume(writer, baskets, row, listed, rules)
        # A user's history lies in one piece. Only a basket made by hand has more.
        for a in baskets.items[baskets.starts[row] : baskets.starts[row + 1]]:
            piece = piece_of(index, a)
            if piece == NULL or visited[piece] == row + 1:
                continue
            visited[piece] = row + 1
            size = aim(index, scaling, baskets, row, piece, query)
            if size == 0:
                continue
            for k in range(rank):
                direction[k] = query[k] / size
            first, stop = clusters_of(index, baskets.group[row], piece)
            for cluster in range(first, stop):
                cosines[cluster] = dot(index.centres, cluster, direction)
                queue[cluster - first + 1] = -key_of(cosines[cluster] * reaches[cluster], cluster)
            waiting, scored = stop - first, 0
            heapify(queue, unused, waiting)
            while waiting and scored < limit:
                cluster = tie_of(-queue[1])
                waiting = drop_least(queue, unused, waiting)
                promise = size * reaches[cluster] * _best_cosine(cosines[cluster], index.spreads[cluster], error)
                if promise <= LEAST or promise < lowest_score(writer.top):
                    continue
                scored += index.cluster_starts[cluster + 1] - index.cluster_starts[cluster]
                peak = peaks[row, cluster - first] if first == screened else np.inf
                if size * (peak + 2 * error * reaches[cluster]) < lowest_score(writer.top):
                    continue
                for member in range(index.cluster_starts[cluster], index.cluster_starts[cluster + 1]):
                    most = (dot(index.units, member, direction) + error) * size * scaling.reach[member]
                    if most > LEAST and most >= lowest_score(writer.top):
                        b = index.members[member]
                        if is_cut_off(writer, b, most):
                            continue
                        score = scaling.target[b] * dot(index.vectors, b, query)
                        if score > LEAST and is_open(writer, row, b) and suits(rules, baskets, row, b):
                            propose(writer, rules, b, score, b)
        finish(writer, row)
    return writer.starts, writer.items, writer.scores
