"""Opening a database's warehouse from a command."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from covisit.embedded import session
from covisit.settings import Settings
from covisit.warehouse import choice
from covisit.warehouse.base import Warehouse


def chosen(settings: Settings, local: bool | None) -> str:
    """The warehouse that --local or --dag names; by default, the one that published last."""
    if local is None:
        return choice.last_publisher(settings.database)
    return choice.LOCAL if local else choice.HIVE


@contextmanager
def opened(settings: Settings, local: bool | None = None) -> Iterator[Warehouse]:
    """For Hive, it starts the embedded warehouse if one is needed. Enter it before Airflow is imported."""
    name = chosen(settings, local)
    session.choose_airflow()  # which has the connection of a Postgres or Redis store
    servers = session.connected(settings) if name == choice.HIVE else nullcontext()
    with servers, choice.open_warehouse(settings, name) as warehouse:
        yield warehouse
