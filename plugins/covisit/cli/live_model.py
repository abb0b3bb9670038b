"""The recommender of the live lists, for a command."""

from dataclasses import replace
from tempfile import TemporaryFile

from covisit.cli import warehouses
from covisit.memory import archive
from covisit.memory.recommender import Recommender
from covisit.settings import Settings
from covisit.steps import served_model
from covisit.stores import Store, pieces
from covisit.stores.base import MODEL
from covisit.warehouse.build_log import BuildLog


def live_model(settings: Settings, store: Store | None) -> Recommender:
    """From the store if that has it, and otherwise from the tables. Pins and boosts that have ended are left out."""
    held = store.held() if store else None
    if store and held and MODEL in held.kinds:
        with TemporaryFile() as file, archive.intact("The store's model", "`covisit catch-up` loads it again."):
            pieces.join(lambda keys: store.read_text(MODEL, keys)[1], file)
            model = Recommender.of(archive.read(file))
    else:
        with warehouses.opened(settings) as warehouse:
            live = BuildLog.open(warehouse).require_live(settings.database)
            model = Recommender.of(warehouse.on_engine(lambda engine: served_model.read_parts(engine, live)))
    return replace(model, settings=model.settings.on(model.settings.today))
