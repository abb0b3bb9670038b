"""A build as one self-contained HTML file: its figures, and some of its lists. It is safe to pass on."""

from collections.abc import Callable, Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from covisit.explain.facts import Item, Listed, mentioned
from covisit.explain.reader import place_of
from covisit.files.shown import shown_attributes
from covisit.page import html, plots
from covisit.warehouse.build_log import BuildLog, LogEntry
from covisit_spark.settings.lists import ALL, PER_ITEM, PER_USER, Shape

Samples = dict[str, list[Listed]]
#: Gives those of some ids that are items.
Find = Callable[[Iterable[str]], dict[str, Item]]
_LISTS = 4
_PLACES = 10


def sample(shape: Shape, tables: Iterable[pa.Table], keys: int) -> Samples:
    """What the report shows of a list, from its tables in order of owner and rank, which are read several times.

    `keys` is how many owners have a list. No user's list is shown, since even without their id it could tell who
    they are, and what they bought. In its place are the items that the most users are offered.
    """
    if shape == PER_USER:
        offered = _most_listed(tables, shape, _PLACES)
        places = [Listed(rank, item, users, "") for rank, (item, users) in enumerate(offered.items(), 1)]
        return {ALL: places} if places else {}
    usual = _evenly_spread(tables, shape, keys)
    chosen = [*_most_listed(tables, shape, _LISTS), *usual] if shape == PER_ITEM else [ALL, *usual[1:]]
    samples: Samples = {key: [] for key in chosen}
    for table in tables:
        for row in table.filter(pc.is_in(table[shape.key], pa.array(chosen, pa.string()))).to_pylist():
            samples[row[shape.key]].append(place_of(row))
    return {key: listed[:_PLACES] for key, listed in samples.items() if listed}


def _evenly_spread(tables: Iterable[pa.Table], shape: Shape, keys: int) -> list[str]:
    """A few owners from across the tables, whose lists show the usual one."""
    places = [keys * (2 * n + 1) // (2 * _LISTS) for n in range(_LISTS)]
    chosen = list[str]()
    passed = 0
    for table in tables:
        owners = table[shape.key].filter(pc.equal(table["rank"], 1))
        chosen += [owners[place - passed].as_py() for place in places if 0 <= place - passed < len(owners)]
        passed += len(owners)
    return chosen


def _most_listed(tables: Iterable[pa.Table], shape: Shape, most: int) -> dict[str, int]:
    """The items that are in the most lists, each with the number of those."""
    counts = pa.table({"id": pa.array([], pa.string()), "count": pa.array([], pa.int64())})
    for table in tables:
        more = pa.table(table[shape.listed].value_counts().flatten(), schema=counts.schema)
        summed = pa.concat_tables([counts, more]).group_by("id").aggregate([("count", "sum")])
        counts = summed.rename_columns(counts.column_names)
    best = counts.sort_by([("count", "descending"), ("id", "ascending")])[:most]
    return dict(zip(best["id"].to_pylist(), best["count"].to_pylist(), strict=True))


def render(
    entry: LogEntry, build_log: BuildLog, samples: Mapping[str, Samples], find: Find, seconds: dict[str, float]
) -> str:
    """`samples` are by the name of their list."""
    settings = entry.build.settings
    shown = [pair for sample in samples.values() for pair in sample.items()]
    items = find({key for key, _ in shown} | mentioned(*(listed for _, listed in shown)))
    # Scratch builds may be of unrelated files, and one day makes no plot.
    drawn = [] if settings.scratch else [plot for plot in plots.daily(build_log) if plot.first != plot.last]
    public = shown_attributes([column.name for column in entry.figures.attributes], settings.serving.attributes)
    values = {"samples": samples, "items": items, "public": public, "plots": drawn, "seconds": seconds}
    return html.render("report.html", release=entry, settings=settings, **values)
