"""The cases of a next item or basket: each held-out step of a customer, with all that came before it."""

import numpy as np
import pyarrow as pa

from covisit.accuracy.cases import Cases
from covisit.memory.events import Events, places
from covisit.memory.further_lists import pack_events
from covisit.memory.model import Model
from covisit_spark.errors import CovisitError
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.counting.log import Log, of_types
from covisit_spark.kernels.learning.event_sequences import event_sequences_of, last_steps
from covisit_spark.kernels.learning.held_out import Fold, cases_of

MOST_CASES = 100_000
MOST_EVENTS = 10_000_000  # in all their histories


def sequence_cases(model: Model, test: Events, seed: int, stored: bool = False) -> Cases:
    """Give the cases in random order.

    A `stored` list cannot follow a visit, so it is asked only for a known user's first held-out step.
    """
    log = model.log
    item_ids = pa.concat_arrays([log.item_ids, test.item_ids])
    test_log = pack_events(test, item_ids, log.settings, log.types)
    test_log = test_log.take(np.argsort(test_log.keys, kind="stable"))
    sequences, first_held_step = _whole_sequences(model, test_log, len(item_ids))

    steps = sequences.columns["moment"]
    is_held = steps >= sequences.spread(first_held_step)
    is_asked = of_types(sequences, log.settings.prediction.target, log.types) & is_held & (steps > 0)
    if stored:
        is_asked &= sequences.spread(test_log.is_user & (first_held_step > 0))
    customers, cuts, answers = cases_of(sequences, is_asked, steps)
    chosen = np.unique(customers, return_index=True)[1] if stored else np.arange(len(customers))
    if not len(chosen):
        raise CovisitError(
            "Nothing can be measured: no held-out event follows another of its customer. Name the events' time or "
            "position, hold out more with --share, or check that a test file has the same ids."
        )
    chosen = np.random.default_rng([seed, 4]).permutation(chosen)[:MOST_CASES]
    events_so_far = np.cumsum(sequences.lengths[customers[chosen]])
    chosen = chosen[: max(1, int(np.searchsorted(events_so_far, MOST_EVENTS)))]

    is_known_item = sequences.items < len(log.item_ids)
    fold = Fold(~is_held, customers, cuts, answers, is_known_item)
    keys = np.arange(len(chosen))
    return Cases(
        keys=keys,
        key_ids=test_log.user_ids.take(customers[chosen]),
        excluded=Rows.empty(len(keys), "items"),
        rows=keys,
        answers=answers.take(chosen),
        customers=customers[chosen],
        skipped=test_log.events.count - len(np.unique(customers)),
        item_ids=item_ids,
        popularity=log.popularity,
        histories=fold.histories(sequences, chosen),
    )


def _whole_sequences(model: Model, test_log: Log, item_count: int) -> tuple[Rows, Array]:
    """Per customer of `test_log`, give their earlier and then their held-out events, and the first held-out step."""
    rows = places(pa.array(test_log.keys), pa.array(model.further.packed.keys))
    empty_row = Rows.empty(1, *model.sequences.columns)  # for new customers, whose row is −1
    before = Rows.concat([model.sequences, empty_row]).take(rows)
    first_held_step = last_steps(before) + 1
    after = event_sequences_of(test_log.events, model.log.settings.prediction, item_count)
    after = after.with_columns(moment=after.columns["moment"] + after.spread(first_held_step))
    return before.extend(after), first_held_step
