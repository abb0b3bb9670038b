"""A build as one self-contained HTML file: its figures, and some of its lists."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from covisit.explain.facts import Listed, mentioned
from covisit.explain.reader import ReleaseReader, place_of
from covisit.page import html, plots
from covisit.warehouse import hive
from covisit.warehouse.ledger import Entry, Ledger
from covisit_spark.settings.lists import ALL

Samples = dict[str, list[Listed]]
_LISTS, _PLACES = 4, 10


def sample(table: pa.Table) -> Samples:
    """The heads of a few lists, from a table in order of owner and rank.

    They are spread evenly, so that they show the usual list. The most recommended items, or a chart of all items,
    come before them.
    """
    owner = table.column_names[0]
    owners = table[owner].filter(pc.equal(table["rank"], 1))
    chosen = [owners[len(owners) * (2 * n + 1) // (2 * _LISTS)].as_py() for n in range(_LISTS) if len(owners)]
    if owner == "item_id":
        counts = table.group_by("similar_id").aggregate([([], "count_all")])
        best = counts.sort_by([("count_all", "descending"), ("similar_id", "ascending")])["similar_id"][:_LISTS]
        chosen = best.to_pylist() + chosen
    elif owner == "group_id":
        chosen = [ALL, *chosen[1:]]
    samples: Samples = {owner_id: [] for owner_id in chosen}
    for row in table.filter(pc.is_in(table[owner], pa.array(chosen, pa.string()))).to_pylist():
        samples[row[owner]].append(place_of(row))
    return {owner_id: listed[:_PLACES] for owner_id, listed in samples.items() if listed}


def write(file: Path, entry: Entry, ledger: Ledger, samples: Mapping[str, Samples], seconds: dict[str, float]) -> None:
    """`samples` are by the name of their list."""
    settings, shown = entry.build.settings, [pair for sample in samples.values() for pair in sample.items()]
    with hive.connect(settings) as warehouse:
        items = ReleaseReader(warehouse, entry).items(
            {key for key, _ in shown} | mentioned(*(listed for _, listed in shown))
        )
    # Scratch builds may be of unrelated files, and one day makes no plot.
    drawn = [] if settings.scratch else [plot for plot in plots.daily(ledger) if plot.first != plot.last]
    values = {"samples": samples, "items": items, "plots": drawn, "seconds": seconds}
    file.write_text(html.render("report.html", release=entry, settings=settings, **values), "utf-8")
