"""The steps of a local run, in order."""

import json
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from covisit import config, files, stores
from covisit.drafts import replacing
from covisit.local import inputs, stored
from covisit.local.release import Listed, Release
from covisit.memory.interactions import prepare
from covisit.memory.model import Model
from covisit.settings import Settings
from covisit.settings.home import folder, locked
from covisit.steps import upgrade
from covisit.stores import lag, loaded
from covisit.warehouse import erasures, gate, records
from covisit.warehouse.build import Build, Published
from covisit.warehouse.ledger import Entry, stamp
from covisit_spark.errors import CovisitError
from covisit_spark.figures import Bots, Figures
from covisit_spark.runtime.forgotten import Forgotten
from covisit_spark.runtime.match import warn_of_unknown_pins
from covisit_spark.settings.inputs import Source


@dataclass
class Clock:
    on_end: Callable[[str, float], object] = lambda step, seconds: None
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.seconds[name] = round(time.monotonic() - started, 2)
        self.on_end(name, self.seconds[name])


def fit(settings: Settings, day: date | None, clock: Clock) -> tuple[Model, Figures]:
    """The model, which has counted nothing yet, and the figures of what was read."""
    inputs.require_local(settings)
    with clock.step("events"):
        settings = files.with_times(settings)
        files.warn_of_idle(settings, bool(settings.catalogue))
        catalogue, attributes = inputs.read_catalogue(settings)
        events, day, read = inputs.read_window(settings, day, _forgotten(settings), catalogue)
    with clock.step("basic"):
        log = prepare(events, catalogue, settings, day)
        warn_of_unknown_pins(log.settings, log.item_ids)
        pi = log.totals.derived_pi if settings.pi is None else settings.pi
        figures = Figures(**vars(read), **vars(log.totals), bots=log.bots, pi=pi, attributes=attributes)
    return Model(log, log.settings.method), replace(figures, types=log.types)


def run(
    settings: Settings, day: date | None, clock: Clock, on_publish: Callable[[], object] = lambda: None
) -> tuple[Release, Entry, Published]:
    """Build the lists, gate them and load the store. As in the DAG, an older day does not replace a newer one.

    `on_publish` is called once the lists have passed, and before the store switches to them.
    """
    store = None if settings.serving.store == "none" else stores.open_store(settings)
    held = store and store.release()  # which refuses a newer format before any work
    upgrade.home()
    if store:
        erasures.adopt(settings.database, store.forgotten())
    last = _last(settings)
    live = held or last
    model, figures = fit(settings, day, clock)
    if live and day is None:
        gate.require_recent(settings, model.log.day, live.ds, last)
    settings, ds = model.log.settings, model.log.day.isoformat()
    build_id = f"{model.log.day:%Y%m%d}{lag.LOCAL}{secrets.token_hex(5)}"
    build, release = Build(build_id, build_id, ds, "build", stamp(), settings), Release(model, {})
    with clock.step("svd"):
        figures = replace(figures, singular_values=tuple(model.fill_index.values.tolist()))
    if settings.prediction.learns:
        with clock.step("ranker"):
            figures = replace(figures, training=model.training)
    for definition in settings.definitions:
        with clock.step(f"lists.{definition.name}" if definition.recipe else definition.step):
            release.lists[definition.name] = Listed(definition, model.made(definition), build)

    is_older = bool(live and live.ds > ds and not settings.scratch)
    figures, refusal = gate.judge(build, figures, release.counts(), None if is_older else last)
    if refusal:
        raise CovisitError(refusal)
    entry = Entry.of(build, "archived" if is_older else "published", figures, build_id)
    if live and is_older:
        return release, entry, Published("archived", live.ds, live.build_id)
    # The home's records come first, as the DAG's build log does, so that commands find the store however this ends.
    on_publish()
    _record_live(settings, entry)
    if store:
        with clock.step("serve"), locked(f"{settings.database}.serve"):
            loaded.note(settings)
            live_release = stores.Release(build_id, build_id, ds)
            stores.open_store(settings).load(live_release, stored.records(release), forgotten=_forgotten(settings))
    return release, entry, Published("published", ds, build_id)


def live_model(settings: Settings) -> tuple[Model, Entry]:
    """The model of the live lists, made again from the files."""
    last = _last(settings)
    assert last
    model, figures = fit(settings, date.fromisoformat(last.ds), Clock())
    if (figures.events, figures.pairs) != (last.figures.events, last.figures.pairs):
        raise CovisitError(f"The events have changed since the lists of {last.ds} were built. Run them again first.")
    return model, last


def _forgotten(settings: Settings) -> Forgotten:
    return erasures.hashes_of(settings, has_tables=False).forgotten


def _record_live(settings: Settings, entry: Entry) -> None:
    """The record names no user, so that erasure can pass it by."""
    paths = tuple(Source(path=source.path) for source in settings.sources)
    inputs_only = Settings(sources=paths, catalogue=settings.catalogue)  # which the next run's gate compares
    kept = replace(entry, settings=config.stored(inputs_only), figures=replace(entry.figures, bots=Bots()))
    with replacing(_record(settings)) as draft:
        draft.write_text(json.dumps(records.dump(kept)))
    lag.note_live(settings.database, entry.release_id)


def _last(settings: Settings) -> Entry | None:
    """The live release, if a local run made it."""
    return records.parse(Entry, json.loads(_record(settings).read_bytes())) if lag.is_local(settings.database) else None


def _record(settings: Settings) -> Path:
    return folder("local") / f"{settings.database}.json"
