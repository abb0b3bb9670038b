"""The items worth ranking for each history: those that the fixed mix puts first, with the votes that each got.

An item gets votes through the links of the history's items, for being like them, through further hops along either,
from whole lists such as the plain recommender's, for being in the history, and for being popular. Each kind of vote
has a column of its own.
"""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.bits import prefetch_run
from covisit_spark.kernels.core.items import NULL
from covisit_spark.kernels.core.jit import Array, allocator, helper, jit
from covisit_spark.kernels.core.rules import Baskets, Rules, is_barred, suits_basket
from covisit_spark.kernels.core.sort import LEAF, sort_best
from covisit_spark.kernels.core.top import key_of, tie_of
from covisit_spark.kernels.learning.counts import LINKS_PER_ITEM
from covisit_spark.kernels.ranking.writer import Lists

HOP_WIDTH = 40  # the next hop sets out from this many of the best items of the last
POPULAR_CANDIDATES = 50
SLOTS_PER_BLOCK = 256  # slots that are emptied together


class Layout(NamedTuple):
    """Which column holds each kind of vote. The links' come first, a column for each kind and weighting."""

    likeness: int  # the first, of a column for each weighting
    #: A row per hop: the column that it sets out from, the one that it fills, and 1 if it goes by likeness.
    hops: Array
    lists: int  # the first, of a column for each of the whole lists
    own: int
    popular: int


class Links(NamedTuple):
    """`Counts.links` as a kernel takes them. Item a's links of one kind are in row a × kinds + kind."""

    starts: Array
    items: Array
    strengths: Array
    kinds: int


class Sources(NamedTuple):
    """Where candidates come from, besides the history itself."""

    links: Links
    alike: Links  # of one kind: by what the catalogue says
    #: Whole lists, such as the plain recommender's. With n histories, the second list of the first is in row n.
    lists: Lists
    list_scores: Array
    popular: Lists  # per group: its most popular items
    popularity: Array  # per item
    trend: Array  # per item: what its score in the mix is multiplied by


class HistoryVotes(NamedTuple):
    """The weights that each item of each history votes with."""

    #: History items × weightings. Hops and reasons go by the first weighting.
    weights: Array
    own: Array  # its vote for itself, or 0 if it may not be recommended again
    #: Whether to find each candidate's strongest voter, which takes a third of the time and which no feature needs.
    explain: bool


class CandidateScores(NamedTuple):
    """The items that one history has reached so far, each in a slot of its own."""

    slots: Array  # per item: 1 + its slot, or 0 if it has none
    items: Array  # per slot
    votes: Array  # columns × slots, since a hop and the mix each read a column from end to end
    because: Array  # per slot: the history item that gave the strongest vote
    strongest: Array  # per slot: that vote
    like: Array  # per slot: the history item that it is most like
    likest: Array  # per slot: that item's vote
    mixed: Array  # per slot: its score in the fixed mix
    size: Array  # one cell: how many slots are in use
    ready: Array  # one cell: how many slots are in use, or empty and ready for use
    last_slots: Array  # the slots of the items that `_find_slots` was last given


class SortBuffers(NamedTuple):
    """The arrays that `sort_best` works in."""

    keys: Array
    best: Array
    stack: Array


def most_reached(history_length: int, kinds: int, hops: int, listed: int) -> int:
    """The most items that a history of this length can reach, when `listed` come from whole lists."""
    first_hop = history_length * (kinds + 1) * LINKS_PER_ITEM
    return history_length + first_hop + hops * HOP_WIDTH * LINKS_PER_ITEM + listed + POPULAR_CANDIDATES


