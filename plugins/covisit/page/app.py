"""The page's web app: who may see what, and what each kind of failure looks like."""

import logging
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep, get_user, requires_access_dag
from airflow.providers.common.compat.sdk import AirflowNotFoundException
from fastapi import Depends, FastAPI, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from pyhive.exc import Error as QueryError
from starlette.exceptions import HTTPException
from thrift.Thrift import TException

from covisit.explain.facts import UnknownItem
from covisit.explain.reader import ReleaseReader
from covisit.page import html, recommenders, screens
from covisit.page.screens import Screen, notice
from covisit.pipeline import waiting_steps
from covisit.settings import Settings
from covisit.warehouse import hive
from covisit.warehouse.build_log import BuildLog
from covisit.warehouse.choice import open_warehouse
from covisit_spark.errors import CovisitError

log = logging.getLogger(__name__)
_HEADERS = {
    "Content-Security-Policy": f"{html.POLICY}; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # users' histories
}
#: A warehouse that hangs holds these threads, and not the API server's own, which tasks need too.
_readers = ThreadPoolExecutor(8, "covisit-page")

# Airflow mounts a plugin's app with no authentication of its own.
app = FastAPI(openapi_url=None, dependencies=[Depends(get_user)])


def _readable_dag_ids(user: GetUserDep) -> list[str]:
    allows = get_auth_manager().is_authorized_dag
    return [
        dag_id
        for dag_id, team in recommenders.dag_teams().items()
        if allows(method="GET", details=DagDetails(id=dag_id, team_name=team), user=user)
    ]


ReadableDagIds = Annotated[list[str], Depends(_readable_dag_ids)]


@app.get("/")
def first(dag_ids: ReadableDagIds) -> Response:
    """Redirect to the first recommender that the user may read."""
    if dag_ids:
        return RedirectResponse(f"{dag_ids[0]}/")
    advice = "Airflow has no covisit DAG that you may read. A new one shows here once Airflow has parsed it."
    return _respond(notice("No recommender yet", advice, 200))


@app.get("/{dag_id}/", dependencies=[Depends(requires_access_dag("GET"))])
@app.get("/{dag_id}/{name}", dependencies=[Depends(requires_access_dag("GET"))])
def show(request: Request, dag_id: str, dag_ids: ReadableDagIds) -> Response:
    """Show the screen of one recommender that the URL names."""
    name = request.path_params.get("name", "")
    settings = recommenders.settings_of(dag_id) if dag_id in dag_ids else None
    if settings is None or name not in screens.SCREENS:
        raise HTTPException(404)
    screen = _read_in_time(settings, name, dict(request.query_params))
    if isinstance(screen, str):
        return RedirectResponse(screen)
    return _respond(screen, dag_id=dag_id, dag_ids=dag_ids, database=settings.database, section=name)


@app.exception_handler(HTTPException)
def refuse(request: Request, error: HTTPException) -> Response:
    """Turn an HTTP error into a page that says what to do about it."""
    status = error.status_code
    home = {"See the recommenders that you may read": f"{request.scope['root_path']}/"}
    # Airflow answers 403 to a token that it cannot verify, as after a change of its key.
    if status == 401 or error.detail == "Invalid JWT token":
        # Airflow's frame may not leave itself, so the login opens in it, and then comes back here.
        back = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        login = {"Log in": html.link(get_auth_manager().get_url_login(), next=back)}
        advice = "You are not logged in to Airflow, or your login has expired."
        return _respond(notice("Log in first", advice, status, links=login))
    if status == 403:
        advice = "This page needs permission to read the DAG. Ask Airflow's administrator for it."
        return _respond(notice("Not yours to see", advice, status, links=home))
    return _respond(notice("No such page", "The address names no recommender or screen.", status, links=home))


def _read_in_time(settings: Settings, name: str, query: dict[str, str]) -> Screen | str:
    """Read a screen in another thread, and give up after hive.page_seconds. PyHive has no timeout of its own."""
    seconds = settings.hive.page_seconds
    reading = _readers.submit(_read, settings, name, query)
    try:
        return reading.result(seconds)
    except TimeoutError:
        reading.cancel()
        advice = f"It had not answered after {seconds:g} seconds. If it is only slow, raise hive.page_seconds."
        return notice("The warehouse takes too long", advice, 504)


def _read(settings: Settings, name: str, query: dict[str, str]) -> Screen | str:
    """Read a screen from the warehouse. A failure becomes a notice, and a string is a URL to redirect to."""
    try:
        with open_warehouse(settings) as warehouse:
            build_log = BuildLog.open(warehouse)
            if build_log.live is None:
                return screens.unpublished(build_log)
            if name in screens.USING_SIM:
                waiting_steps.complete(warehouse, build_log.live)
            return screens.SCREENS[name](ReleaseReader(warehouse, build_log.live), build_log, query)
    except UnknownItem as error:
        return notice("Unknown item", str(error), 404)
    except CovisitError as error:
        return notice("That cannot be shown", str(error), 400)
    except (TException, OSError, EOFError, AirflowNotFoundException) as error:
        advice = f"Check the Airflow connection {settings.hive.conn_id}. “covisit up” starts the embedded warehouse."
        return notice("The warehouse does not answer", advice, 503, hive.reason(error))
    except QueryError as error:
        log.exception("A query of the covisit page failed")
        return notice("The warehouse refused a query", "The API server's log has more.", 502, hive.reason(error))


def _respond(screen: Screen, **frame: Any) -> Response:
    return HTMLResponse(html.render(screen.template, **frame, **screen.values), screen.status, _HEADERS)
