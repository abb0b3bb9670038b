"""`covisit tune`: a search, one setting at a time, on a validation split of the input."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np
import pyarrow as pa
import yaml
from pydantic import TypeAdapter

from covisit.accuracy.knobs import BALANCE, LADDERS, Point, affordable, changed, knobs_of, rung
from covisit.accuracy.split import hold_out, sample_users, user_draws
from covisit.accuracy.trials import Trial, Validation
from covisit.accuracy.users import user_cases
from covisit.memory.events import Events
from covisit.memory.interactions import prepare
from covisit.memory.model import Model
from covisit.settings import Settings
from covisit_spark.settings.method import MEASURES, Method

MOST_EVENTS = 3_000_000
MOST_USERS = 12_000  # whose lists are scored
SIGNIFICANT = 1.0  # standard errors by which a change must lead
CONVERGED = 0.01  # a round of all settings that gains less than this share is the last
#: Beside the method, what the tuned values depend on.
SHAPING = ("window_days", "timezone")


@dataclass(frozen=True)
class Tuned:
    settings: Settings
    split: str
    users: int
    sampled: bool
    trials: int
    converged: bool
    before: tuple[float, float]  # recall and NDCG on the validation split, with the given settings
    after: tuple[float, float]

    def as_yaml(self) -> str:
        """The measure, and the other settings that shape the lists and differ from the defaults."""
        settings = self.settings
        shaping = {*vars(settings.method), *SHAPING}
        values = TypeAdapter(Settings).dump_python(settings, mode="json", include=shaping, exclude_defaults=True)
        return (
            f"# From covisit tune. On a validation split, {self.split},\n"
            f"# Recall@{settings.top_n} went from {self.before[0]:.4f} to {self.after[0]:.4f}.\n"
        ) + yaml.safe_dump({"measure": settings.measure} | values, sort_keys=False, allow_unicode=True)


class _OutOfTime(Exception):
    pass


def tune(
    events: Events,
    catalogue: pa.Table | None,
    settings: Settings,
    seconds: float,
    share: float = 0.2,
    seed: int = 0,
    on_trial: Callable[[Trial, Trial], None] = lambda trial, best: None,
) -> Tuned:
    """The given settings are always tried, and stay unless others beat them."""
    deadline = time.monotonic() + seconds
    sample = sample_users(events, MOST_EVENTS, seed)
    split = hold_out(sample, share, seed + 1, MOST_USERS)
    log = prepare(split.train, catalogue, settings)
    cases = user_cases(log, split.test)
    rows = np.argsort(user_draws(events, seed + 9)[cases.keys])[:MOST_USERS]
    validation = Validation(settings.method, cases.take(rows))
    search = _Search(validation, Model(log, settings.method, keep_counts=True), deadline, on_trial)
    before, converged = _means(search.best), True
    try:
        search.run(settings.steps.sim)
    except _OutOfTime:
        converged = False
    best, trials = search.best, len(search.tried)
    tuned = replace(settings, **vars(best.model.method))
    return Tuned(tuned, split.how, len(rows), sample is not events, trials, converged, before, _means(best))


class _Search:
    def __init__(
        self, validation: Validation, model: Model, deadline: float, on_trial: Callable[[Trial, Trial], None]
    ) -> None:
        self.validation, self.deadline, self.on_trial = validation, deadline, on_trial
        started = time.monotonic()
        self.best = validation.run({}, model)
        self.longest = time.monotonic() - started
        self.tried: set[object] = {(model.method, None)}
        self.timed = model.log.events.times is not None
        on_trial(self.best, self.best)

    def run(self, sim: bool) -> None:
        """Choose a measure and settle it without the blend, which is cheap; then see what the blend adds."""
        start = {"neighbours": 300, "blend.weight": 0.0, "svd.mode": "fill"}
        if not affordable(changed(self.validation.base, start), self.best.model.items.active):
            start["neighbours"] = 100
        measures = [name for name in reversed(MEASURES) if sim or not replace(Method(), measure=name).needs_expected]
        current = self.best_of([{**start, "measure": name} for name in measures], self.best)
        if self.timed:
            trends = [{**current.point, "trend.power": 0.5, "trend.days": days} for days in (1, 7, 30, 120)]
            trending = self.best_of(trends, current)
            current = trending if trending.lead(current) > SIGNIFICANT else current
        current = self.round(current)
        entries = [{**current.point, "svd.rank": rank, BALANCE: balance} for rank in (64, 256) for balance in (0.5, 4)]
        current = self.best_of(entries, current)
        while True:
            previous, current = current.merit.mean(), self.round(current)
            if current.merit.mean() <= previous * (1 + CONVERGED):
                return

    def best_of(self, points: Sequence[Point], lender: Trial) -> Trial:
        leader = None
        for point in points:
            trial = self.attempt(point, lender, leader)
            if trial and (leader is None or trial.lead(leader) > 0):
                leader = trial
        return leader or lender

    def round(self, current: Trial) -> Trial:
        for knob in knobs_of(current.model.method, self.timed, BALANCE in current.point):
            higher = self.climb(current, knob, +1)
            current = self.climb(current, knob, -1) if higher is current else higher
        return current

    def climb(self, current: Trial, knob: str, step: int) -> Trial:
        """Go along a ladder while it does no harm. Only a significant gain moves the setting."""
        ladder = LADDERS[knob]
        place = rung(knob, current.point[knob] if knob == BALANCE else attrgetter(knob)(current.model.method)) + step
        while 0 <= place < len(ladder):
            trial = self.attempt({**current.point, knob: ladder[place]}, current, current)
            if trial is None or trial.lead(current) < 0:
                break
            if trial.lead(current) > SIGNIFICANT:
                current = trial
            place += step
        return current

    def attempt(self, point: Point, lender: Trial, rival: Trial | None) -> Trial | None:
        """None for a point that was tried before, or is too large."""
        key, started = (changed(self.validation.base, point), point.get(BALANCE)), time.monotonic()
        if key in self.tried or not affordable(key[0], lender.model.items.active):
            return None
        # A step up a ladder can cost a few times the one before it.
        if started + 3 * self.longest > self.deadline:
            raise _OutOfTime
        self.tried.add(key)
        trial = self.validation.run(point, lender.model, rival)
        self.longest = max(self.longest, time.monotonic() - started)
        if len(trial.recall) == len(self.validation.cases.rows) and trial.lead(self.best) > SIGNIFICANT:
            self.best = trial
        self.on_trial(trial, self.best)
        return trial


def _means(trial: Trial) -> tuple[float, float]:
    return float(trial.recall.mean()), float(trial.ndcg.mean())
