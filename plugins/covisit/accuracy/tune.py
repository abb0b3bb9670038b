"""`covisit tune`: a search, one setting at a time, on a validation split of the input."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np
import pyarrow as pa
import yaml
from pydantic import TypeAdapter

from covisit.accuracy.groups import grouping_of, item_cases, item_list
from covisit.accuracy.knobs import BALANCE, LADDERS, Point, affordable, changed, knobs_of, rung
from covisit.accuracy.split import hold_out, sample_users, user_draws
from covisit.accuracy.trials import Trial, Validation
from covisit.accuracy.users import user_cases
from covisit.memory.events import Events
from covisit.memory.interactions import prepare
from covisit.memory.model import Model
from covisit.settings import Settings
from covisit_spark.settings.lists import Definition
from covisit_spark.settings.method import MEASURES, Method

MOST_EVENTS = 3_000_000
MOST_USERS = 12_000  # whose lists are scored
SIGNIFICANT = 1.0  # standard errors by which a change must lead
CONVERGED = 0.01  # a round of all settings that gains less than this share is the last
#: Beside the method, what the tuned values depend on.
SHAPING = ("window_days", "timezone", "event_weights", "session_gap_minutes", "lists")


@dataclass(frozen=True)
class Tuned:
    settings: Settings
    top_n: int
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
            f"# Recall@{self.top_n} went from {self.before[0]:.4f} to {self.after[0]:.4f}.\n"
        ) + yaml.safe_dump({"measure": settings.measure} | values, sort_keys=False, allow_unicode=True)


class _OutOfTime(Exception):
    pass


def tune(
    events: Events,
    catalogue: pa.Table | None,
    settings: Settings,
    definition: Definition,
    seconds: float,
    share: float = 0.2,
    seed: int = 0,
    on_trial: Callable[[Trial, Trial], None] = lambda trial, best: None,
) -> Tuned:
    """The given settings are always tried, and stay unless others beat them."""
    deadline = time.monotonic() + seconds
    sample = sample_users(events, MOST_EVENTS, seed)
    grouping, method = grouping_of(definition), definition.method
    split = hold_out(sample, share, seed + 1, grouping, MOST_USERS)
    model = Model(prepare(split.train, catalogue, settings), method, keep_counts=True)
    if grouping:
        numbering = item_list(model.further, method, grouping).numbering
        cases = item_cases(numbering, split.test, model.log.settings, grouping, seed, method.top_n)
    else:
        cases = user_cases(model.log, split.test, definition)
        cases = cases.take(np.argsort(user_draws(events, seed + 9)[cases.keys])[:MOST_USERS])
    search = _Search(Validation(method, grouping, cases), model, deadline, on_trial)
    before, converged = _means(search.best), True
    try:
        search.run(settings.steps.sim)
    except _OutOfTime:
        converged = False
    best, users = search.best, len(np.unique(cases.customers))
    tuned = (
        _with_list(settings, definition, best) if definition.recipe else replace(settings, **vars(best.model.method))
    )
    how = method.top_n, split.how, users, sample is not events, len(search.tried), converged
    return Tuned(tuned, *how, before, _means(best))


def _with_list(settings: Settings, definition: Definition, best: Trial) -> Settings:
    keys = {**settings.asked.get(definition.name, {}), "measure": best.model.method.measure}
    for key, value in best.point.items():
        name, _, inner = key.partition(".")
        keys[name] = {**keys.get(name, {}), inner: value} if inner else value
    return replace(settings, lists={**(settings.lists or {}), definition.name: keys})


class _Search:
    def __init__(
        self, validation: Validation, model: Model, deadline: float, on_trial: Callable[[Trial, Trial], None]
    ) -> None:
        self.validation, self.deadline, self.on_trial = validation, deadline, on_trial
        started = time.monotonic()
        self.best = validation.run({}, model)
        self.longest = time.monotonic() - started
        self.tried: set[object] = {(model.method, validation.grouping, None)}
        self.timed = model.log.events.times is not None and not validation.grouping
        on_trial(self.best, self.best)

    def run(self, sim: bool) -> None:
        # Swing can take a hundred times as long as the others, which no deadline would foresee.
        names = [name for name in reversed(MEASURES) if name != "swing" or name == self.validation.base.measure]
        measures = [name for name in names if sim or not replace(Method(), measure=name).needs_expected]
        if self.validation.grouping:
            start = {"svd.mode": "fill"} if self.validation.base.svd.mode == "merge" else {}
            other = self.best_of([{**start, "measure": name} for name in measures], self.best)
            current = other if other.lead(self.best) >= 0 else self.best
        else:
            current = self.blended(measures)
        while True:
            previous, current = current.merit.mean(), self.round(current)
            if current.merit.mean() <= previous * (1 + CONVERGED):
                return

    def blended(self, measures: list[str]) -> Trial:
        """Choose a measure and settle it without the blend, which is cheap; then see what the blend adds."""
        start = {"neighbours": 300, "blend.weight": 0.0, "svd.mode": "fill"}
        if not affordable(changed(self.validation.base, start), self.best.model.items.active):
            start["neighbours"] = 100
        current = self.best_of([{**start, "measure": name} for name in measures], self.best)
        if self.timed:
            trends = [{**current.point, "trend.power": 0.5, "trend.days": days} for days in (1, 7, 30, 120)]
            trending = self.best_of(trends, current)
            current = trending if trending.lead(current) > SIGNIFICANT else current
        current = self.round(current)
        entries = [{**current.point, "svd.rank": rank, BALANCE: balance} for rank in (64, 256) for balance in (0.5, 4)]
        return self.best_of(entries, current)

    def best_of(self, points: Sequence[Point], lender: Trial) -> Trial:
        leader = None
        for point in points:
            trial = self.attempt(point, lender, leader)
            if trial and (leader is None or trial.lead(leader) > 0):
                leader = trial
        return leader or lender

    def round(self, current: Trial) -> Trial:
        for knob in knobs_of(current.model.method, self.validation.grouping, self.timed, BALANCE in current.point):
            higher = self.climb(current, knob, +1)
            current = self.climb(current, knob, -1) if higher is current else higher
        return current

    def climb(self, current: Trial, knob: str, step: int) -> Trial:
        """Go along a ladder while it does no harm. Only a significant gain moves the setting."""
        ladder, grouping = LADDERS[knob], self.validation.grouping
        section = grouping if hasattr(grouping, knob) else current.model.method
        place = rung(knob, current.point[knob] if knob in current.point else attrgetter(knob)(section)) + step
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
        base, grouping, _ = self.validation
        key, started = (changed(base, point), changed(grouping, point), point.get(BALANCE)), time.monotonic()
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
