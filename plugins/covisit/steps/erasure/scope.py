"""Where an erasure looks, and what it reports."""

from dataclasses import dataclass, field, replace

from covisit import config
from covisit.settings import Serving, Settings
from covisit.settings.home import home
from covisit.warehouse.erasures import twin_of
from covisit.warehouse.ledger import Ledger
from covisit.warehouse.releases import read_ledger


@dataclass
class Report:
    """It names no user, since it goes to XCom and logs."""

    #: How many rows, records or mentions went from each place.
    removed: dict[str, int] = field(default_factory=dict)
    not_reached: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Database:
    settings: Settings
    #: None where there are no tables to erase, as in a home that has had only local runs.
    ledger: Ledger | None


def databases_of(settings: Settings, has_warehouse: bool = True) -> list[Database]:
    """The settings' database, and its twin: that of the config's trials on INPUT files, or the other way round."""
    last = last_used(twin_of(settings.database)) or Settings(serving=Serving("none"))
    twin = replace(settings, database=twin_of(settings.database), sources=last.sources, serving=last.serving)
    if not has_warehouse:
        return [Database(settings, None), Database(twin, None)]
    trials = read_ledger(twin)
    return [Database(settings, read_ledger(settings)), Database(twin, trials if trials.entries else None)]


def last_used(database: str) -> Settings | None:
    """The settings with which a command of this home last built a database."""
    file = home() / "recommenders" / f"{database}.yaml"
    return config.load(file) if file.exists() else None
