"""Erasing users from every serving store that a database has been loaded into."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from covisit.settings import Serving, Settings
from covisit.settings.home import locked
from covisit.steps import revise
from covisit.steps.erasure.scope import Database, Report, last_used
from covisit.stores import Store, lag, loaded, open_store
from covisit.warehouse.erasures import hashes_of
from covisit_spark.errors import CovisitError


@dataclass(frozen=True)
class LoadedStore:
    settings: Settings
    #: Where only the build log tells of the store: the log's builds.
    builds: Container[str] | None = None
    #: The file in which the home notes it, where today's settings name another store.
    note: Path | None = None

    def open(self) -> Store | None:
        """None if it holds nothing, or if another database has taken its place."""
        store = open_store(self.settings)
        release = store.release()
        if release is None:
            return None
        is_ours = self.builds is None or release.build_id in self.builds or lag.LOCAL in release.build_id
        return store if is_ours else None


def loaded_stores(database: Database) -> list[LoadedStore]:
    """The settings' own store, those that this home has loaded, and those that any build in the log used."""
    settings, ledger = database.settings, database.ledger

    def using(serving: Serving) -> Settings:
        return replace(settings, serving=serving)

    found = [LoadedStore(settings)]
    found += [LoadedStore(using(serving), note=file) for file, serving in loaded.notes(settings.database).items()]
    # The home keeps no note of what an earlier covisit loaded, nor of what another worker of the scheduler did.
    others = [last_used(settings.database), ledger and ledger.live and ledger.live.build.settings]
    earlier = [LoadedStore(using(other.serving)) for other in (*others, Settings()) if other]
    if ledger:
        earlier += [LoadedStore(using(entry.build.settings.serving), ledger.latest) for entry in ledger.entries]
    found += [each for each in earlier if not loaded.is_noted(each.settings)]
    by_place: dict[str, LoadedStore] = {}
    for each in found:
        if each.settings.serving.store != "none":
            by_place.setdefault(loaded.place_of(each.settings), each)
    return list(by_place.values())


def erase(database: Database, users: Sequence[str], report: Report) -> None:
    """Load each store again from itself, without anyone who has been forgotten. One that fails stops no other."""
    failures: list[Exception] = []
    forgotten = hashes_of(database.settings, has_tables=database.ledger is not None).forgotten
    for each in loaded_stores(database):
        try:
            if store := each.open():
                before = store.count(users)
                with locked(f"{database.settings.database}.serve"):
                    revise.reload(store, each.settings, forgotten)
                # What stays is an item or a group of the same id.
                report.removed |= {f"{store.name}: {kind}": n for kind, n in (before - store.count(users)).items()}
            elif (empty := open_store(each.settings)).release() is None:
                with locked(f"{database.settings.database}.serve"):
                    empty.discard_drafts()  # of a first load that was killed
        except (CovisitError, OSError) as error:
            if each.builds is not None:
                report.not_reached.append(f"a store that earlier builds of {each.settings.database} used. {error}")
            elif each.note:
                kind = CovisitError if isinstance(error, CovisitError) else OSError
                failures.append(kind(f"{error}\nThis home has loaded that store. If it is gone, delete {each.note}."))
            else:
                failures.append(error)
    if failures:
        raise failures[0]
