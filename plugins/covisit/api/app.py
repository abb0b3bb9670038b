"""The routes."""

from collections.abc import Callable, Coroutine
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.routing import APIRoute
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic_core import to_json
from starlette.requests import ClientDisconnect

from covisit.api import answers, openapi
from covisit.api.auth import HEALTH_PATH, Auth
from covisit.api.errors import Unavailable
from covisit.api.metrics import Metrics
from covisit.api.middleware import RequestMiddleware
from covisit.api.openapi import ERRORS
from covisit.api.schema import MAX_BODY_BYTES, Fault, Listing, LiveRelease, parse_body, parse_query
from covisit.api.watcher import ReleaseWatcher
from covisit.stores.base import MODEL
from covisit_spark.settings.lists import PER_USER

#: No cache may keep a customer's list: it would outlive their erasure, and might be given to someone else.
_NO_CACHING = {"Cache-Control": "private, no-store"}


class _Route(APIRoute):
    """Calls its function with the bare request.

    The routes parse requests themselves, for speed: FastAPI's handling of parameters would take longer than the rest
    of a stored list's answer. So `openapi.py` has to describe what they take.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


def create_app(watcher: ReleaseWatcher, token: str | None = None, host: str = "localhost") -> FastAPI:
    """The API over the watcher's store. `host` is the name that the server listens on.

    Every route runs on the event loop, since making a list takes less time than waiting for a thread may.
    """
    app = FastAPI(title="covisit", version=version("covisit"), docs_url=None, redoc_url=None, redirect_slashes=False)
    metrics = Metrics(watcher)
    app.router.route_class = _Route
    app.add_middleware(RequestMiddleware, auth=Auth(token, host), metrics=metrics)
    described = partial(openapi.route_options, has_token=bool(token))

    @app.get("/v1/lists/{name}", **described(Listing, 400, 404, 422, 503, parameters=openapi.list_parameters()))
    async def stored_list(request: Request) -> Response:
        """The stored list of an item, a user or a group. An unknown key gets the best sellers."""
        query = parse_query(request.scope["query_string"])
        name = request.path_params["name"]
        answer = await watcher.answer(partial(answers.stored_list, watcher, name, query))
        return _json(answer, _NO_CACHING if answers.shape_of(name) == PER_USER else None)

    @app.post("/v1/recommend", **described(Listing, 400, 413, 422, 503, requestBody=openapi.recommend_body()))
    async def recommend(request: Request) -> Response:
        """A list made now, for a user, a cart or a visit. An empty history gets the best sellers."""
        body = parse_body(await _read_body(request))
        answer = await watcher.answer(partial(answers.recommend, watcher, body))
        return _json(answer, _NO_CACHING)

    @app.get("/v1/release", **described(LiveRelease, 503))
    async def release(request: Request) -> Response:
        """What is live."""
        current = watcher.current()
        held = current.held
        has_model = MODEL in held.kinds and not current.model_error
        return _json(held.release._asdict() | {"lists": held.lists, "has_model": has_model})

    @app.get(HEALTH_PATH, responses={503: {"model": Fault, "description": ERRORS[503]}})
    async def health(request: Request) -> Response:
        """Whether the store answers with a whole release. It needs no token, and so names nothing."""
        try:
            watcher.require_health()
        except Unavailable:
            raise Unavailable(f"{ERRORS[503]} The server's log says which.") from None
        return _json({"status": "ok"})

    @app.get("/metrics", response_class=PlainTextResponse, **described(None))
    async def figures(request: Request) -> Response:
        """Figures for Prometheus."""
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(Unavailable)
    async def unavailable(request: Request, error: Unavailable) -> Response:
        return JSONResponse({"detail": str(error)}, 503, {"Retry-After": "1"})

    if token:
        app.openapi()["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return app


def _json(value: Any, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(value), headers=headers, media_type="application/json")


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise HTTPException(413, f"{ERRORS[413]} Send fewer items.")
    except ClientDisconnect:
        raise HTTPException(400, ERRORS[400]) from None
    return bytes(body)
