"""Where an erasure looks, and what it reports."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from covisit import config
from covisit.settings import Serving, Settings
from covisit.settings.home import home
from covisit.warehouse.base import Warehouse
from covisit.warehouse.build_log import BuildLog
from covisit.warehouse.erasures import twin_of


@dataclass
class Report:
    """It names no user, since it goes to XCom and logs."""

    #: How many rows, records or mentions went from each place.
    removed: dict[str, int] = field(default_factory=dict)
    not_reached: list[str] = field(default_factory=list)

    def add(self, place: str, count: int) -> None:
        self.removed[place] = self.removed.get(place, 0) + count


@dataclass(frozen=True)
class Database:
    """One database in one warehouse."""

    warehouse: Warehouse
    build_log: BuildLog

    @property
    def settings(self) -> Settings:
        return self.warehouse.settings


def databases_of(warehouses: Sequence[Warehouse]) -> list[Database]:
    """The settings' database in each warehouse, and then its twin, as `twin_of` names it.

    The last warehouse always has both, so that a store is found even if nothing there has built it.
    """
    settings = warehouses[0].settings
    twin_name = twin_of(settings.database)
    last = last_used(twin_name) or Settings(serving=Serving("none"))
    twin_settings = replace(settings, database=twin_name, sources=last.sources, serving=last.serving)
    own = [Database(warehouse, BuildLog.open(warehouse)) for warehouse in warehouses]
    twin_warehouses = (warehouse.with_settings(twin_settings) for warehouse in warehouses)
    *twins, last_twin = (Database(warehouse, BuildLog.open(warehouse)) for warehouse in twin_warehouses)
    return [*own, *(twin for twin in twins if twin.build_log.entries), last_twin]


def last_used(database: str) -> Settings | None:
    """The settings with which a command of this home last built a database."""
    file = home() / "recommenders" / f"{database}.yaml"
    return config.load(file) if file.exists() else None
