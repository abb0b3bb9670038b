"""Checks of the files on this machine. They need no JVM."""

from datetime import date
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from covisit import files
from covisit.files.events import EventReader
from covisit.preflight.hints import hints
from covisit.preflight.report import Report
from covisit.preflight.survey import Counts, tally
from covisit.settings import Settings, cost
from covisit_spark.errors import CovisitError
from covisit_spark.runtime.match import match_ids
from covisit_spark.runtime.window import Window


def check(settings: Settings, report: Report) -> pa.Array | None:
    """Returns the ids of a catalogue that is a local file."""
    counted: dict[str | None, Counts] = {}
    readers: list[EventReader] = []
    with tally(settings.timezone, settings.max_user_items) as events:
        for source in (source for source in settings.sources if source.is_local):
            with report.testing(f"source {source.name}") as passed:
                survey = events.survey(source)
                for line in survey.lines():
                    report.say(line)
                readers.append(survey.log)
                counted |= {source.name: survey.totals} if survey.totals else {}
                passed("can be read")
        if not report.faults:
            report.test("lists", partial(_lists, settings, readers, report))
        listed = _check_catalogue(settings, report)
        last = max((totals.last_day for totals in counted.values() if totals.last_day), default=None)
        first = Window.ending(last, settings.window_days).first if last else date.min
        for name in counted if listed is not None else ():
            match = partial(
                match_ids, f"source {name}", events.items(first, name), listed, settings.min_catalogue_match
            )
            report.test(f"match of {name}", match)
        if len(counted) == len(settings.sources):
            is_known = len(counted) == 1 and first == date.min
            totals = next(iter(counted.values())) if is_known else events.totals(first)
            if early := sum(own.events for own in counted.values()) - totals.events:
                report.say(f"Window   {first} to {last}; {early:,} more rows are dropped as before_window")
            report.test("cost", partial(_cost, settings, totals))
        elif not report.faults:
            report.skip("cost", "a run estimates it before counting, since only Spark can read every source")
    return listed


def _lists(settings: Settings, readers: list[EventReader], report: Report) -> str:
    timed = settings.with_times(lambda source: next(r.chosen.get("time") for r in readers if r.source == source))
    for reader in readers:
        source = next(source for source in timed.sources if source.name == reader.source.name)
        used = [column for role, column in reader.chosen.items() if role != "user"]
        for hint in hints(timed, source, reader.model.columns, used):
            report.say(f"Hint     {hint}")
    files.require_times(settings)
    files.warn_of_unused_settings(settings, bool(settings.catalogue))
    files.require_event_types(timed)
    return ", ".join(definition.name for definition in timed.definitions)


def _check_catalogue(settings: Settings, report: Report) -> pa.Array | None:
    ids = None
    with report.testing("catalogue") as passed:
        if settings.catalogue is None:
            settings.require_attributes([])
            passed("none, so every item with events is eligible")
        elif settings.catalogue.is_local:
            table = files.read_catalogue(settings)
            ids = table["item_id"].unique()
            attributes = table.column_names[2:]
            settings.require_attributes(attributes)
            if not (eligible := pc.count_distinct(table["item_id"].filter(table["eligible"])).as_py()):
                raise CovisitError("No item is eligible, so every list would be empty. Check its `eligible` column.")
            passed(f"{len(ids):,} items, {eligible:,} eligible; attributes: {', '.join(attributes) or 'none'}")
    return ids


def _cost(settings: Settings, totals: Counts) -> str:
    if not totals.pairs:
        raise CovisitError(f"Every user has over {settings.max_user_items} items. Raise max_user_items.")
    counts = f"{totals.users:,} users, {totals.items:,} items and {totals.pairs:,} pairs"
    return f"{counts} take {cost.require_affordable(settings, totals)}"
