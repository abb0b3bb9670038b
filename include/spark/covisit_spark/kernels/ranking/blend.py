"""The best items by the neighbours' votes plus the low-rank projection, over the whole of a basket's region.

A matrix product in 32 bits only rules items out. Whatever it leaves is scored again in 64 bits, so the lists do not
depend on which users share a block.
"""

import numpy as np

from covisit_spark.kernels.core.items import NULL
from covisit_spark.kernels.core.jit import Array, jit
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import Baskets, Rules, suits
from covisit_spark.kernels.core.top import lowest_score
from covisit_spark.kernels.ranking.votes import cast, new_votes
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
from covisit_spark.kernels.vectors.clusters import normalised, run_starts
from covisit_spark.kernels.vectors.fill_index import FillIndex
from covisit_spark.kernels.vectors.projection import LEAST, Scaling, aim, clusters_of, dot, piece_of, rounding_error

BLOCK_CELLS = 1 << 23  # of one matrix product
BLOCK_ROWS = 4096
SMALL_REGION = 256  # up to this many items are scored without a product first


def best_blended(
    baskets: Baskets, listed: Rows, neighbours: Rows, index: FillIndex, scaling: Scaling, rules: Rules, length: int
) -> Rows:
    """Bring each list up to `length`, from the basket's neighbours and the items that project above noise."""
    spans = region_spans(baskets, index)
    spans[spans[:, 1] - spans[:, 0] <= SMALL_REGION] = 0
    regions = by_region(spans)
    stored, scores = lists_of(neighbours), neighbours.columns["score"]
    parts = [Rows.empty(0, "items", "score")]
    for rows in regions:
        first, stop = map(int, spans[rows[0]])
        step = min(BLOCK_ROWS, max(16, BLOCK_CELLS // max(stop - first, 1)))
        product = np.empty((min(step, len(rows)), stop - first), np.float32)
        for block in np.split(rows, range(step, len(rows), step)):
            some, begun, cosines = baskets.take(block), lists_of(listed.take(block)), product[: len(block)]
            if cosines.size:
                queries = normalised(queries_of(some, index, scaling)).astype(np.float32)
                np.matmul(queries, index.units[first:stop].T, out=cosines)
            parts.append(rows_of(_blend(some, begun, stored, scores, index, scaling, cosines, first, rules, length)))
    return Rows.concat(parts).take(np.argsort(np.concatenate(regions))) if regions else parts[0]


def by_region(spans: Array) -> list[Array]:
    """The rows that share a span."""
    order = np.lexsort(spans.T)
    return np.split(order, run_starts(*spans[order].T)[1:-1]) if len(order) else []


@jit
def region_spans(baskets: Baskets, index: FillIndex) -> Array:
    """The members of the region of each basket's first item."""
    spans = np.zeros((len(baskets.group), 2), np.int64)
    for row, group in enumerate(baskets.group):
        if baskets.starts[row] < baskets.starts[row + 1]:
            piece = piece_of(index, baskets.items[baskets.starts[row]])
            if piece != NULL:
                first, stop = clusters_of(index, group, piece)
                spans[row, 0], spans[row, 1] = index.cluster_starts[first], index.cluster_starts[stop]
    return spans


@jit
def queries_of(baskets: Baskets, index: FillIndex, scaling: Scaling) -> Array:
    """Each basket's vector in the piece of its first item."""
    queries = np.zeros((len(baskets.group), len(scaling.gains)), np.float64)
    for row in range(len(baskets.group)):
        if baskets.starts[row] < baskets.starts[row + 1]:
            piece = piece_of(index, baskets.items[baskets.starts[row]])
            if piece != NULL:
                aim(index, scaling, baskets, row, piece, queries[row])
    return queries


@jit
def _blend(
    baskets: Baskets,
    listed: Lists,
    neighbours: Lists,
    scores: Array,
    index: FillIndex,
    scaling: Scaling,
    cosines: Array,
    screened: int,
    rules: Rules,
    length: int,
) -> tuple[Array, Array, Array]:
    """`cosines` holds each basket's cosines with the members of one region, which begins at `screened`."""
    writer, votes = new_writer(baskets, length, rules), new_votes(rules)
    query, error = np.empty(len(scaling.gains), np.float64), rounding_error(len(scaling.gains))
    visited = np.zeros(len(index.pieces), np.int64)
    for row, group in enumerate(baskets.group):
        resume(writer, baskets, row, listed, rules)
        reached = votes.reached[: cast(votes, baskets, row, neighbours, scores, rules)]
        for a in baskets.items[baskets.starts[row] : baskets.starts[row + 1]]:
            piece = piece_of(index, a)
            if piece == NULL or visited[piece] == row + 1:
                continue
            visited[piece] = row + 1
            size = aim(index, scaling, baskets, row, piece, query)
            first, stop = clusters_of(index, group, piece)
            first, stop = index.cluster_starts[first], index.cluster_starts[stop]
            members, reach, known = index.members[first:stop], scaling.reach[first:stop], cosines[row]
            is_screened = first == screened and len(members) == len(known)
            floor = lowest_score(writer.top)
            for i in range(len(members)):
                b = members[i]
                total = votes.totals[np.uint32(b)] if len(reached) else 0.0
                most = ((known[i] if is_screened else 1.0) + error) * size * reach[i]
                if total + most >= floor and (most > LEAST or votes.rows[b] == row + 1) and is_open(writer, row, b):
                    if is_cut_off(writer, b, total + most):
                        continue
                    projected = scaling.target[b] * dot(index.vectors, b, query)
                    if votes.rows[b] == row + 1 or (projected > LEAST and suits(rules, baskets, row, b)):
                        propose(writer, rules, b, total + projected, b)
                        floor = lowest_score(writer.top)
            for b in reached:
                outside = rules.group[b] != group or index.lengths[b] == 0
                if outside and index.pieces[b] == piece and is_open(writer, row, b):
                    propose(writer, rules, b, votes.totals[b] + scaling.target[b] * dot(index.vectors, b, query), b)
        for b in reached:
            votes.totals[b] = 0.0
        finish(writer, row)
    return writer.starts, writer.items, writer.scores
