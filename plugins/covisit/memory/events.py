"""Events and catalogues in memory, as the reader gives them to `covisit.fit`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covisit.files.catalogue import one_row_per_item
from covisit.files.events import EventReader, roles_of
from covisit.files.names import WEIGHT, listed
from covisit.files.needs import needing_times, require_times
from covisit.files.part import counted, with_column
from covisit.files.times import UnreadableTimes
from covisit.memory.frames import Frame
from covisit.settings import Settings
from covisit_spark.errors import CovisitError
from covisit_spark.kernels.core.items import PREFIX
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.counting.log import unreturned
from covisit_spark.settings.inputs import DETAILS, Source

log = logging.getLogger(__name__)
DAY = 86_400.0


@dataclass(frozen=True)
class Events:
    """One cell per event. `users` and `items` are places in `user_ids` and `item_ids`. A guest's user is −1."""

    users: Array
    items: Array
    user_ids: pa.Array
    item_ids: pa.Array
    times: Array | None = None  # seconds since 1970; NaN where unknown
    weights: Array | None = None
    #: Any of `event`, `session`, `order`, `position` and `quantity`, as the reader gives them.
    details: Mapping[str, pa.ChunkedArray] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)  # of a frame, by role
    dropped: dict[str, int] = field(default_factory=dict)
    #: What `item_spans` gives for the events that a window has left out, if a setting needs them.
    earlier: tuple[pa.Table, ...] = ()

    @classmethod
    def of(cls, table: pa.Table) -> "Events":
        """From the reader's `user` and `item`, and any `time`, `weight` and details."""
        (users, user_ids) = _coded(table["user"])
        (items, item_ids) = _coded(table["item"])
        times = weights = None
        if "time" in table.column_names and table["time"].null_count < len(table):
            times = np.asarray(table["time"].cast(pa.int64())) // 1000 / 1000
        if "weight" in table.column_names:
            weights = np.asarray(table["weight"])
            if not np.all((weights > 0) & (weights < 1e12)):
                raise CovisitError("The column of weights must hold a weight above 0 and under 1e12 in every row.")
        details = {name: table[name] for name in DETAILS if name in table.column_names}
        return cls(users, items, user_ids, item_ids, times, weights, details)

    def __len__(self) -> int:
        return len(self.users)

    def take(self, chosen: Array) -> "Events":
        """Some of the events, with the same codes."""
        columns = {name: getattr(self, name) for name in ("users", "items", "times", "weights")}
        details = {
            name: (cells.filter if chosen.dtype == bool else cells.take)(chosen) for name, cells in self.details.items()
        }
        return replace(
            self, details=details, **{name: cells[chosen] for name, cells in columns.items() if cells is not None}
        )

    def paired(self) -> "Events":
        """Those that make a pair of a user and an item: not guests', and not returned."""
        events = self.take(self.users >= 0) if self.details and self.users.min(initial=0) < 0 else self
        if "quantity" not in self.details:
            return events
        return events.take(unreturned(events.users, events.items, np.asarray(events.details["quantity"])))

    def type_places(self, types: Sequence[str]) -> Array:
        """Where each event's type is in `types`, or −1."""
        codes, names = _coded(self.details["event"])
        return places(names, pa.array(types, names.type))[codes]


def encode_events(
    frame: Any, settings: Settings | None = None, source: Source | None = None, weight: str | None = None
) -> Events:
    """`source` says how the frame is read. Times that cannot be read are done without, if no setting needs them."""
    source = source or Source()
    timed = settings is None or bool(needing_times(settings))
    settings = settings or Settings()
    roles = [replace(role, named_with="{}=") for role in (*roles_of(source), replace(WEIGHT, given=weight))]
    reader = EventReader(source, settings.timezone, frame=Frame(frame, "The frame"), roles=roles)
    if reader.expressions:
        role, text = reader.expressions.popitem()
        raise CovisitError(f"{role}={text!r} is not a column. The columns are {listed(reader.model.columns)}.")
    require_times(settings, [reader])
    try:
        table = pa.concat_tables(reader.events())
    except UnreadableTimes as error:
        if timed:
            raise
        log.warning("%s No setting needs times, so none are used.", error)
        others: dict[str, Any] = {role: column for role, column in reader.chosen.items() if role in ("user", "item")}
        return encode_events(frame, settings, replace(source, time="none", time_format=None, **others), weight)
    chosen = ", ".join(f"the {role} is {column!r}" for role, column in reader.chosen.items())
    # A name that was passed over deserves more notice than a column that has none.
    required = [(role, reader.chosen[role.name]) for role in roles if role.required]
    is_guess = any(not role.candidates([name]) and not role.given and not name.isdigit() for role, name in required)
    log.log(
        logging.WARNING if is_guess else logging.INFO,
        "The frame: %s. Rows dropped: %s.",
        chosen,
        counted(reader.dropped) or "none",
    )
    return replace(Events.of(table), columns=reader.chosen, dropped=dict(+reader.dropped))


def as_sourced(table: pa.Table, source: Source, settings: Settings) -> pa.Table:
    """A source's events with its weight, and with its name for a type where they have none."""
    if settings.tells_types:
        kinds = table["event"] if "event" in source.details else pa.nulls(len(table), pa.string())
        table = with_column(table, "event", kinds.fill_null(source.name))
    weighs = any(each.weight != 1 for each in settings.sources)
    return table.append_column("weight", pa.repeat(source.weight, len(table))) if weighs else table


def places(ids: pa.Array, among: pa.Array) -> Array:
    """Where each id is in `among`, or −1."""
    return np.asarray(pc.index_in(ids, value_set=among).fill_null(-1))


def merge_catalogue(table: pa.Table) -> pa.Table:
    """The reader's catalogue with one row per item, by id, and each attribute as the text column `attribute.<name>`."""
    items = one_row_per_item(table)
    attributes = {PREFIX + name: items[name].cast(pa.large_string()) for name in items.column_names[2:]}
    return pa.table({"item_id": items["item_id"].cast(pa.large_string()), "eligible": items["eligible"], **attributes})


def _coded(ids: pa.ChunkedArray) -> tuple[Array, pa.Array]:
    ids = ids.dictionary_encode()
    coded = ids.chunk(0) if ids.num_chunks == 1 else ids.combine_chunks()
    return np.asarray(
        coded.indices.cast(pa.int32()).fill_null(-1) if coded.null_count else coded.indices, np.int32
    ), coded.dictionary.cast(pa.large_string())
