"""Reading what `evaluate` and `tune` work on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from covisit.accuracy.split import Split
from covisit.files import read_catalogue, read_events
from covisit.files.names import ITEM, USER, Role
from covisit.files.reader import Reader
from covisit.memory.events import Events, merge_catalogue
from covisit.settings import Settings
from covisit_spark.errors import CovisitError
from covisit_spark.settings.inputs import Location, Source

LIST_ROLES = (USER, Role("rank", (frozenset({"rank"}),), "number"), ITEM)


def load_events(settings: Settings) -> Events:
    return Events.of(_read(settings.sources, settings.timezone))


def load_split(settings: Settings, test: Source) -> Split:
    """The sources to learn from, and a file to test on."""
    train = _read(settings.sources, settings.timezone)
    both = pa.concat_tables([train, _read([test], settings.timezone)], promote_options="permissive")
    events = Events.of(both)
    held = np.arange(len(events)) >= len(train)
    return Split(events.take(~held), events.take(held), f"by the test file {Path(test.path or '').name}")


def load_catalogue(settings: Settings) -> pa.Table | None:
    if settings.catalogue is None:
        return None
    if not settings.catalogue.is_local:
        raise CovisitError("This command reads local files only. `covisit export items FILE`, then give --catalogue.")
    return merge_catalogue(read_catalogue(settings.catalogue))


def load_lists(file: Path) -> pa.Table:
    """Exported user_recommendations, with ids kept as text."""
    fix = "its header, since --lists needs the columns user_id, rank and item_id"
    reader = Reader(Location(path=str(file)), [replace(role, named_with=fix) for role in LIST_ROLES])
    return pa.concat_tables(reader.batches(reader.schema())).rename_columns(["user_id", "rank", "item_id"])


def _read(sources: Sequence[Source], timezone: str) -> pa.Table:
    if remote := next((source for source in sources if not source.is_local), None):
        raise CovisitError(
            f"This command reads local files only, and source {remote.name} is not one. "
            "`covisit export basic FILE` writes its pairs; give that file as INPUT."
        )
    tables = [read_events(source, timezone) for source in sources]
    if any(source.weight != 1 for source in sources):
        weights = (pa.repeat(source.weight, len(table)) for source, table in zip(sources, tables, strict=True))
        tables = [table.append_column("weight", weight) for table, weight in zip(tables, weights, strict=True)]
    return pa.concat_tables(tables)
