"""Which warehouse has a database's live lists. The home notes the one that published last."""

from pathlib import Path

from covisit.drafts import replacing
from covisit.settings import Settings
from covisit.settings.home import folder, home
from covisit.warehouse.base import Warehouse
from covisit.warehouse.hive import HiveWarehouse

LOCAL = "local"
HIVE = HiveWarehouse.name


def open_warehouse(settings: Settings, name: str | None = None) -> Warehouse:
    """The warehouse of that name; by default, the one that published last."""
    if (name or last_publisher(settings.database)) == LOCAL:
        from covisit.warehouse.local.warehouse import LocalWarehouse  # and with it DuckDB

        return LocalWarehouse(settings)
    return HiveWarehouse(settings)


def last_publisher(database: str) -> str:
    """Until one has published, Hive, unless the home has had only local builds."""
    if _note(database).exists():
        return _note(database).read_text()
    has_only_local = (home() / "local" / database).exists() and not has_embedded_hive()
    return LOCAL if has_only_local else HIVE


def note_publisher(database: str, name: str) -> None:
    folder("live")
    with replacing(_note(database)) as draft:
        draft.write_text(name)


def has_embedded_hive() -> bool:
    return (home() / "warehouse").exists()


def _note(database: str) -> Path:
    return home() / "live" / f"{database}.warehouse"
