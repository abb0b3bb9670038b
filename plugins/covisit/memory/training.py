"""Trains the ranker, for `fit` and the DAG alike.

A case is a customer's history with the held-out items that followed it: its answers. Trees learn to tell the answers
from the other candidates. They are used only if they beat the fixed mix on customers whom they did not learn from.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from covisit.memory.boosting import TrainingSet, fit_trees
from covisit.memory.candidate_mix import learn_mix
from covisit.memory.folds import FoldFeatures, fold_features, usable_folds
from covisit.memory.metrics import Scores, item_keys, score_lists, standard_error
from covisit.memory.seen import one_of_each_family, pool_log_variants
from covisit.memory.threads import each
from covisit.settings import Settings
from covisit_spark.figures import Training
from covisit_spark.kernels.core.items import Items
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.counting.log import Log
from covisit_spark.kernels.learning.event_sequences import event_sequences_of
from covisit_spark.kernels.learning.features import Candidates
from covisit_spark.kernels.learning.ranker import CANDIDATES_PER_BATCH, best_candidates
from covisit_spark.kernels.learning.trees import Trees, with_mix
from covisit_spark.kernels.lists.item_table import under
from covisit_spark.kernels.ranking.recommend import recommend
from covisit_spark.settings.method import Method
from covisit_spark.settings.prediction import USUAL_CANDIDATES

MOST_CANDIDATES = 6_000_000  # over all training cases, where each counts for at least 100
ENOUGH_ANSWERS = 20_000  # for new items, where one case may have many
MOST_VALIDATION_CASES = 2000  # from one fold, likewise
CASES_PER_ROUND = 4000
LEAST_CASES = 300
VALIDATION_SHARE = 0.2  # of the customers
REQUIRED_LEAD = 1.645  # standard errors by which the trees must beat the fixed mix
NEGATIVES_PER_CASE = 30  # how many of a case's wrong candidates the trees learn from, on average

T = TypeVar("T")


class ValidationSet(NamedTuple):
    """A batch of cases on which the trees are compared with the fixed mix."""

    candidates: Candidates
    items: Items
    answers: Rows
    customers: Array
    fixed_mix: Scores


def sample_limit(events: int, settings: Settings) -> int:
    """The ranker learns from the customers whose key is under this limit. `events` is the size of the packed log."""
    return 2**62 * settings.ranker.events // events if events > settings.ranker.events else 2**63 - 1


def too_few_events(events: int) -> Training:
    return Training(False, f"The fixed mix is used: {events:,} events are too few to train a ranker on.", events)


def train(log: Log, ids: pa.Array, catalogue: pa.Table | None, settings: Settings) -> tuple[Training, str | None]:
    """Train on `log`, a sample of the packed log whose items are places in `ids`.

    Gives the outcome, and the trees as LightGBM's text if they are good enough to use.
    """
    log = log.take(np.argsort(log.keys, kind="stable"))
    log = pool_log_variants(log, ids, catalogue, settings)
    if catalogue is not None:
        catalogue = one_of_each_family(under(catalogue, settings.method), log, ids, settings)
    settings = replace(settings.unmerchandised(), variant_of=None, max_idle_days=None)
    log = log._replace(events=event_sequences_of(log.events, settings.prediction, len(ids)))

    training_sets, validation_sets, cases, mix = _collect_cases(log, ids, catalogue, settings)
    usable_cases = sum(batch.cases for batch in training_sets)
    validation_cases = sum(len(batch.customers) for batch in validation_sets)
    outcome = Training(False, "", len(log.events.items), cases, validation_cases)
    if validation_cases < LEAST_CASES * VALIDATION_SHARE or usable_cases < LEAST_CASES:
        verdict = f"The fixed mix is used: the log gives only {cases:,} held-out cases, too few to train a ranker on."
        return replace(outcome, verdict=verdict), None

    trees_text, importances = fit_trees(training_sets)
    trees_text = with_mix(trees_text, mix)
    outcome = replace(outcome, signals=importances)
    outcome = _compare_with_fixed_mix(validation_sets, Trees(trees_text), settings.method, outcome)
    return outcome, trees_text if outcome.is_used else None


def _collect_cases(
    log: Log, ids: pa.Array, catalogue: pa.Table | None, settings: Settings
) -> tuple[list[TrainingSet], list[ValidationSet], int, dict[str, float]]:
    """Go through the folds until there are enough cases. Also gives how many were drawn for training, and the mix."""
    rng = np.random.default_rng([2, 0])  # unlike any fold's
    is_validation_customer = rng.random(log.events.count) < VALIDATION_SHARE
    candidates_per_case = min(max(settings.prediction.candidates, settings.top_n), len(ids))
    most_cases = MOST_CANDIDATES // max(USUAL_CANDIDATES, candidates_per_case)

    training_sets: list[TrainingSet] = []
    validation_sets: list[ValidationSet] = []
    mix: dict[str, float] = {}
    is_brief = settings.prediction.hides_seen
    drawn = 0
    for fold in usable_folds(log, ids, catalogue, settings):
        shuffled = rng.permutation(len(fold.customers))
        is_validation = is_validation_customer[fold.customers[shuffled]]
        room = most_cases - drawn
        training_cases = shuffled[~is_validation][:room]
        validation_cases = shuffled[is_validation][
            : MOST_VALIDATION_CASES if is_brief else int(room * VALIDATION_SHARE)
        ]

        features = fold_features(log, ids, catalogue, settings, fold)
        if not drawn and len(training_cases) and settings.prediction.learns_mix:
            mix = learn_mix(features, training_cases)
        features = features._replace(mix=mix)
        validation_sets += _in_batches(_validation_set, features, validation_cases)
        for first in range(0, len(training_cases), CASES_PER_ROUND):
            if not is_brief or _answers_in(training_sets) < ENOUGH_ANSWERS:
                cases = training_cases[first : first + CASES_PER_ROUND]
                training_sets += _in_batches(_training_set, features, cases)
                drawn += len(cases)
        del features  # frees this fold's model before the next is fitted
        if drawn > most_cases / 2 or (is_brief and _answers_in(training_sets) > ENOUGH_ANSWERS / 2):
            break
    return training_sets, validation_sets, drawn, mix


def _answers_in(training_sets: list[TrainingSet]) -> int:
    return sum(int(batch.is_answer.sum()) for batch in training_sets)


def _in_batches(make: Callable[[FoldFeatures, Array], T], fold: FoldFeatures, cases: Array) -> list[T]:
    if not len(cases):
        return []
    size = max(1, CANDIDATES_PER_BATCH // fold.features.count)
    return each(partial(make, fold), np.split(cases, range(size, len(cases), size)))


def _training_set(fold: FoldFeatures, cases: Array) -> TrainingSet:
    selection = fold.select(cases)
    rows = selection.rows
    is_answer = np.isin(item_keys(rows), item_keys(fold.answers(cases)))
    has_answer = np.bincount(rows.row_numbers, is_answer, len(cases)) > 0
    # At random: if wrong candidates were dropped by their rank, a low rank would give the answer away.
    candidate_count = max(fold.features.count, USUAL_CANDIDATES)
    is_sampled = np.random.default_rng(cases[0]).random(len(is_answer)) * candidate_count < NEGATIVES_PER_CASE

    is_useful = rows.spread(has_answer)
    candidates = fold.features.describe(selection.where(is_useful))
    keep = (is_answer | is_sampled)[is_useful]
    features = np.stack([column[keep] for column in candidates.signals.values()], axis=1)
    return TrainingSet(features, is_answer[is_useful][keep], int(has_answer.sum()), list(candidates.signals))


def _validation_set(fold: FoldFeatures, cases: Array) -> ValidationSet:
    features = fold.features
    items = features.items
    method = features.method
    answers = fold.answers(cases)
    candidates = features.describe(fold.select(cases))
    if features.prediction.hides_seen:
        lists = recommend(candidates.histories, features.neighbours, items, features.index, method, explain=False)
    else:
        lists = best_candidates(candidates, items, method, None)
    fixed_mix = score_lists(lists, answers, method.top_n)
    return ValidationSet(candidates, items, answers, fold.fold.customers[cases], fixed_mix)


def _compare_with_fixed_mix(batches: list[ValidationSet], trees: Trees, method: Method, outcome: Training) -> Training:
    """Complete `outcome` with the scores of both, and with whether the trees are to be used."""

    def score_trees(batch: ValidationSet) -> Scores:
        lists = best_candidates(batch.candidates, batch.items, method, trees)
        return score_lists(lists, batch.answers, method.top_n)

    ranker_scores = Scores.concat(each(score_trees, batches))
    fixed_scores = Scores.concat([batch.fixed_mix for batch in batches])
    gains = ranker_scores.merit - fixed_scores.merit
    customers = np.concatenate([batch.customers for batch in batches])
    is_used = bool(gains.mean() > REQUIRED_LEAD * standard_error(gains, customers))

    ranker = ranker_scores.means()
    fixed = fixed_scores.means()
    choice = "The ranker is used" if is_used else "The fixed mix is used, since the ranker does not clearly beat it"
    verdict = (
        f"{choice}: on {len(gains):,} held-out cases the ranker's recall@{method.top_n} and NDCG are "
        f"{ranker['recall']:.4f} and {ranker['ndcg']:.4f}, "
        f"and the fixed mix's {fixed['recall']:.4f} and {fixed['ndcg']:.4f}."
    )
    return replace(outcome, is_used=is_used, verdict=verdict, ranker=ranker, fixed_mix=fixed)
