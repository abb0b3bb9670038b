"""The best items by the neighbours' votes plus the low-rank projection, over the whole of a basket's region.

A matrix product in 32 bits only rules items out. Whatever it leaves is scored again in 64 bits, so the lists do not
depend on which users share a block.
"""

import numpy as np

from covisit_spark.kernels.core.items import NULL
from covisit_spark.kernels.core.jit import Array, jit
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import Baskets, Rules, suits_basket
from covisit_spark.kernels.core.top import lowest_score
from covisit_spark.kernels.ranking.votes import add_votes, new_votes
from covisit_spark.kernels.ranking.writer import (
    Lists,
    finish_list,
    is_cut_off,
    lists_of,
    may_list,
    new_writer,
    propose,
    resume_list,
    rows_of,
)
from covisit_spark.kernels.vectors.clusters import normalised, run_starts
from covisit_spark.kernels.vectors.fill_index import FillIndex
from covisit_spark.kernels.vectors.projection import (
    NOISE_FLOOR,
    Scaling,
    build_query,
    clusters_of,
    component_of,
    dot,
    rounding_error,
)

BLOCK_CELLS = 1 << 23  # of one matrix product
BLOCK_ROWS = 4096
SMALL_REGION = 256  # up to this many items are scored without a product first


def best_blended(
    baskets: Baskets, listed: Rows, neighbours: Rows, index: FillIndex, scaling: Scaling, rules: Rules, length: int
) -> Rows:
    """Find the `items` and `score` that bring each row of `listed` up to `length`.

    They come from the basket's neighbours, and from the items whose projection is more than noise.
    """
    spans = region_spans(baskets, index)
    is_small = spans[:, 1] - spans[:, 0] <= SMALL_REGION
    spans[is_small] = 0
    regions = by_region(spans)
    if not regions:
        return Rows.empty(0, "items", "score")

    stored = lists_of(neighbours)
    scores = neighbours.columns["score"]
    parts = []
    for rows in regions:
        first, stop = map(int, spans[rows[0]])
        block_size = min(BLOCK_ROWS, max(16, BLOCK_CELLS // max(stop - first, 1)))
        buffer = np.empty((min(block_size, len(rows)), stop - first), np.float32)
        for block in np.split(rows, range(block_size, len(rows), block_size)):
            block_baskets = baskets.take(block)
            block_listed = lists_of(listed.take(block))
            cosines = buffer[: len(block)]
            if cosines.size:
                queries = normalised(queries_of(block_baskets, index, scaling)).astype(np.float32)
                np.matmul(queries, index.units[first:stop].T, out=cosines)
            found = _blend(block_baskets, block_listed, stored, scores, index, scaling, cosines, first, rules, length)
            parts.append(rows_of(found))
    original_order = np.argsort(np.concatenate(regions))
    return Rows.concat(parts).take(original_order)


def by_region(spans: Array) -> list[Array]:
    """Group the row numbers by their span from `region_spans`."""
    order = np.lexsort(spans.T)
    return np.split(order, run_starts(*spans[order].T)[1:-1]) if len(order) else []


@jit
def region_spans(baskets: Baskets, index: FillIndex) -> Array:
    """Baskets × 2: where the region of each basket's first item starts and stops in `index.members`."""
    spans = np.zeros((len(baskets.group), 2), np.int64)
    for row, group in enumerate(baskets.group):
        if baskets.starts[row] < baskets.starts[row + 1]:
            component = component_of(index, baskets.items[baskets.starts[row]])
            if component != NULL:
                first, stop = clusters_of(index, group, component)
                spans[row, 0] = index.cluster_starts[first]
                spans[row, 1] = index.cluster_starts[stop]
    return spans


@jit
def queries_of(baskets: Baskets, index: FillIndex, scaling: Scaling) -> Array:
    """Each basket's query vector, in the component of its first item."""
    queries = np.zeros((len(baskets.group), len(scaling.gains)), np.float64)
    for row in range(len(baskets.group)):
        if baskets.starts[row] < baskets.starts[row + 1]:
            component = component_of(index, baskets.items[baskets.starts[row]])
            if component != NULL:
                build_query(index, scaling, baskets, row, component, queries[row])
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
    cosines_start: int,
    rules: Rules,
    length: int,
) -> tuple[Array, Array, Array]:
    """`cosines` holds each basket's cosines with the members of one region, which begins at `cosines_start`."""
    writer = new_writer(baskets, length, rules)
    votes = new_votes(rules)
    query = np.empty(len(scaling.gains), np.float64)
    error = rounding_error(len(scaling.gains))
    visited = np.zeros(len(index.pieces), np.int64)  # per component: 1 + the last row that searched it
    for row, group in enumerate(baskets.group):
        resume_list(writer, baskets, row, listed, rules)
        voted = add_votes(votes, baskets, row, neighbours, scores, rules)
        reached = votes.reached[:voted]
        for a in baskets.items[baskets.starts[row] : baskets.starts[row + 1]]:
            component = component_of(index, a)
            if component == NULL or visited[component] == row + 1:
                continue
            visited[component] = row + 1
            query_length = build_query(index, scaling, baskets, row, component, query)
            first_cluster, stop_cluster = clusters_of(index, group, component)
            first = index.cluster_starts[first_cluster]
            stop = index.cluster_starts[stop_cluster]
            members = index.members[first:stop]
            max_scores = scaling.max_scores[first:stop]
            row_cosines = cosines[row]
            has_cosines = first == cosines_start and len(members) == len(row_cosines)

            # Score a member exactly only if an upper bound of its score could enter the list.
            floor = lowest_score(writer.top)
            for i in range(len(members)):
                b = members[i]
                vote_total = votes.totals[np.uint32(b)] if len(reached) else 0.0
                cosine = row_cosines[i] if has_cosines else 1.0
                bound = (cosine + error) * query_length * max_scores[i]
                if vote_total + bound >= floor:
                    has_votes = votes.last_row[b] == row + 1
                    if not (bound > NOISE_FLOOR or has_votes) or not may_list(writer, row, b):
                        continue
                    if is_cut_off(writer, b, vote_total + bound):
                        continue
                    projected = scaling.target[b] * dot(index.vectors, b, query)
                    if has_votes or (projected > NOISE_FLOOR and suits_basket(rules, baskets, row, b)):
                        propose(writer, rules, b, vote_total + projected, b)
                        floor = lowest_score(writer.top)

            # A neighbour in another group, or without a vector, is not a member of the region.
            for b in reached:
                is_outside = rules.group[b] != group or index.lengths[b] == 0
                if is_outside and index.pieces[b] == component and may_list(writer, row, b):
                    propose(writer, rules, b, votes.totals[b] + scaling.target[b] * dot(index.vectors, b, query), b)
        for b in reached:
            votes.totals[b] = 0.0
        finish_list(writer, row)
    return writer.starts, writer.items, writer.scores
