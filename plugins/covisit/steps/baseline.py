"""Which release a build is compared with: one in the build log, or one that another home has loaded into the store."""

import json
from contextlib import suppress
from dataclasses import replace

from covisit.settings import Settings
from covisit.stores import StoreUnavailable, open_store
from covisit.stores.base import BASELINE
from covisit.warehouse import records
from covisit.warehouse.build import Build
from covisit.warehouse.build_log import BuildLog, LogEntry
from covisit.warehouse.gate import Baseline
from covisit_spark.errors import CovisitError
from covisit_spark.settings.merchandising import SIMILAR_ITEMS, USER_RECOMMENDATIONS
from covisit_spark.settings.reading import horizon

_KEY = "figures"


def baseline_of(build: Build, build_log: BuildLog) -> Baseline | None:
    """The lists that the build would replace, or for an older day, those of the day before."""
    if build.rollback:
        return None
    if build.settings.scratch:
        return live_release(build.settings, build_log)
    foreign = foreign_release(build.settings, build_log)
    if foreign and foreign.ds <= build.ds:
        return foreign
    entry = build_log.baseline(build)
    return Baseline.of(entry) if entry else None


def live_release(settings: Settings, build_log: BuildLog) -> Baseline | None:
    """The lists that visitors are shown."""
    own = Baseline.of(build_log.live) if build_log.live else None
    if settings.scratch and own:  # trials have no order of days
        return own
    return foreign_release(settings, build_log) or own


def newer_release(settings: Settings, build_log: BuildLog, ds: str) -> Baseline | None:
    """Lists of a later day that the store has from elsewhere. They stay."""
    foreign = None if settings.scratch else foreign_release(settings, build_log)
    return foreign if foreign and foreign.ds > ds else None


def foreign_release(settings: Settings, build_log: BuildLog) -> Baseline | None:
    """The store's release, if this warehouse does not have it, and has published nothing in its place."""
    if settings.serving.store == "none":
        return None
    with suppress(StoreUnavailable, CovisitError):  # `serve` reports a store that is down or damaged
        store = open_store(settings)
        release, found = store.read(BASELINE, [_KEY])
        if release is None or release.ds > horizon().date().isoformat():
            return None
        entry = build_log.latest.get(release.build_id)
        live = build_log.live
        if entry:
            # With a live build the log decides, even for an earlier day: the store may have missed a rollback.
            return Baseline.of(entry) if entry.status == "expired" and live is None else None
        if live and live.ds > release.ds:
            return None
        if found:
            return records.parse(Baseline, found[_KEY])
        keys = {name: store.size(name) for name in (SIMILAR_ITEMS, USER_RECOMMENDATIONS)}
        return Baseline(release.build_id, release.ds, keys=keys)
    return None


def store_record(entry: LogEntry) -> list[tuple[str, str]]:
    """What `serve` loads, so that another home can compare its builds with this one."""
    baseline = replace(Baseline.of(entry), inputs=(), release_id=None)
    return [(_KEY, json.dumps(records.dump(baseline)))]
