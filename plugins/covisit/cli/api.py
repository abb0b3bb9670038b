"""`covisit api`."""

import logging
import os
from typing import TYPE_CHECKING, Annotated

import typer

from covisit.cli import configs, options
from covisit.cli.console import progress, results, show_log
from covisit.settings import Settings
from covisit_spark.errors import CovisitError

if TYPE_CHECKING:
    from covisit.api.watcher import ReleaseWatcher


def api(
    config_file: options.Config = None,
    name: options.Name = None,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs COVISIT_API_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port; 0 for any free one.")] = 8000,
) -> None:
    """Answer over HTTP from the serving store: stored lists, and lists for a cart or a visit. It needs no JVM."""
    from covisit.api import server
    from covisit.api.app import create_app
    from covisit.api.auth import TOKEN_VARIABLE

    settings = configs.published_settings(config_file, name)
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    with server.bind(host, port, token) as listener:
        watcher = _start_watcher(settings)
        show_log(logging.getLogger("covisit.api"))
        app = create_app(watcher, token, host)
        listener.listen()
        url_host = f"[{host}]" if ":" in host else host
        results.print(f"The API is at http://{url_host}:{listener.getsockname()[1]}")
        server.serve(app, listener)


def _start_watcher(settings: Settings) -> "ReleaseWatcher":
    """Open the store and load its model. Warn if the API cannot answer every request yet."""
    from covisit.api.errors import Unavailable
    from covisit.api.watcher import ReleaseWatcher
    from covisit.embedded import session
    from covisit.stores import open_store

    if settings.serving.store != "sqlite" and not session.choose_airflow():
        # Outside a task, Airflow looks for connections in its database only if it takes the process for a server.
        os.environ.setdefault("_AIRFLOW_PROCESS_CONTEXT", "server")
    watcher = ReleaseWatcher(open_store(settings), settings)
    progress.print(f"Reading {settings.database} from the serving store")
    watcher.start()
    if isinstance(watcher.error, CovisitError):  # unlike an outage, it will not pass
        raise watcher.error
    try:
        watcher.require_health()
        if not watcher.current().model:
            progress.print(f"Warning: the store has only stored lists. {configs.how_to_catch_up(settings)}")
    except Unavailable as error:
        progress.print(f"Warning: {error} Until then, requests get 503.")
    return watcher
