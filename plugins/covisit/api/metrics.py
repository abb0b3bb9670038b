"""The figures for Prometheus."""

from datetime import UTC, datetime
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from covisit.api.errors import Unavailable
from covisit.api.watcher import ReleaseWatcher

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5)


class Metrics:
    """No label comes from a caller's text, so the labels are few and name no user."""

    def __init__(self, watcher: ReleaseWatcher) -> None:
        self._watcher = watcher
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        common: dict[str, Any] = {"namespace": "covisit", "registry": self._registry}
        durations = Histogram("request_seconds", "Time to answer.", ["route", "status"], buckets=_BUCKETS, **common)
        requests = Counter("requests", "Requests answered.", ["route", "status"], **common)
        self._store_up = Gauge("store_up", "Whether /healthz gives 200.", **common)
        self._release_day = Gauge(
            "release_day_seconds", "The live release's day, since 1970.", ["release_id"], **common
        )

        @cache
        def series(route: str, status: int) -> tuple[Counter, Histogram]:
            return requests.labels(route, status), durations.labels(route, status)

        self._series = series

    def record_request(self, route: str, status: int, seconds: float) -> None:
        requests, durations = self._series(route, status)
        requests.inc()
        durations.observe(seconds)

    def text(self) -> bytes:
        """The current figures, in Prometheus's text format."""
        self._release_day.clear()
        try:
            release = self._watcher.current().held.release
            day = datetime.fromisoformat(release.ds).replace(tzinfo=UTC)
            self._release_day.labels(release.release_id).set(day.timestamp())
            self._watcher.require_health()
            self._store_up.set(1)
        except Unavailable:
            self._store_up.set(0)
        return generate_latest(self._registry)
