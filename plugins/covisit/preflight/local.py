"""Checks of the files on this machine. They need no JVM."""

from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from covisit import files
from covisit.preflight import window
from covisit.preflight.match import require_match
from covisit.preflight.report import Report
from covisit.settings import Settings, cost
from covisit_spark.errors import CovisitError
from covisit_spark.settings.inputs import Source


def check(settings: Settings, report: Report) -> None:
    surveys = _survey_sources(settings, report)
    listed = _read_catalogue(settings, report)
    counted = {source: survey for source, survey in surveys.items() if not survey.needs_spark}
    if counted:
        found = _window(settings, counted, with_items=listed is not None)
        for source in counted if listed is not None else ():
            match = partial(require_match, found.items[source], listed, settings.min_catalogue_match)
            report.test(f"match of {source.name}", match)
    if len(counted) == len(settings.sources):
        report.test("cost", partial(_cost, settings, found.totals))
    elif not report.faults:
        report.skip("cost", "a run estimates it before counting, since only Spark can read every source")


def _survey_sources(settings: Settings, report: Report) -> dict[Source, files.Survey]:
    surveys = {}

    def read(source: Source) -> str:
        surveys[source] = files.survey(source, settings.timezone, settings.max_user_items)
        for line in surveys[source].lines():
            report.say(line)
        return "can be read"

    for source in settings.sources:
        if source.is_local:
            report.test(f"source {source.name}", partial(read, source))
    return surveys


def _read_catalogue(settings: Settings, report: Report) -> pa.ChunkedArray | None:
    """The ids of a catalogue that is a local file."""
    ids = None

    def read() -> str:
        nonlocal ids
        if settings.catalogue is None:
            settings.require_attributes([])
            return "none, so every item with events is eligible"
        table = files.read_catalogue(settings.catalogue)
        ids, attributes = table["item_id"].unique(), table.column_names[2:]
        settings.require_attributes(attributes)
        eligible = pc.count_distinct(table["item_id"].filter(table["eligible"])).as_py()
        if not eligible:
            raise CovisitError("No item is eligible, so every list would be empty. Check its `eligible` column.")
        return f"{len(ids):,} items, {eligible:,} eligible; attributes: {', '.join(attributes) or 'none'}"

    if settings.catalogue is None or settings.catalogue.is_local:
        report.test("catalogue", read)
    return None if ids is None else pa.chunked_array([ids])


def _window(settings: Settings, surveys: dict[Source, files.Survey], with_items: bool) -> window.Window:
    last_day = max((survey.last_day for survey in surveys.values() if survey.last_day), default=None)
    if with_items or len(surveys) > 1 or (settings.window_days and last_day):
        return window.measure(settings, list(surveys), last_day)
    (survey,) = surveys.values()  # which saves reading it again
    return window.Window({name: getattr(survey, name) for name in ("users", "items", "pairs", "work")}, {})


def _cost(settings: Settings, totals: dict[str, int]) -> str:
    if not totals["pairs"]:
        raise CovisitError(f"Every user has over {settings.max_user_items} items. Raise max_user_items.")
    costs = cost.estimate(settings, **totals)
    total, cause = sum(costs.values()), max(costs, key=lambda name: costs[name])
    finding = (
        f"{totals['users']:,} users, {totals['items']:,} items and {totals['pairs']:,} pairs take about "
        f"{total:.2g} steps, {costs[cause] / total:.0%} of them for {cause}; max_work is {settings.max_work:.2g}"
    )
    if total > settings.max_work:
        fix = "Lower max_user_items or window_days" if cause == "counting" else f"Change {cause}"
        raise CovisitError(f"{finding}. {fix}, or raise max_work.")
    return finding
