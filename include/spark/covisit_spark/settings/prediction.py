"""What users' lists predict, and whether a ranker learns to order them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from covisit_spark.settings.options import MOST, Section, option

Predict = Literal["new_items", "next_item", "next_basket"]
#: The settings that decide what users' lists predict.
PREDICTING = ("predict", "target", "ranker")
#: How many event types get features of their own, besides those that the settings name.
MOST_TYPES = 6


@dataclass(frozen=True)
class Learning(Section):
    enabled: bool | None = option(None, "Learn how to mix the signals. By default, if predict or target is set.")
    candidates: int = option(100, "The items that the ranker orders for one list; at least top_n.", ge=1, le=10_000)
    events: int = option(2_000_000, "It learns from whole customers with about this many events.", ge=1, le=MOST)


@dataclass(frozen=True)
class Prediction:
    """Everything besides `Method` that the ranker's features depend on."""

    predict: Predict = "new_items"
    target: tuple[str, ...] = ()
    learns: bool = False
    candidates: int = 100
    #: Whether events have times.
    is_timed: bool = False
    #: Whether events have times or positions.
    is_ordered: bool = False
    #: Each named type's weight in a history.
    event_weights: tuple[tuple[str, float], ...] = ()

    @property
    def hides_seen(self) -> bool:
        """Whether every item of a history is left out of its list."""
        return self.predict == "new_items" and not self.target

    @property
    def is_plain(self) -> bool:
        """Whether users' lists are scored from the items' neighbours alone, with no features."""
        return self.hides_seen and not self.learns


def told_apart(events: Mapping[str, int], named: Sequence[str]) -> tuple[str, ...]:
    """The event types that get features of their own, commonest first. `events` counts each type's events."""
    types = sorted(events, key=lambda name: (-events[name], name))
    return tuple(name for place, name in enumerate(types) if place < MOST_TYPES or name in named)
