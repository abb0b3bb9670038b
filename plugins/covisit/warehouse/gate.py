"""The quality gate's verdict on what was counted in a build's lists."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from datetime import date

from covisit.settings import Limits, Settings
from covisit.settings.lists import why_empty
from covisit.warehouse.build import Build
from covisit.warehouse.ledger import Entry
from covisit_spark.errors import CovisitError
from covisit_spark.figures import Evidence, Figures
from covisit_spark.settings.lists import PER_GROUP, Grouping

_UNFIT = "No setting waives this. Check the logs, the catalogue and the rules."
_DRIFTED = "If the change is real, widen that limit or turn off check.enforce."
_CUT_OFF = "The catalogue may be cut off: export it again. If those items are really gone, widen that limit."
_RULES = {
    "own_item": "hold their own item",
    "own_family": "hold a variant of their own item",
    "already_seen": "hold an item that the user has seen",
    "repeated": "repeat an item",
    "ineligible": "hold an ineligible item",
    "other_group": "break the `same` rule",
    "alike": "break the `differ` rule",
    "not_finite": "have no finite score",
    "misranked": "have a wrong rank",
}


def require_recent(settings: Settings, last_event_day: date, live_ds: str, last: Entry | None) -> None:
    """Stop a run that was given no day, if its events end before those of the live lists did.

    A scratch build may be of any files, so it is stopped only if the `last` build read the same.
    """
    if last_event_day.isoformat() < live_ds and (not settings.scratch or _read_the_same(settings, last)):
        raise CovisitError(
            f"The events end on {last_event_day}, but the lists of {live_ds} are live, so nothing was built. "
            f"The export may be cut off: export it again. If it is whole, give the day, as in --date {live_ds}."
        )


def judge(
    build: Build, figures: Figures, counts: dict[str, Counter[str]], earlier: Entry | None
) -> tuple[Figures, str | None]:
    """The figures made whole, and why the build must not be published, if so.

    `counts` are check.sql's, by list. `earlier` is the release to compare with.
    """
    settings, figures = build.settings, _measured(figures, counts)
    baseline = None if settings.scratch else earlier
    charts = [each.name for each in settings.definitions if each.shape == PER_GROUP]
    broken, empty = _broken_rules(counts), emptied(figures, baseline, charts)
    cut_off = catalogue_loss(settings, figures, earlier)
    drift = [] if empty else past_limits(figures, baseline, settings.check)
    faults = (*broken, *empty, *cut_off, *drift)
    figures = replace(figures, faults=(*faults, *_idle_lists(settings, figures, baseline)))
    # A trial on a file, in a database of its own, shows whatever the file gives, unless that had given lists.
    is_trial = settings.scratch and settings.database.endswith("_scratch")
    had_lists = earlier is not None and _read_the_same(settings, earlier) and not emptied(earlier.figures, None)
    if broken or (empty and (had_lists or not is_trial)):
        fix = _UNFIT
    elif cut_off and (settings.check.enforce or is_trial):
        fix = _CUT_OFF
    elif drift and settings.check.enforce and not build.rollback:
        fix = _DRIFTED
    else:
        return figures, None
    return figures, f"The lists of {build.ds} were not published: {'; '.join(faults)}. {fix}"


def _measured(figures: Figures, counts: dict[str, Counter[str]]) -> Figures:
    first, *_, items = counts.values()
    return replace(
        figures,
        rows={name: found["row_count"] for name, found in counts.items()},
        evidence={name: _evidence(found) for name, found in counts.items() if found is not items},
        coverage=first["covered"] / max(items["eligible"], 1),
        fill_share=first["filled"] / max(first["warm"], 1),
        churn=first["changed"] / first["compared"] if first["compared"] else None,
    )


def _evidence(found: Counter[str]) -> Evidence:
    filled = found["row_count"] - found["counted"] - found["placed"] if "counted" in found else 0
    mean = found["co"] / found["counted"] if found["counted"] else None
    return Evidence(found["key_count"], filled, found["single"], mean)


def _broken_rules(counts: dict[str, Counter[str]]) -> list[str]:
    return [
        f"{found[rule]:,} rows of {name} {wording}"
        for name, found in counts.items()
        for rule, wording in _RULES.items()
        if found[rule]
    ]


def emptied(figures: Figures, baseline: Entry | None, charts: Collection[str] = ()) -> list[str]:
    """A chart may empty, since on a quiet week nothing rises."""
    if not next(iter(figures.rows.values())):
        return ["the build is empty: no item has a list"]
    before = baseline.figures.rows if baseline else {}
    return [
        f"{name} is empty, and had {before[name]:,} rows"
        for name, rows in figures.rows.items()
        if not rows and before.get(name) and name not in charts
    ]


def catalogue_loss(settings: Settings, figures: Figures, earlier: Entry | None) -> list[str]:
    """A scratch build may be of any files, so it is compared only with one of the same, whose events it still has."""
    if earlier is None or not (settings.catalogue and earlier.build.settings.catalogue):
        return []
    limit = settings.check.max_catalogue_loss
    has_lost_events = figures.events < (1 - limit) * earlier.figures.events
    if settings.scratch and (has_lost_events or not _read_the_same(settings, earlier)):
        return []
    before, now = earlier.figures.rows["items"], figures.rows["items"]
    if before - now <= limit * before:
        return []
    return [
        f"the catalogue lost {1 - now / before:.1%} of its items since {earlier.ds}, from {before:,} to {now:,} "
        f"(check.max_catalogue_loss allows {limit:.1%})"
    ]


def _read_the_same(settings: Settings, earlier: Entry | None) -> bool:
    return earlier is not None and _inputs(settings) == _inputs(earlier.build.settings)


def _inputs(settings: Settings) -> list[tuple[str | None, str | None]]:
    return [(each.table, each.path) for each in (*settings.sources, settings.catalogue) if each]


def _idle_lists(settings: Settings, figures: Figures, baseline: Entry | None) -> list[str]:
    """Item lists that have no rows, and had none. They stop nothing."""
    before = baseline.figures.rows if baseline else {}
    empty = [each for each in settings.definitions if not (figures.rows[each.name] or before.get(each.name))]
    return [why_empty(each, settings.sources) for each in empty if isinstance(each.recipe, Grouping)]


def past_limits(figures: Figures, baseline: Entry | None, limits: Limits) -> list[str]:
    measured = {"max_fill_share": (figures.fill_share, "fill makes up {:.1%} of the lists")}
    if baseline:
        before, since = baseline.figures, f"since {baseline.ds}"
        # A window that is still growing gains events without its days changing, and the other way round.
        ratio = figures.events / before.events
        change = min(abs(ratio - 1), abs(ratio * before.days / figures.days - 1)) if ratio > 1 else 1 - ratio
        was, now = before.coverage or 0, figures.coverage or 0
        measured |= {
            "max_events_change": (
                change,
                f"events changed by {{:.1%}} {since}, from {before.events:,} to {figures.events:,}",
            ),
            "max_coverage_change": (
                abs(now - was),
                f"coverage changed by {{:.1%}} {since}, from {was:.1%} to {now:.1%}",
            ),
            "max_churn": (figures.churn, f"churn is {{:.1%}} {since}"),
        }
    return [
        f"{wording.format(value)} (check.{name} allows {getattr(limits, name):.1%})"
        for name, (value, wording) in measured.items()
        if (value or 0) > getattr(limits, name)
    ]
