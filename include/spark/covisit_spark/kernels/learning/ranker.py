"""Lists for event sequences: candidates in the order of the trees or the fixed mix, under the rules, with reasons."""

import numpy as np
import pyarrow as pa

from covisit_spark.kernels.core.items import NULL, Items
from covisit_spark.kernels.core.jit import Array, jit
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import Baskets, Rules, baskets_of, rules_of
from covisit_spark.kernels.learning.event_sequences import sort_sequences
from covisit_spark.kernels.learning.features import FIXED_MIX, Candidates, Features
from covisit_spark.kernels.learning.projection import PROJECTIONS
from covisit_spark.kernels.learning.trees import Trees
from covisit_spark.kernels.learning.variety import Variety
from covisit_spark.kernels.ranking.because import find_reasons
from covisit_spark.kernels.ranking.fill import MEASURED, SOURCES, fill
from covisit_spark.kernels.ranking.merchandise import merchandise
from covisit_spark.kernels.ranking.writer import Lists, begin_list, finish_list, lists_of, new_writer, propose, rows_of
from covisit_spark.kernels.vectors.projection import blend_scaling
from covisit_spark.settings.method import Method

CANDIDATES_PER_BATCH = 50_000  # candidates in one batch: few enough for their features to stay in the processor's cache


def ranked_lists(
    sequences: Rows,
    features: Features,
    trees: Trees | None,
    explain: bool = True,
    keys: pa.Array | None = None,
    barred: Rows | None = None,
) -> Rows:
    """Make a list for each event sequence. Without `trees`, the fixed mix orders it.

    Returns rows of `items`, `score` (32 bits) and, if `explain`, `source` and `because` (−1 for none).
    `keys` are the users' ids, for pins. `barred` has the items that each list may not hold.
    """
    items = features.items
    index = features.index
    method = features.method
    if method.variant_of:
        sequences = sort_sequences(sequences.with_columns(items=items.head[sequences.items]))
    may_repeat = features.prediction.predict != "new_items"
    words = features.catalogue.content.words if features.catalogue else None
    variety = Variety(words, features.prediction.variety) if words and features.prediction.variety else None
    mix = trees.mix if trees else None
    batch_size = max(1, CANDIDATES_PER_BATCH // features.count)
    batches = []
    for first in range(0, max(sequences.count, 1), batch_size):
        stop = first + batch_size
        selection = features.select(sequences.slice(first, stop), barred and barred.slice(first, stop), mix, explain)
        candidates = features.describe(selection)
        histories = candidates.histories
        lists = best_candidates(candidates, items, method, trees, variety)
        lists = _with_reasons(lists, candidates, features) if explain else lists.select("items", "score")
        lists = fill(lists, histories, items, index, method, for_users=True)
        user_ids = None if keys is None else keys[first:stop]
        lists = merchandise(lists, histories, items, index, method, for_users=True, keys=user_ids, repeats=may_repeat)
        batches.append(lists)
    return Rows.concat(batches)


def best_candidates(
    candidates: Candidates, items: Items, method: Method, trees: Trees | None, variety: Variety | None = None
) -> Rows:
    """Score the candidates, and keep each history's best `top_n` within the caps.

    Returns rows of `items`, `score` and each one's `cell` among the candidates. The trees' scores lie between 0 and 1.
    """
    rows = candidates.rows
    if trees:
        log_odds = trees.scores(candidates.signals)
        scores = 1 / (1 + np.exp(-log_odds))
    else:
        scores = candidates.signals[FIXED_MIX].astype(float)
    if method.boost:
        scores = scores * items.user_boost[rows.items]
    if variety:
        scores = variety.lower(rows, scores, method.top_n)
    empty_baskets = baskets_of(Rows.empty(rows.count, "items"), items, method)
    best = rows_of(_best_places(empty_baskets, lists_of(rows), scores, rules_of(items, method), method.top_n))
    cells = best.items + best.spread(rows.starts[:-1])
    return best.with_columns(items=rows.items[cells], score=best.columns["score"].astype(np.float32), cell=cells)


def _with_reasons(lists: Rows, candidates: Candidates, features: Features) -> Rows:
    """Add `source` and `because`, for the most direct way by which each item was reached."""
    items = features.items
    index = features.index
    method = features.method
    cells = lists.columns["cell"]
    because = candidates.rows.columns["because"][cells]
    link_share = _best_share(candidates, candidates.votes.linked, cells)
    is_linked = link_share > 0
    is_repeat = because == lists.items
    is_alike = (_best_share(candidates, candidates.votes.alike, cells) > link_share) & ~is_repeat
    source = np.select(
        [is_repeat, is_alike, is_linked, because != NULL],
        [SOURCES["history"], SOURCES["text"], MEASURED, SOURCES["indirect"]],
        default=SOURCES["popular"],
    ).astype(np.int8)
    because[is_alike] = candidates.rows.columns["like"][cells[is_alike]]

    # An item that a whole list found, and no link did, gets that list's reason.
    baskets = baskets_of(candidates.histories, items, method)
    is_open = ~is_linked & ~is_alike
    is_plain = (candidates.signals["neighbours"][cells] != 0) & is_open
    scaling = blend_scaling(index, items, method.blend) if method.blend.weight and len(index.values) else None
    reasons = find_reasons(baskets, lists.where(is_plain), features.neighbours, index, scaling, items)
    because[is_plain] = reasons.because
    source[is_plain] = np.where(reasons.shared, MEASURED, SOURCES["svd"])
    if features.projection:
        is_projected = np.any([candidates.signals[name][cells] for name in PROJECTIONS], axis=0) & is_open & ~is_plain
        index = features.projection.index
        scaling = features.projection.scaling
        because[is_projected] = find_reasons(baskets, lists.where(is_projected), None, index, scaling, items).because
        source[is_projected] = SOURCES["svd"]
    return lists.select("items", "score").with_columns(source=source, because=because)


def _best_share(candidates: Candidates, names: list[str], cells: Array) -> Array:
    """For these candidates, the highest of the named votes, each as a share of the best in the same history."""
    if not names:
        return np.zeros(len(cells))
    votes = np.array([candidates.signals[name] for name in names])
    return np.asarray((votes / candidates.rows.row_maximum(votes, at_least=1e-38))[:, cells].max(axis=0))


@jit
def _best_places(
    empty_baskets: Baskets, candidates: Lists, scores: Array, rules: Rules, length: int
) -> tuple[Array, Array, Array]:
    """The best of each row, as places among its candidates, so that ties go by the fixed mix."""
    writer = new_writer(empty_baskets, length, rules)
    for row in range(len(empty_baskets.group)):
        begin_list(writer, empty_baskets, row)
        for place, cell in enumerate(range(candidates.starts[row], candidates.starts[row + 1])):
            propose(writer, rules, candidates.items[cell], scores[cell], place)
        finish_list(writer, row)
    return writer.starts, writer.items, writer.scores