@jit
def choose(
    baskets: Baskets,
    history: HistoryVotes,
    sources: Sources,
    rules: Rules,
    layout: Layout,
    mix: Array,
    count: int,
    capacity: int,
) -> tuple[Array, Array, Array, Array, Array]:
    """Choose up to `count` candidates for each basket, best first.

    `mix` has the weight of each column of votes, and `capacity` comes from `most_reached`. Returns the rows' starts,
    the items, their reasons, the history item that each is most like, and their votes (columns × candidates), with the
    fixed mix as one more column.
    """
    row_count = len(baskets.group)
    width = len(mix)
    scores = _new_scores(len(sources.popularity), capacity, width)
    buffers = SortBuffers(
        np.empty(capacity + LEAF, np.int64), np.empty(capacity, np.int64), np.empty(capacity + 1, np.int64)
    )

    starts = np.zeros(row_count + 1, np.int64)
    items = np.empty(row_count * count, np.int32)
    because = np.empty(row_count * count, np.int32)
    like = np.empty(row_count * count, np.int32)
    votes = np.empty((width + 1, row_count * count), np.float32)
    for row in range(row_count):
        history_length = baskets.starts[row + 1] - baskets.starts[row]
        _add_history(scores, baskets, row, history, sources, layout)
        for hop in layout.hops:
            _add_hop(scores, history_length, hop[0], hop[1], sources.alike if hop[2] else sources.links, buffers)
        _add_lists_and_popular(scores, sources, baskets, row, layout)

        allowed = _list_allowed_slots(scores, baskets, row, rules, sources.popularity, layout, buffers.keys)
        _mix_votes(scores, mix)
        _to_sort_keys(scores, buffers.keys, allowed, sources.trend)
        sort_best(buffers.keys, allowed, count, buffers.best, buffers.stack)

        starts[row + 1] = starts[row] + min(allowed, count)
        for cell in range(starts[row], starts[row + 1]):
            b = tie_of(buffers.best[cell - starts[row]])
            slot = scores.slots[b] - 1
            items[cell] = b
            because[cell] = b if slot < history_length else scores.because[slot]
            like[cell] = scores.like[slot]
            for column in range(width):
                votes[column, cell] = scores.votes[column, slot]
            votes[width, cell] = scores.mixed[slot]
        _clear(scores)
    return starts, items, because, like, votes


@allocator
def _new_scores(item_count: int, capacity: int, width: int) -> CandidateScores:
    slot_count = 2 * capacity + SLOTS_PER_BLOCK  # `_find_slots` makes room for all its items, though some have slots
    return CandidateScores(
        slots=np.zeros(item_count, np.int32),
        items=np.empty(slot_count, np.int32),
        votes=np.empty((width, slot_count), np.float32),
        because=np.empty(slot_count, np.int32),
        strongest=np.empty(slot_count, np.float32),
        like=np.empty(slot_count, np.int32),
        likest=np.empty(slot_count, np.float32),
        mixed=np.empty(capacity, np.float32),
        size=np.zeros(1, np.int64),
        ready=np.zeros(1, np.int64),
        last_slots=np.empty(capacity, np.uint32),
    )


@helper
def _clear(scores: CandidateScores) -> None:
    for b in scores.items[: scores.size[0]]:
        scores.slots[np.uint32(b)] = 0
    scores.size[0] = 0
    scores.ready[0] = 0


@helper
def _find_slots(scores: CandidateScores, items: Array) -> None:
    """Write the items' slots to `scores.last_slots`. An item that has none gets the next, with no votes."""
    size = scores.size[0]
    while scores.ready[0] < size + len(items):
        _empty_block(scores)
    for place in range(len(items)):
        b = np.uint32(items[place])
        is_new = scores.slots[b] == 0
        # Written so that a known item changes nothing, since a branch here would often be mispredicted.
        scores.items[np.uint64(size)] = b
        size += is_new
        scores.slots[b] += is_new * size
        scores.last_slots[place] = scores.slots[b] - 1
    scores.size[0] = size


@helper
def _empty_block(scores: CandidateScores) -> None:
    first = scores.ready[0]
    stop = first + SLOTS_PER_BLOCK
    _clear_votes(scores.votes, first, stop)
    for slot in range(np.uint64(first), np.uint64(stop)):
        scores.because[slot] = NULL
        scores.strongest[slot] = -np.inf
        scores.like[slot] = NULL
        scores.likest[slot] = -np.inf
    scores.ready[0] = stop


@helper
def _clear_votes(votes: Array, first_slot: int, stop_slot: int) -> None:
    for column in range(len(votes)):
        for slot in range(np.uint64(first_slot), np.uint64(stop_slot)):
            votes[column, slot] = 0


