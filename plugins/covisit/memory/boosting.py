"""Fits the ranker's trees with LightGBM."""

import os
import re
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import cache
from threading import Event
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from threadpoolctl import threadpool_info  # type: ignore[import-untyped]

from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.learning.trees import LEAVES, feature_name
from covisit_spark.runtime.machine import CORES

if TYPE_CHECKING:
    from lightgbm import Booster

LIGHTGBM_PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.1,
    "min_data_in_leaf": 200,
    "lambda_l2": 10,
    "feature_fraction": 0.4,
    "max_bin": 63,
    "use_missing": False,
    "deterministic": True,
    "force_col_wise": True,  # each feature is summed by one thread, so any number of threads gives the same trees
    "seed": 0,
    "verbosity": -1,
}
BOOSTING_ROUNDS = 220
ANSWERS_PER_LEAF = 1200
MOST_THREADS = 8

GainShares = tuple[tuple[str, float], ...]  # by feature name, largest first


class TrainingSet(NamedTuple):
    """The candidates of a batch of cases. Only cases that have an answer among their candidates are in it."""

    features: Array  # candidates × features
    is_answer: Array
    cases: int
    feature_names: list[str]


def fit_trees(batches: list[TrainingSet]) -> tuple[str, GainShares]:
    """Give the trees' text, and each feature's share of their gain. It empties `batches`, to free their memory."""
    abandoned = Event()
    # OpenMP's threads end with the thread that started them. Left alive, they would hang a later fork's training.
    # So every call to LightGBM is made on this thread, even the one that writes the text.
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(_fit_trees, batches, abandoned).result()
        finally:
            abandoned.set()  # or Ctrl-C would wait for the remaining trees


def _fit_trees(batches: list[TrainingSet], abandoned: Event) -> tuple[str, GainShares]:
    names = batches[0].feature_names
    booster = _boost(batches, abandoned)
    gains = booster.feature_importance("gain")
    best_first = np.argsort(-gains, kind="stable")
    importances = tuple((names[n], float(gains[n] / gains.sum())) for n in best_first if gains[n])
    text = re.sub(r"\[num_threads: \d+\]\n", "", booster.model_to_string())  # or the text would differ by machine
    return text, importances


def _boost(batches: list[TrainingSet], abandoned: Event) -> "Booster":
    def stop_if_abandoned(_round: object) -> None:
        if abandoned.is_set():
            raise CancelledError

    parameters = LIGHTGBM_PARAMETERS | {"num_threads": _prepare_threads()}
    import lightgbm

    labels = np.concatenate([batch.is_answer for batch in batches])
    leaves = int(np.clip(labels.sum() // ANSWERS_PER_LEAF, 6, LEAVES))
    data = lightgbm.Dataset(
        [batch.features for batch in batches if batch.cases],
        labels,
        feature_name=list(map(feature_name, batches[0].feature_names)),
        params=parameters,
    ).construct()
    batches.clear()
    return lightgbm.train(parameters | {"num_leaves": leaves}, data, BOOSTING_ROUNDS, callbacks=[stop_if_abandoned])


@cache
def _prepare_threads() -> int:
    """How many threads LightGBM may use. Call it before LightGBM is imported.

    OpenMP's threads wait by spinning, which is a hundred times slower when another task holds the cores. They can be
    told to sleep instead, but only before OpenMP is loaded.
    """
    if any(library["user_api"] == "openmp" for library in threadpool_info()):
        return 1
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    return min(CORES, MOST_THREADS)
