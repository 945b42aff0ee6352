"""Prometheus metrics, summed over all workers."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from time import perf_counter

from prometheus_client import CollectorRegistry, Histogram, multiprocess
from prometheus_client.core import GaugeMetricFamily, Metric
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fastmu2v.model.model import Model

_REGISTRY = CollectorRegistry()
_REQUEST_SECONDS = Histogram(
    "fastmu2v_request_seconds",
    "Time to respond to a request.",
    ["route", "status"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10),
    registry=_REGISTRY,
)


class TimingMiddleware:
    """Records the duration of each HTTP request, by route and status code."""

    def __init__(self, app: ASGIApp, routes: Sequence[BaseRoute]) -> None:
        self._app, self._route_paths = app, {getattr(route, "path", None) for route in routes}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_time, status_code = perf_counter(), 500

        async def send_and_record_status(message: Message) -> None:
            nonlocal status_code
            status_code = message.get("status", status_code)
            await send(message)

        try:
            await self._app(scope, receive, send_and_record_status)
        finally:
            if scope["type"] == "http":
                # Only known paths are labels, or any client could add unlimited time series.
                route = scope["path"] if scope["path"] in self._route_paths else "other"
                _REQUEST_SECONDS.labels(route, status_code).observe(perf_counter() - start_time)


@dataclass(frozen=True)
class MetricsCollector:
    """The Prometheus collector for one request to `/metrics`."""

    model: Model
    is_stale: bool

    def collect(self) -> Iterator[Metric]:
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            yield from multiprocess.MultiProcessCollector(None).collect()  # type: ignore[no-untyped-call]
        else:
            yield from _REGISTRY.collect()
        data = self.model.data
        for name, description, value in (
            ("users", "Users in the model.", len(data.users)),
            ("items", "Items in the model.", len(data.items)),
            ("events", "Events in the model.", len(data.liked)),
            ("stale", "1 if the model on disk cannot be loaded.", self.is_stale),
        ):
            yield GaugeMetricFamily(f"fastmu2v_model_{name}", description, value)
