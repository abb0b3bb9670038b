"""Events and catalogues in memory, with their ids as text: the input of `covisit.fit`."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covisit_spark.errors import CovisitError
from covisit_spark.kernels.core.items import PREFIX
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.counting.basic import first_seen

DAY = 86_400.0
YES = ("true", "t", "yes", "y", "1", "1.0")


@dataclass(frozen=True)
class Events:
    """One cell per event. `users` and `items` are places in `user_ids` and `item_ids`."""

    users: Array
    items: Array
    user_ids: pa.Array
    item_ids: pa.Array
    times: Array | None = None  # seconds since 1970; NaN where unknown
    weights: Array | None = None

    def __len__(self) -> int:
        return len(self.users)

    def take(self, chosen: Array) -> "Events":
        """Some of the events, with the same codes."""
        columns = {name: getattr(self, name) for name in ("users", "items", "times", "weights")}
        return replace(self, **{name: cells[chosen] for name, cells in columns.items() if cells is not None})


def as_frame(table: Any) -> pd.DataFrame:
    if isinstance(table, pa.Table):
        return table.to_pandas(types_mapper=lambda kind: None if pa.types.is_timestamp(kind) else pd.ArrowDtype(kind))
    if not isinstance(table, pd.DataFrame):
        raise CovisitError(f"Give a pandas DataFrame or an Arrow table, not a {type(table).__name__}.")
    return table


def encode_events(
    table: Any,
    timezone: str = "UTC",
    user: str | None = None,
    item: str | None = None,
    time: str | None = None,
    weight: str | None = None,
    timed: bool = True,
) -> Events:
    """Rows with no user or no item are dropped. With `timed` off, times are not read."""
    frame = as_frame(table)
    user = _find(frame, "user", user, ("user", "user_id"))
    item = _find(frame, "item", item, ("item", "item_id"))
    time = _find(frame, "time", time, ("time", "ts", "timestamp"))
    weight = _find(frame, "weight", weight, ("weight",))
    others = [name for name in frame.columns if name not in (user, item, time, weight)]
    if len(others) < (user is None) + (item is None):
        raise CovisitError(f"The events need a user and an item column, but have {list(frame.columns)}.")
    columns = [frame[others.pop(0) if name is None else name] for name in (user, item)]
    with ThreadPoolExecutor(2) as pool:
        (users, user_ids), (items, item_ids) = pool.map(encode_ids, columns)
    times = _seconds(frame[time], timezone) if timed and time is not None else None
    events = Events(users, items, user_ids, item_ids, times, None if weight is None else _weights(frame[weight]))
    if min(users.min(initial=0), items.min(initial=0)) < 0:
        events = events.take((users >= 0) & (items >= 0))
    if not len(events):
        raise CovisitError("There are no events: no row has both a user and an item.")
    return events


def encode_ids(column: pd.Series) -> tuple[Array, pa.Array]:
    """A code per row, −1 for a null or empty id, and each code's id."""
    if column.dtype == np.int64 and len(values := column.to_numpy()):
        least = int(values.min())
        if (span := int(values.max()) - least + 1) <= len(values):
            codes, numbers = first_seen(values, least, span)
            return codes, _text(pd.Index(numbers))
    codes, distinct = pd.factorize(column)
    text = _text(distinct)
    if pd.api.types.is_integer_dtype(column):
        return codes.astype(np.int32), text
    ids = pc.unique(text.filter(pc.not_equal(text, "")))  # 7 and "7" are one id
    return np.append(places(text, ids), np.int32(-1))[codes], ids


def places(ids: pa.Array, among: pa.Array) -> Array:
    """Where each id is in `among`, or −1."""
    return np.asarray(pc.index_in(ids, value_set=among).fill_null(-1))


def merge_catalogue(table: Any) -> pa.Table:
    """One row per item, by id: `item_id`, `eligible` and `attribute.<name>`. An eligible row wins, then the first."""
    frame = as_frame(table)
    key = _find(frame, "catalogue", None, ("item_id", "item"))
    if key is None:
        raise CovisitError(f"The catalogue needs a column item_id, but has {list(frame.columns)}.")
    flag = _find(frame, "catalogue", None, ("eligible",))
    eligible = pa.array(np.ones(len(frame), bool))
    if flag is not None:
        eligible = pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(_nullable_text(frame[flag]))), pa.array(YES))
    attributes = {f"{PREFIX}{name}": _nullable_text(frame[name]) for name in frame.columns if name not in (key, flag)}
    rows = pa.table({"item_id": _nullable_text(frame[key]), "eligible": eligible, **attributes})
    rows = rows.filter(pc.not_equal(rows["item_id"], ""))
    keys = [rows["item_id"], pc.invert(rows["eligible"])]
    for name in attributes:
        keys += [rows[name].is_valid(), rows[name]]
    names = [str(place) for place in range(len(keys))]
    rows = rows.take(pc.sort_indices(pa.table(keys, names), [(name, "ascending") for name in names]))
    ids = rows["item_id"].combine_chunks()
    return rows.take(places(pc.unique(ids), ids))


def _find(frame: pd.DataFrame, role: str, given: str | None, usual: Sequence[str]) -> str | None:
    if given is not None and given not in frame.columns:
        raise CovisitError(f"{role}={given!r} is not a column. The columns are {list(frame.columns)}.")
    names = {str(name).lower(): name for name in frame.columns}
    return given if given is not None else next((names[name] for name in usual if name in names), None)


def _text(values: pd.Index) -> pa.Array:
    """Values that are not null, as text. Whole floats lose their .0: pandas makes them of integers with gaps."""
    if isinstance(values, pd.CategoricalIndex):
        values = values.astype(values.categories.dtype)
    if pd.api.types.is_integer_dtype(values) or pd.api.types.infer_dtype(values) == "string":
        text = pa.array(values).cast(pa.large_string())
        return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    whole = (int(value) if isinstance(value, float) and value.is_integer() else value for value in values)
    return pa.array([str(value) for value in whole], pa.large_string())


def _nullable_text(column: pd.Series) -> pa.Array:
    codes, distinct = pd.factorize(column)
    return _text(distinct).take(pa.array(codes, mask=codes < 0))


def _seconds(column: pd.Series, timezone: str) -> Array | None:
    if column.isna().all():
        return None
    if pd.api.types.is_numeric_dtype(column):
        numbers: Array = column.to_numpy(np.float64, na_value=np.nan)
        while np.nanmax(numbers) > 1e11:  # past the year 5000 as seconds, so a finer unit
            numbers = numbers / 1000
        return numbers
    try:
        times = pd.DatetimeIndex(pd.to_datetime(column, format="ISO8601"))
    except (ValueError, TypeError) as error:
        cause = str(error).splitlines()[0]
        raise CovisitError(
            f"Cannot read the column {column.name!r} as times; use pandas.to_datetime. {cause}"
        ) from None
    if times.tz is None:
        times = times.tz_localize(timezone, ambiguous=np.ones(len(times), bool), nonexistent="shift_forward")
    return np.where(times.isna(), np.nan, times.as_unit("ms").asi8 / 1000)


def _weights(column: pd.Series) -> Array:
    weights: Array = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if not np.all((weights > 0) & (weights < 1e12)):
        raise CovisitError(f"The column {column.name!r} must hold a weight above 0 and under 1e12 in every row.")
    return weights
