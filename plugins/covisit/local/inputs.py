"""The `events` and `catalogue` steps, from local files."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from covisit import files
from covisit.files.events import EventReader, schema_of
from covisit.files.formats import conform
from covisit.files.part import counted, regrouped, without
from covisit.memory.events import Events, as_sourced, merge_catalogue
from covisit.memory.seen import item_spans, needs_dates
from covisit.settings import Settings
from covisit_spark.errors import CovisitError
from covisit_spark.figures import Attribute, Loaded
from covisit_spark.kernels.core.items import PREFIX
from covisit_spark.runtime.forgotten import Forgotten
from covisit_spark.runtime.match import match_ids
from covisit_spark.settings.inputs import Source

_DAY = "day"
_TYPES = {"bool": "BOOLEAN", "int8": "TINYINT", "int16": "SMALLINT", "int32": "INT", "int64": "BIGINT"}
_TYPES |= {"float": "FLOAT", "double": "DOUBLE", "decimal128": "DOUBLE", "date32": "DATE", "timestamp": "TIMESTAMP"}


def require_local(settings: Settings) -> None:
    remote = [f"the source {source.name}" for source in settings.sources if not source.is_local]
    if settings.catalogue and not settings.catalogue.is_local:
        remote.append("the catalogue")
    if remote:
        raise CovisitError(f"--local reads only files on this machine, which {remote[0]} is not. Drop --local.")
    for source in settings.sources:
        if sql := EventReader(source, settings.timezone).expressions:
            raise CovisitError(
                f"{source.path}: `{'` and `'.join(sql)}` names no column, and --local runs no SQL. "
                "Name a column, filter the file first, or drop --local."
            )


def read_catalogue(settings: Settings) -> tuple[pa.Table | None, tuple[Attribute, ...]]:
    """As `merge_catalogue` gives it, and its columns."""
    if settings.catalogue is None:
        settings.require_attributes([])
        return None, ()
    table = files.read_catalogue(settings)
    settings.require_attributes(table.column_names[2:])
    merged = merge_catalogue(table)
    kept = (field for field in table.schema if PREFIX + field.name in merged.column_names)
    return merged, tuple(Attribute(field.name, _hive_type(field.type)) for field in kept)


def read_window(
    settings: Settings, day: date | None, forgotten: Forgotten, catalogue: pa.Table | None
) -> tuple[Events, date, Loaded]:
    """The events up to the end of the day, which is by default the last event's."""
    zone, dropped = settings.timezone, Counter[str]()
    today = settings.today
    tables = {source: _read(source, zone, None, dropped) for source in settings.sources if not source.partition}
    lasts = [pc.max(table[_DAY]).as_py() for table in tables.values()]
    held = {source: files.partition_days(source, zone) for source in settings.sources if source.partition}
    lasts += [max(days, default=None) for days in held.values()]
    last = day or min(max(filter(None, lasts), default=today), today)
    first = last - timedelta(settings.window_days - 1) if settings.window_days else date.min
    for source, days in held.items():
        if wanted := {each for each in days if first <= each <= last}:
            tables[source] = _read(source, zone, wanted, dropped)

    earlier: list[pa.Table] = []
    if settings.window_days and needs_dates(settings):
        for table in _before(first, tables.values(), held, zone):
            earlier.append(item_spans(Events.of(_remembered(table, forgotten, Counter()))))

    for source, table in tables.items():
        outside = Counter[str]() if source.partition else dropped  # other partitions are not this run's to report
        table = without(table, pc.less(table[_DAY], first).fill_null(False), "before_window", outside)
        table = without(table, pc.greater(table[_DAY], last).fill_null(False), "after_day", outside)
        table = _remembered(table, forgotten, dropped)
        if catalogue is not None and len(table) and len(tables) > 1:
            listed, own = catalogue["item_id"].combine_chunks(), table["item"].unique().cast(pa.large_string())
            match_ids(f"source {source.name}", own, listed, settings.min_catalogue_match)
        tables[source] = table
    if not any(map(len, tables.values())):
        span = f"up to {last}" if first == date.min else f"from {first} to {last}"
        raise CovisitError(
            f"No events {span}. Rows dropped: {counted(dropped) or 'none'}. Check the day and the sources."
        )
    met = [table[_DAY].unique().to_pylist() for table in tables.values()]
    parts = [as_sourced(tables[source], source, settings) for source in settings.sources if source in tables]
    events = replace(Events.of(pa.concat_tables(parts, promote_options="permissive")), earlier=tuple(earlier))
    return events, last, Loaded((), len(events), len(set().union(*met)), sum(map(len, met)), dict(+dropped))


def _before(first: date, read: Iterable[pa.Table], held: dict[Source, set[date]], timezone: str) -> Iterator[pa.Table]:
    """The events before the window: among those that are read already, and in the partitions that are not."""
    yield from filter(len, (table.filter(pc.less(table[_DAY], first)) for table in read))
    for source, days in held.items():
        if wanted := {day for day in days if day < first}:
            reader = EventReader(source, timezone, wanted)
            tables = (table.filter(pc.less(reader.days(table), first)) for table in reader.events())
            yield from filter(len, regrouped(conform(table, schema_of(source)) for table in tables))


def _remembered(table: pa.Table, forgotten: Forgotten, dropped: Counter[str]) -> pa.Table:
    if not forgotten.digests:
        return table
    theirs = [user for user in table["user"].unique().drop_null().to_pylist() if user in forgotten]
    return without(table, pc.is_in(table["user"], pa.array(theirs, pa.string())), "forgotten", dropped)


def _read(source: Source, timezone: str, days: set[date] | None, dropped: Counter[str]) -> pa.Table:
    reader, schema = EventReader(source, timezone, days), schema_of(source)
    whole = pa.concat_tables(
        conform(table, schema).append_column(_DAY, reader.days(table)) for table in reader.events()
    )
    dropped.update(reader.dropped)
    return whole


def _hive_type(kind: pa.DataType) -> str:
    return _TYPES.get(str(kind).partition("[")[0].partition("(")[0], "STRING")
