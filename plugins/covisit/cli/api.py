"""`covisit api`."""

import logging
import os
from typing import Annotated

import typer

from covisit.cli import configs, options
from covisit.cli.console import progress, results, show_log
from covisit_spark.errors import CovisitError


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
    from covisit.api.gate import TOKEN
    from covisit.api.live import Live, Unavailable
    from covisit.embedded import session
    from covisit.stores import open_store

    settings, token = configs.published_settings(config_file, name), os.environ.get(TOKEN, "").strip()
    with server.bind(host, port, token) as listener:
        if settings.serving.store != "sqlite" and not session.choose_airflow():
            # Outside a task, Airflow looks for connections in its database only if it takes the process for a server.
            os.environ.setdefault("_AIRFLOW_PROCESS_CONTEXT", "server")
        live = Live(open_store(settings), settings)
        progress.print(f"Reading {settings.database} from the serving store")
        live.start()
        if isinstance(live.fault, CovisitError):  # unlike an outage, it will not pass
            raise live.fault
        try:
            live.require_health()
            if not live.current().model:
                progress.print(f"Warning: the store has only stored lists. {configs.how_to_catch_up(settings)}")
        except Unavailable as error:
            progress.print(f"Warning: {error} Until then, requests get 503.")
        show_log(logging.getLogger("covisit.api"))
        app = create_app(live, token, host)
        listener.listen()
        results.print(f"The API is at http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        server.serve(app, listener)
