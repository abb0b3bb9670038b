"""The model that a user holds."""

import logging
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from io import BytesIO
from typing import Any, Self, TypeVar

import pandas as pd
import pyarrow as pa

from covisit.explain.verdict import Verdict
from covisit.memory import model
from covisit.memory.events import Events
from covisit.memory.interactions import Interactions, in_window, prepare
from covisit.memory.recommender import Recommender
from covisit.notebook import saved
from covisit.notebook.progress import Progress
from covisit.settings import Settings
from covisit.text import label
from covisit_spark.errors import CovisitError
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.settings.method import Method

logger = logging.getLogger(__name__)
T = TypeVar("T")
R = TypeVar("R")
#: What the progress line calls the parts that take long.
_STAGES = {"stored": "counting neighbours", "fill_index": "finding the item vectors", "links": "counting the signals"}


class Model(model.Model):
    """Each list is made when it is first asked for, and then kept."""

    #: As they were read, before the window and the weights.
    _events: Events

    def __init__(self, log: Interactions, method: Method, keep_counts: bool = False) -> None:
        super().__init__(log, method, keep_counts)
        self._progress = Progress(None)
        self._saved: Rows | None = None

    @classmethod
    def of(cls, events: Events, catalogue: pa.Table | None, settings: Settings, progress: Progress) -> Self:
        log = prepare(events, catalogue, settings)
        made = cls(log, log.settings.method)
        made._events, made._progress = events, progress
        return made

    def varied(self, method: Method) -> Self:
        other = super().varied(method)
        other._events, other._progress = self._events, self._progress
        return other

    def __repr__(self) -> str:
        """It computes nothing."""
        log, method, prediction = self.log, self.method, self.log.settings.prediction
        target = f" ({', '.join(map(label, prediction.target))})" if prediction.target else ""
        ranker = "is trained when first needed" if prediction.learns else "is off"
        if training := vars(self).get("_trained", [None])[0]:
            ranker = "is used" if training.is_used else "gained nothing, and is not used"
        lines = {
            "columns": ", ".join(f"{role}={label(column)}" for role, column in self.columns.items()),
            "dropped": ", ".join(f"{count:,} {reason}" for reason, count in self.dropped.items()),
            "catalogue": log.catalogue and f"{len(log.catalogue):,} items, {self.items.eligible.sum():,} eligible",
            "method": f"{method.measure}, top {method.top_n}, filled by {', '.join(method.fill) or 'nothing'}",
            "predicts": f"{prediction.predict}{target}; the ranker {ranker}",
            "lists": ", ".join(each.name for each in log.settings.definitions),
        }
        head = f"covisit model of {log.users:,} users, {self.items.active:,} items and {len(log.logged):,} events"
        return "\n".join([head, *(f"  {name:<10} {text}" for name, text in lines.items() if text)])

    def save(self, path: saved.Place) -> None:
        """Write one file, which `covisit.load` reads in this release or a later one. It holds the users' events.

        `path` may also be a file that is open for bytes.
        """
        with saved.writing(path) as file, self._progress.of("saving"):
            saved.write(file, self.recommender, self._events, self.log.catalogue)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the model's file, so a later release reads it too."""
        file = BytesIO()
        self.save(file)
        file.seek(0)
        return import_module("covisit").load, (file,)

    def restore(self, learnt: Recommender) -> None:
        """Take over what a saved model had learnt, in place of counting and training again."""
        if not learnt.ids.equals(self.log.item_ids):
            logger.warning("This covisit numbers the saved events otherwise, so it learns from them again.")
            return
        self._saved, self._factors[self.method.svd] = learnt.neighbours, learnt.factors
        vars(self)["_trained"] = learnt.training, learnt.ranker and learnt.ranker.trees
        if learnt.ranker:
            self._parts["links"] = None, learnt.ranker.counts

    def explain(self, item: object, other: object, list: str = "similar_items") -> Verdict:
        """Why `other` is, or is not, in the list of `item`. For a chart give its group, and for `buy_again` a user."""
        from covisit.explain.in_memory import explain  # it imports PySpark, which `fit` can do without

        with self._progress.of("explaining"):
            return explain(self, self.log.settings.definition(list), item, other)

    def evaluate(self, list: str = "user_recommendations", share: float = 0.2, seed: int = 0) -> pd.DataFrame:
        """Learn again without the last `share` of the events, and measure a list on those, as `covisit evaluate` does.

        A row per figure: covisit's and the most popular items', each with its 95% interval. `attrs` has the rest.
        """
        from covisit.accuracy.evaluate import evaluate
        from covisit.accuracy.groups import grouping_of
        from covisit.accuracy.split import hold_out

        if not isinstance(share, float) or not 0.01 <= share <= 0.9 or not isinstance(seed, int) or seed < 0:
            raise CovisitError("Give a share from 0.01 to 0.9, and a seed that is a whole number from 0.")
        settings = replace(self.log.settings, **vars(self.method))
        definition = settings.definition(list)
        days = settings.window_days and math.ceil(settings.window_days / (1 - share))  # to leave a whole window
        with self._progress.of("evaluating"):
            events, prediction = in_window(self._events, replace(settings, window_days=days))[0], settings.prediction
            split = hold_out(
                events, share, seed, grouping_of(definition), None, None if definition.recipe else prediction
            )
            report = evaluate(split, self.log.catalogue, settings, definition, seed, None)
        columns = {
            who + suffix: {name: getattr(figure, part) for name, figure in figures.items()}
            for who, figures in report.columns.items()
            for part, suffix in (("value", ""), ("low", "_low"), ("high", "_high"))
        }
        frame = pd.DataFrame(columns, dtype=float)
        frame.attrs = {name: value for name, value in vars(report).items() if name != "columns"}
        return frame

    def similar_items(self) -> pd.DataFrame:
        with self._progress.of("making similar_items"):
            return super().similar_items()

    def user_recommendations(self) -> pd.DataFrame:
        with self._progress.of("making user_recommendations"):
            return super().user_recommendations()

    def recommend_many(self, histories: Iterable[Iterable[object]]) -> pd.DataFrame:
        with self._progress.of("making the histories' lists"):
            return super().recommend_many(histories)

    @cached_property
    def _trained(self) -> Any:
        with self._progress.of("training the ranker"):
            return super()._trained

    def _part(self, name: str, settings: T, make: Callable[[T], R]) -> R:
        def shown(settings: T) -> R:
            with self._progress.of(_STAGES.get(name, f"making the {name}")):
                return make(settings)

        return super()._part(name, settings, shown)

    def _neighbours(self, method: Method) -> Rows:
        return self._saved or super()._neighbours(method)
