"""Histories that a caller gives, as rows like the packed log's."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from covisit.files.ids import as_id
from covisit_spark.errors import CovisitError
from covisit_spark.kernels.core.items import NULL
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.settings.prediction import Prediction
from covisit_spark.settings.reading import shown


def read_histories(
    histories: Iterable[Iterable[object]], numbers: Mapping[str, int], types: Sequence[str], prediction: Prediction
) -> Rows:
    """An unknown item is NULL. An event without a type has the commonest, and one of an unknown type has none."""
    if isinstance(histories, str | Mapping) or _is_frame(histories) or not isinstance(histories, Iterable):
        raise CovisitError("Give the histories as a list of lists, such as [['a', 'b'], ['c']].")
    starts, items, kinds, steps = [0], [], [], []
    type_places = {None: 0 if types else NULL} | {name: place for place, name in enumerate(types)}
    for history in histories:
        for step, item, kind in _events(history, prediction.predict == "next_basket"):
            items.append(numbers.get(item, NULL))
            kinds.append(type_places.get(kind, NULL))
            steps.append(step)
        starts.append(len(items))
    moments = np.array(steps, np.int32)
    columns: dict[str, Array] = {
        "items": np.array(items, np.int32),
        "event": np.array(kinds, np.int16),
        "moment": moments if prediction.is_ordered else np.zeros_like(moments),
        "order": moments,
    }
    return Rows(np.array(starts), columns).with_constants(session=NULL, time=np.nan)


def _events(history: Iterable[object], in_baskets: bool) -> Iterator[tuple[int, str, str | None]]:
    """Each event's step, item and type. Where steps are baskets, loose events share one until an item comes again."""
    if _is_frame(history):
        raise CovisitError("A history is a list of items, not a frame. Give its column of items, as in frame['item'].")
    if isinstance(history, str | bytes | Mapping) or not isinstance(history, Iterable):
        raise CovisitError(f"Give the basket as a list, such as [{history!r}].")
    step, loose = -1, set[str]()
    for part in history:
        is_basket = isinstance(part, list | set | np.ndarray)
        events = [_event(each) for each in (part if is_basket else [part])]  # type: ignore[attr-defined]
        known = [(str(as_id(item)), kind) for item, kind in events if pd.notna(item)]
        if is_basket or not in_baskets or not loose or any(item in loose for item, _ in known):
            step, loose = step + 1, set()
        for item, kind in known:
            yield step, item, kind
            if not is_basket:
                loose.add(item)


def _is_frame(value: object) -> bool:
    """Of pandas, Arrow or polars. Going through one gives its columns or their names, which are no items."""
    return hasattr(value, "columns")


def _event(event: object) -> tuple[object, str | None]:
    if isinstance(event, list | set | np.ndarray):
        raise CovisitError("A history holds events, or baskets of events. For many histories, use recommend_many.")
    if not isinstance(event, Mapping):
        return event, None
    if "item_id" not in event or event.keys() - {"item_id", "event"}:
        raise CovisitError(f"An event is an id, or has the keys item_id and event. {shown(event)} is neither.")
    return event["item_id"], None if event.get("event") is None else str(as_id(event["event"]))