@helper
def _add_history(
    scores: CandidateScores, baskets: Baskets, row: int, history: HistoryVotes, sources: Sources, layout: Layout
) -> None:
    """Give the history's own items the first slots, and then let each vote for the items that it leads to."""
    first = baskets.starts[row]
    stop = baskets.starts[row + 1]
    _set_votes(scores, layout.own, baskets.items[first:stop], history.own[first:stop])
    cells = range(first, stop)
    for cell in cells:
        if _has_links(sources.links, baskets.items[cell]):
            _add_links(scores, baskets.items[cell], history.weights[cell], sources.links, history.explain)
    for cell in cells:
        if _has_links(sources.alike, baskets.items[cell]):
            _add_likeness(scores, baskets.items[cell], history.weights[cell], sources.alike, layout.likeness)


@helper
def _has_links(links: Links, a: int) -> bool:
    return a * links.kinds < len(links.starts) - 1


@helper
def _span_of(links: Links, a: int, kind: int) -> slice:
    """Where item a's links of one kind are."""
    link_row = a * links.kinds + kind
    return slice(links.starts[link_row], links.starts[link_row + 1])


@helper
def _follow_links(scores: CandidateScores, links: Links, a: int, kind: int) -> slice:
    """Find the slots of the items that a's links of one kind lead to. Returns where those links are."""
    span = _span_of(links, a, kind)
    _find_slots(scores, links.items[span])
    return span


@helper
def _add_links(scores: CandidateScores, a: int, weights: Array, links: Links, explain: bool) -> None:
    """Add history item a's votes, in a column for each kind of link and each of its `weights`."""
    for kind in range(links.kinds):
        strengths = links.strengths[_follow_links(scores, links, a, kind)]
        slots = scores.last_slots[: len(strengths)]
        for weighting, weight in enumerate(weights):
            _add_votes(scores, kind * len(weights) + weighting, slots, weight, strengths)
        if explain:
            _note_strongest(scores.because, scores.strongest, a, slots, weights[0], strengths)


@helper
def _add_likeness(scores: CandidateScores, a: int, weights: Array, alike: Links, first_column: int) -> None:
    """Add history item a's votes for the items that are like it."""
    strengths = alike.strengths[_follow_links(scores, alike, a, 0)]
    slots = scores.last_slots[: len(strengths)]
    for weighting, weight in enumerate(weights):
        _add_votes(scores, first_column + weighting, slots, weight, strengths)
    _note_strongest(scores.like, scores.likest, a, slots, weights[0], strengths)
    _give_first_reason(scores, slots, a)


@helper
def _add_votes(scores: CandidateScores, column: int, slots: Array, weight: float, strengths: Array) -> None:
    if weight:
        votes = scores.votes[column]
        for place in range(len(slots)):
            votes[slots[place]] += weight * strengths[place]


@helper
def _set_votes(scores: CandidateScores, column: int, items: Array, votes: Array) -> None:
    _find_slots(scores, items)
    for place in range(len(items)):
        scores.votes[column, scores.last_slots[place]] = votes[place]


@helper
def _note_strongest(voters: Array, strongest: Array, a: int, slots: Array, weight: float, strengths: Array) -> None:
    """Make a the voter of those slots for which its vote is the strongest so far."""
    for place in range(len(slots)):
        slot = slots[place]
        vote = weight * strengths[place]
        if vote > strongest[slot]:
            voters[slot] = a
            strongest[slot] = vote


@helper
def _give_first_reason(scores: CandidateScores, slots: Array, reason: int) -> None:
    """Only a slot that has no reason yet takes this one."""
    for slot in slots:
        known = scores.because[slot]
        scores.because[slot] = reason if known == NULL else known


@helper
def _add_hop(
    scores: CandidateScores, history_length: int, from_column: int, to_column: int, links: Links, buffers: SortBuffers
) -> None:
    """Let the best items of one column, other than the history's own, pass their votes on."""
    voted = 0
    for slot in range(np.uint64(history_length), np.uint64(scores.size[0])):
        vote = scores.votes[np.uint64(from_column), slot]
        buffers.keys[np.uint64(voted)] = key_of(vote, scores.items[slot])
        voted += vote > 0  # otherwise the next key overwrites this one
    sort_best(buffers.keys, voted, HOP_WIDTH, buffers.best, buffers.stack)
    best = buffers.best[: min(voted, HOP_WIDTH)]
    for key in best:
        prefetch_links(links, tie_of(key))
    for key in best:
        if _has_links(links, tie_of(key)):
            _pass_vote_on(scores, tie_of(key), from_column, to_column, links)


