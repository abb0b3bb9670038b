"""The best items by the neighbours' votes plus the low-rank projection, over the whole of a basket's region.

A matrix product in 32 bits only rules items out. Whatever it leaves is scored again in 64 bits, so the lists do not
depend on which users share a block.
"""

import numpy as np

from covisit_spark.kernels.clusters import normalised, run_starts
from covisit_spark.kernels.items import NULL
from covisit_spark.kernels.jit import Array, jit
from covisit_spark.kernels.projection import LEAST, Lens, aim, clusters_of, dot, piece_of, rounding_error
from covisit_spark.kernels.rows import Rows
from covisit_spark.kernels.rules import Baskets, Rules, suits
from covisit_spark.kernels.sheet import Lists, finish, is_open, lists_of, new_sheet, propose, resume, rows_of
from covisit_spark.kernels.space import Space
from covisit_spark.kernels.top import lowest_score
from covisit_spark.kernels.votes import cast, new_votes

BLOCK_CELLS = 1 << 23  # of one matrix product
BLOCK_ROWS = 4096
SMALL_REGION = 256  # up to this many items are scored without a product first


def best_blended(
    baskets: Baskets, listed: Rows, neighbours: Rows, space: Space, lens: Lens, rules: Rules, length: int
) -> Rows:
    """Bring each list up to `length`, from the basket's neighbours and the items that project above noise."""
    spans = region_spans(baskets, space)
    spans[spans[:, 1] - spans[:, 0] <= SMALL_REGION] = 0
    order = np.lexsort(spans.T)
    stored, scores = lists_of(neighbours), neighbours.columns["score"]
    parts = [Rows.empty(0, "items", "score")]
    for rows in np.split(order, run_starts(*spans[order].T)[1:-1]) if len(order) else []:
        first, stop = map(int, spans[rows[0]])
        step = min(BLOCK_ROWS, max(16, BLOCK_CELLS // max(stop - first, 1)))
        product = np.empty((min(step, len(rows)), stop - first), np.float32)
        for block in np.split(rows, range(step, len(rows), step)):
            some, begun, cosines = baskets.take(block), lists_of(listed.take(block)), product[: len(block)]
            if cosines.size:
                queries = normalised(queries_of(some, space, lens)).astype(np.float32)
                np.matmul(queries, space.units[first:stop].T, out=cosines)
            parts.append(rows_of(_blend(some, begun, stored, scores, space, lens, cosines, first, rules, length)))
    return Rows.concat(parts).take(np.argsort(order))


@jit
def region_spans(baskets: Baskets, space: Space) -> Array:
    """The members of the region of each basket's first item."""
    spans = np.zeros((len(baskets.group), 2), np.int64)
    for row, group in enumerate(baskets.group):
        if baskets.starts[row] < baskets.starts[row + 1]:
            piece = piece_of(space, baskets.items[baskets.starts[row]])
            if piece != NULL:
                first, stop = clusters_of(space, group, piece)
                spans[row, 0], spans[row, 1] = space.cluster_starts[first], space.cluster_starts[stop]
    return spans


@jit
def queries_of(baskets: Baskets, space: Space, lens: Lens) -> Array:
    """Each basket's vector in the piece of its first item."""
    queries = np.zeros((len(baskets.group), len(lens.gains)), np.float64)
    for row in range(len(baskets.group)):
        if baskets.starts[row] < baskets.starts[row + 1]:
            piece = piece_of(space, baskets.items[baskets.starts[row]])
            if piece != NULL:
                aim(space, lens, baskets, row, piece, queries[row])
    return queries


@jit
def _blend(
    baskets: Baskets,
    listed: Lists,
    neighbours: Lists,
    scores: Array,
    space: Space,
    lens: Lens,
    cosines: Array,
    screened: int,
    rules: Rules,
    length: int,
) -> tuple[Array, Array, Array]:
    """`cosines` holds each basket's cosines with the members of one region, which begins at `screened`."""
    sheet, votes = new_sheet(baskets, length, rules), new_votes(rules)
    query, error = np.empty(len(lens.gains), np.float64), rounding_error(len(lens.gains))
    visited = np.zeros(len(space.pieces), np.int64)
    for row, group in enumerate(baskets.group):
        resume(sheet, baskets, row, listed, rules)
        reached = votes.reached[: cast(votes, baskets, row, neighbours, scores, rules)]
        for a in baskets.items[baskets.starts[row] : baskets.starts[row + 1]]:
            piece = piece_of(space, a)
            if piece == NULL or visited[piece] == row + 1:
                continue
            visited[piece] = row + 1
            size = aim(space, lens, baskets, row, piece, query)
            first, stop = clusters_of(space, group, piece)
            first, stop = space.cluster_starts[first], space.cluster_starts[stop]
            members, reach, known = space.members[first:stop], lens.reach[first:stop], cosines[row]
            is_screened = first == screened and len(members) == len(known)
            floor = lowest_score(sheet.top)
            for i in range(len(members)):
                b = members[i]
                total = votes.totals[np.uint32(b)] if len(reached) else 0.0
                most = ((known[i] if is_screened else 1.0) + error) * size * reach[i]
                if total + most >= floor and (most > LEAST or votes.rows[b] == row + 1) and is_open(sheet, row, b):
                    projected = lens.target[b] * dot(space.vectors, b, query)
                    if votes.rows[b] == row + 1 or (projected > LEAST and suits(rules, baskets, row, b)):
                        propose(sheet, rules, b, total + projected, b)
                        floor = lowest_score(sheet.top)
            for b in reached:
                outside = rules.group[b] != group or space.lengths[b] == 0
                if outside and space.pieces[b] == piece and is_open(sheet, row, b):
                    propose(sheet, rules, b, votes.totals[b] + lens.target[b] * dot(space.vectors, b, query), b)
        for b in reached:
            votes.totals[b] = 0.0
        finish(sheet, row)
    return sheet.starts, sheet.items, sheet.scores
