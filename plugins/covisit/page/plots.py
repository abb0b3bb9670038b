"""The build log's figures by day, laid out for the template that draws them as SVG."""

import math
from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

from covisit.warehouse.build_log import BuildLog, LogEntry

WIDTH = 340
HEIGHT = 130
LEFT = 42
RIGHT = WIDTH - 8
TOP = 8
BOTTOM = HEIGHT - 20

#: Title, meaning, whether it is a share, and each line's figure and label.
_PLOTS: list[tuple[str, str, bool, dict[str, str]]] = [
    ("Volume", "Events and distinct pairs in the window", False, {"events": "events", "pairs": "pairs"}),
    ("Users and items", "Those with events in the window", False, {"users": "users", "items": "items"}),
    ("Coverage", "Eligible items that are in some list", True, {"coverage": ""}),
    ("Fill share", "Places given to fill, among items with events", True, {"fill_share": ""}),
    ("Churn", "Similar items that are new since the build before", True, {"churn": ""}),
    (
        "Daily hit rate",
        "How often earlier lists held what users met next",
        True,
        {"user_hit_rate": "users", "item_hit_rate": "items"},
    ),
]


class Point(NamedTuple):
    x: float
    y: float
    day: str
    value: float


class Plot(NamedTuple):
    title: str
    meaning: str
    is_share: bool
    #: By label. A figure that no day has is left out.
    lines: dict[str, list[Point]]
    #: The height of each gridline, by its value.
    grid: dict[float, float]
    first: str
    last: str


def daily(build_log: BuildLog) -> list[Plot]:
    days = _by_day(build_log)
    return [_plot(days, *plot) for plot in _PLOTS] if days else []


def _by_day(build_log: BuildLog) -> dict[str, LogEntry]:
    """Each day's last full build. Its figures outlive its tables; a refresh has no volume or hit rate of its own."""
    released = [entry for entry in build_log.entries if entry.status in ("published", "archived")]
    withdrawn = build_log.rolled_back
    counted = [entry for entry in released if entry.build_id == entry.model_id and entry.build_id not in withdrawn]
    return {entry.ds: entry for entry in sorted(counted, key=lambda entry: entry.recency)}


def _plot(days: Mapping[str, LogEntry], title: str, meaning: str, is_share: bool, labels: dict[str, str]) -> Plot:
    series = {
        label: {day: value for day, entry in days.items() if (value := getattr(entry.figures, name)) is not None}
        for name, label in labels.items()
    }
    top = _round_up(max((value for values in series.values() for value in values.values()), default=0))
    first = min(days)
    last = max(days)

    def x(day: str) -> float:
        span = _days_between(first, last)
        return round(LEFT + (RIGHT - LEFT) * (_days_between(first, day) / span if span else 0.5), 1)

    def y(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * value / top, 1)

    lines = {
        label: [Point(x(day), y(value), day, value) for day, value in values.items()]
        for label, values in series.items()
        if values
    }
    return Plot(title, meaning, is_share, lines, {value: y(value) for value in (0, top / 2, top)}, first, last)


def _days_between(first: str, last: str) -> int:
    return (date.fromisoformat(last) - date.fromisoformat(first)).days


def _round_up(value: float) -> float:
    """The end of an axis, whose half is a round number too."""
    if value <= 0:
        return 1
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (1, 2, 3, 4, 6, 8, 10) if step * unit >= value * (1 - 1e-9))
