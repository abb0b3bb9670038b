"""What every request passes through: who may ask, and the figures for Prometheus."""

import hmac
import ipaddress
import time
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from covisit.api.live import Live, Unavailable

TOKEN = "COVISIT_API_TOKEN"
HEALTH = "/healthz"
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5)


class Metrics:
    """No label comes from a caller's text, so their number is bounded and they name no user."""

    def __init__(self, live: Live) -> None:
        self._live, self._registry = live, CollectorRegistry()
        own: dict[str, Any] = {"namespace": "covisit", "registry": self._registry}
        ProcessCollector(registry=self._registry)
        seconds = Histogram("request_seconds", "Time to answer.", ["route", "status"], buckets=_BUCKETS, **own)
        requests = Counter("requests", "Requests answered.", ["route", "status"], **own)
        self._series = cache(lambda *labels: (requests.labels(*labels), seconds.labels(*labels)))
        self._up = Gauge("store_up", "Whether /healthz gives 200.", **own)
        self._day = Gauge("release_day_seconds", "The live release's day, since 1970.", ["release_id"], **own)

    def count(self, route: str, status: int, seconds: float) -> None:
        requests, times = self._series(route, status)
        requests.inc()
        times.observe(seconds)

    def text(self) -> bytes:
        self._day.clear()
        try:
            release = self._live.current().held.release
            self._day.labels(release.release_id).set(datetime.fromisoformat(release.ds).replace(tzinfo=UTC).timestamp())
            self._live.require_health()
            self._up.set(1)
        except Unavailable:
            self._up.set(0)
        return generate_latest(self._registry)


class Gate:
    """Plain ASGI, since Starlette's own base class for this would halve the rate."""

    def __init__(self, app: ASGIApp, token: str | None, host: str, metrics: Metrics) -> None:
        """`host` is the name that the server listens on."""
        self._app = app
        self._token = token and token.encode(errors="surrogateescape")
        self._host = host.lower()
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500
        scope = _as_routed(scope)

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await (self._refusal(scope) or self._app)(scope, receive, noting)
        finally:
            self._metrics.count(getattr(scope.get("route"), "path", "other"), status, time.perf_counter() - started)

    def _refusal(self, scope: Scope) -> ASGIApp | None:
        if scope["path"] == HEALTH:
            return None
        headers = dict(scope["headers"])
        if not self._token:
            if _is_own_host(headers.get(b"host", b"localhost"), self._host):
                return None
            detail = f"Without a token, the Host header must be localhost or an IP address. To use a name, set {TOKEN}."
            return JSONResponse({"detail": detail}, 403)
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), self._token):
            return None
        detail = f"The token is missing or wrong. Send the server's {TOKEN} as `Authorization: Bearer TOKEN`."
        return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})


def _as_routed(scope: Scope) -> Scope:
    """HEAD is answered as GET, and uvicorn leaves out the body. A slash at the end of a path is ignored."""
    method = "GET" if scope["method"] == "HEAD" else scope["method"]
    return {**scope, "method": method, "path": scope["path"].removesuffix("/") or "/"}


@lru_cache(16)
def _is_own_host(header: bytes, own_name: str) -> bool:
    """A web page can point its own name at loopback (DNS rebinding), but its requests then carry that name."""
    try:
        name = urlsplit(f"//{header.decode()}").hostname or ""
        if name not in ("localhost", own_name):
            ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