@helper
def prefetch_links(links: Links, a: int) -> None:
    """Start to load item a's first kind of link, if it has any."""
    if _has_links(links, a):
        span = _span_of(links, a, 0)
        prefetch_run(links.items, span.start, span.stop)
        prefetch_run(links.strengths, span.start, span.stop)


@helper
def _pass_vote_on(scores: CandidateScores, a: int, from_column: int, to_column: int, links: Links) -> None:
    """Follow a's first kind of link. The items that it leads to share a's reason."""
    origin = scores.slots[a] - 1
    strengths = links.strengths[_follow_links(scores, links, a, 0)]
    slots = scores.last_slots[: len(strengths)]
    _add_votes(scores, to_column, slots, scores.votes[from_column, origin], strengths)
    _give_first_reason(scores, slots, scores.because[origin])


@helper
def _add_lists_and_popular(
    scores: CandidateScores, sources: Sources, baskets: Baskets, row: int, layout: Layout
) -> None:
    lists = sources.lists
    for number, list_row in enumerate(range(row, len(lists.starts) - 1, len(baskets.group))):
        first = lists.starts[list_row]
        stop = lists.starts[list_row + 1]
        _set_votes(scores, layout.lists + number, lists.items[first:stop], sources.list_scores[first:stop])
    group = baskets.group[row]
    if group != NULL:
        popular = sources.popular
        _find_slots(scores, popular.items[popular.starts[group] : popular.starts[group + 1]])


@helper
def _list_allowed_slots(
    scores: CandidateScores, baskets: Baskets, row: int, rules: Rules, popularity: Array, layout: Layout, out: Array
) -> int:
    """Write the slots that the rules allow to `out`, and give each its vote for popularity. Returns how many."""
    history_length = baskets.starts[row + 1] - baskets.starts[row]
    allowed = 0
    for slot in range(scores.size[0]):
        b = scores.items[slot]
        is_repeat = slot < history_length
        is_wanted = scores.votes[layout.own, slot] > 0 if is_repeat else suits_basket(rules, baskets, row, b)
        if is_wanted and rules.eligible[b] and rules.group[b] != NULL and not is_barred(baskets, row, b):
            scores.votes[layout.popular, slot] = popularity[b]
            out[allowed] = slot
            allowed += 1
        else:
            _clear_votes(scores.votes, slot, slot + 1)  # or it might have a column's highest vote
    return allowed


@helper
def _mix_votes(scores: CandidateScores, mix: Array) -> None:
    """Give each slot the weighted sum of its votes, each vote as a share of its column's highest."""
    size = np.uint64(scores.size[0])
    for slot in range(size):
        scores.mixed[slot] = 0
    for column in range(len(mix)):
        highest = _highest_vote(scores.votes, column, scores.size[0])
        scale = np.float32(mix[column] / highest if highest > 1e-30 else 0)
        for slot in range(size):
            scores.mixed[slot] += scale * scores.votes[column, slot]


@helper
def _to_sort_keys(scores: CandidateScores, slots: Array, count: int, trend: Array) -> None:
    """Multiply the scores of slots[:count] by their items' trends, and overwrite each slot with its sort key."""
    for place in range(count):
        slot = np.uint64(slots[place])
        b = scores.items[slot]
        scores.mixed[slot] *= trend[b]
        slots[place] = key_of(np.float64(scores.mixed[slot]), b)


@helper
def _highest_vote(votes: Array, column: int, size: int) -> float:
    """A column's highest vote, or 0 if none is positive."""
    # Positive floats have the same order as their bits, and comparing integers lets the compiler vectorise the loop.
    highest = np.int32(0)
    for slot in range(np.uint64(size)):
        highest = max(highest, np.float32(votes[column, slot]).view(np.int32))
    return np.int32(highest).view(np.float32)  # type: ignore[return-value]
