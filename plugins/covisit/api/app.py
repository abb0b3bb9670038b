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

from covisit.api import answers
from covisit.api.gate import HEALTH, Gate, Metrics
from covisit.api.live import Live, Unavailable
from covisit.api.protocol import TOO_LONG
from covisit.api.schema import MOST_BYTES, Fault, Listing, LiveRelease, Lookup, Wanted, lookup_of, wanted_of
from covisit.stores.base import MODEL
from covisit_spark.settings.lists import PER_USER

_FAULTS = {
    400: "The request was cut short, or its address is over 65,535 bytes.",
    401: "The token is missing or wrong.",
    403: "The server has no token, and the Host header is not its own.",
    404: "The live release has no such list.",
    413: f"The body is over {MOST_BYTES:,} bytes.",
    422: "The request is wrong, and `detail` says how.",
    431: TOO_LONG,
    503: "The store is down, empty or damaged, or its model cannot be loaded.",
}
#: No cache may keep a customer's list: it would outlive their erasure, and might be given to someone else.
_PERSONAL = {"Cache-Control": "private, no-store"}


class _Route(APIRoute):
    """Calls its function with the request alone, since solving no dependencies takes as long as a stored list."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


def create_app(live: Live, token: str | None = None, host: str = "localhost") -> FastAPI:
    """Every route runs on the event loop: a list takes less time to make than a thread's turn may take to come."""
    app = FastAPI(title="covisit", version=version("covisit"), docs_url=None, redoc_url=None, redirect_slashes=False)
    metrics = Metrics(live)
    app.router.route_class = _Route
    app.add_middleware(Gate, token=token, host=host, metrics=metrics)
    parameters = [{"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}] + [
        {"name": name, "in": "query", "description": schema["description"], "schema": schema.get("anyOf", [schema])[0]}
        for name, schema in Lookup.model_json_schema()["properties"].items()
    ]
    body = {"required": True, "content": {"application/json": {"schema": Wanted.model_json_schema()}}}

    def described(model: Any, *faults: int, **extra: Any) -> dict[str, Any]:
        statuses = (401 if token else 403, 431, *faults)
        responses = {status: {"model": Fault, "description": _FAULTS[status]} for status in statuses}
        for status in responses.keys() & {400, 431}:  # which are given before the request is read
            responses[status]["content"] = {"text/plain": {}}
        security: dict[str, Any] = {"security": [{"token": []}]} if token else {}
        return {"response_model": model, "responses": responses, "openapi_extra": extra | security}

    @app.get("/v1/lists/{name}", **described(Listing, 400, 404, 422, 503, parameters=parameters))
    async def stored_list(request: Request) -> Response:
        """The stored list of an item, a user or a group. An unknown key gets the best sellers."""
        lookup = lookup_of(request.scope["query_string"])
        name = request.path_params["name"]
        answer = await live.answer(partial(answers.stored, live, name, lookup))
        return _json(answer, _PERSONAL if answers.shape_of(name) == PER_USER else None)

    @app.post("/v1/recommend", **described(Listing, 400, 413, 422, 503, requestBody=body))
    async def recommend(request: Request) -> Response:
        """A list made now, for a user, a cart or a visit. An empty history gets the best sellers."""
        return _json(await live.answer(partial(answers.made, live, wanted_of(await _body(request)))), _PERSONAL)

    @app.get("/v1/release", **described(LiveRelease, 503))
    async def release(request: Request) -> Response:
        """What is live."""
        edition = live.current()
        held = edition.held
        has_model = MODEL in held.kinds and not edition.model_fault
        return _json(held.release._asdict() | {"lists": held.lists, "has_model": has_model})

    @app.get(HEALTH, responses={503: {"model": Fault, "description": _FAULTS[503]}})
    async def health(request: Request) -> Response:
        """Whether the store answers with a whole release. It needs no token, and so names nothing."""
        try:
            live.require_health()
        except Unavailable:
            raise Unavailable(f"{_FAULTS[503]} The server's log says which.") from None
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


async def _body(request: Request) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MOST_BYTES:
                raise HTTPException(413, f"{_FAULTS[413]} Send fewer items.")
    except ClientDisconnect:
        raise HTTPException(400, _FAULTS[400]) from None
    return bytes(body)
