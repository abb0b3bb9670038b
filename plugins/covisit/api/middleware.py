"""What every request passes through on its way to a route."""

import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from covisit.api.auth import Auth
from covisit.api.metrics import Metrics


class RequestMiddleware:
    """Checks that a request is allowed, and times it. It is plain ASGI: Starlette's base class would halve the rate."""

    def __init__(self, app: ASGIApp, auth: Auth, metrics: Metrics) -> None:
        self._app = app
        self._auth = auth
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = time.perf_counter()
        status = 500
        scope = _normalised(scope)

        async def send_and_keep_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            handler = self._auth.refusal(scope) or self._app
            await handler(scope, receive, send_and_keep_status)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            self._metrics.record_request(route, status, time.perf_counter() - started)


def _normalised(scope: Scope) -> Scope:
    """HEAD is answered as GET, and uvicorn leaves out the body. A slash at the end of a path is ignored."""
    method = "GET" if scope["method"] == "HEAD" else scope["method"]
    return {**scope, "method": method, "path": scope["path"].removesuffix("/") or "/"}
