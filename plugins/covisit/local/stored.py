"""A release as the records that `serve` would load into a store."""

import json
from base64 import b64encode
from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covisit.files.part import BATCH_ROWS
from covisit.files.write import as_json
from covisit.local.release import Listed, Release
from covisit.memory import archive
from covisit.memory.events import places
from covisit.memory.model import Model
from covisit.memory.threads import batches
from covisit.stores import pieces
from covisit.stores.base import HISTORIES, MODEL, SHOWN, Records, shown_record
from covisit_spark.kernels.core.items import PREFIX
from covisit_spark.kernels.counting.log import COLUMNS
from covisit_spark.kernels.lists.chart import sellers
from covisit_spark.runtime.packing import slices, to_bytes
from covisit_spark.settings.lists import BEST_SELLERS, Chart

Pairs = Iterator[tuple[str, str]]


def records(release: Release) -> Records:
    """Each is made only as it is read."""
    model = release.model
    found: dict[str, Iterable[tuple[str, str]]] = {SHOWN: shown_record(model.log.settings), "items": _items(release)}
    found |= {name: _lists(listed) for name, listed in release.lists.items()}
    if model.log.settings.serving.model:
        found |= {MODEL: _model(model), HISTORIES: _histories(model) if model.is_plain else _events(model)}
    return found


def _pairs(keys: pa.Array, values: pa.Array) -> Iterable[tuple[str, str]]:
    return zip(keys.to_pylist(), values.to_pylist(), strict=True)


def _items(release: Release) -> Pairs:
    left_out = ("item_id", "eligible", f"{PREFIX}{release.model.method.vectors}")
    names = [name for name in release.items.column_names if name not in left_out]
    for batch in release.items.to_batches(BATCH_ROWS):
        columns = [batch[name].to_pylist() for name in ("item_id", "eligible", *names)]
        for item, eligible, *values in zip(*columns, strict=True):
            attributes = {name.removeprefix(PREFIX): value for name, value in zip(names, values, strict=True)}
            yield item, _encode({"eligible": eligible, "attributes": attributes})


def _lists(listed: Listed) -> Pairs:
    for table in filter(len, listed.entries()):
        firsts = np.flatnonzero(np.asarray(table["rank"]) == 1)
        entries = as_json(table.remove_column(0)).combine_chunks()
        joined = pc.binary_join(pa.ListArray.from_arrays(np.append(firsts, len(table)), entries), ",")
        yield from _pairs(table.column(0).take(firsts), pc.binary_join_element_wise("[", joined, "]", ""))


def _model(model: Model) -> Pairs:
    parts, further = model.recommender.parts(), model.further
    for definition in model.log.settings.definitions:
        if definition.name == BEST_SELLERS and isinstance(chart := definition.recipe, Chart):
            (users,) = further.users(definition.method, chart)
            parts["sellers"] = sellers(users, chart, places(model.log.item_ids, further.item_ids))
    if not model.is_plain:
        parts["logged"] = model.items.counted(places(further.item_ids, model.log.item_ids))
    with TemporaryFile() as file:
        archive.write(parts, file)
        yield from pieces.cut(file)


def _histories(model: Model) -> Pairs:
    histories, users = model.log.weighted(model.method.half_life_days), model.log.events.user_ids
    for some in batches(np.flatnonzero(histories.lengths)):
        rows = histories.take(some)
        cells = {name: pa.ListArray.from_arrays(rows.starts, column) for name, column in rows.columns.items()}
        yield from _pairs(users.take(some), as_json(pa.table({"weights": pa.nulls(len(some))} | cells)))


def _events(model: Model) -> Pairs:
    log = model.further.packed
    for some in slices(log.events.count):
        part = log.slice(some[0], some[-1] + 1)
        for row in pa.table({"user": part.user_ids} | to_bytes(part.events.select(*COLUMNS))).to_pylist():
            if (user := row.pop("user")) is not None:
                yield user, _encode({name: b64encode(cells).decode() for name, cells in row.items()})


_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
