"""The outermost layer: answers for whatever was raised, and logs and times each request."""

import logging
import time
from http import HTTPStatus

from polars.exceptions import PanicException
from prometheus_client import Histogram
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ogive_service.problems import answer_to
from ogive_store.logs import log

REQUEST_SECONDS = Histogram(
    "ogive_http_request_duration_seconds",
    "Time to answer a request, in this process.",
    ["route", "status"],
    buckets=(0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100),
    registry=None,
)

_HEADERS = {
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
    "x-frame-options": "SAMEORIGIN",
}


class Edge:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status = time.perf_counter(), 0

        async def send_noted(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                if status == HTTPStatus.INSUFFICIENT_STORAGE:
                    scope["state"]["services"].database.may_be_full = True
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            await self.app(scope, receive, send_noted)
        except (Exception, PanicException) as error:
            if status:
                # Too late for an answer. The broken connection shows that the body is incomplete.
                raise
            await answer_to(error)(scope, receive, send_noted)
        finally:
            _record(scope, status, time.perf_counter() - started)


def _record(scope: Scope, status: int, seconds: float) -> None:
    # The route's pattern, since a path or query may hold a person's id.
    route = getattr(scope.get("route"), "path", "")
    REQUEST_SECONDS.labels(route, status).observe(seconds)
    log(
        "request",
        level=logging.DEBUG if route.startswith(("/health", "/metrics")) else logging.INFO,
        method=scope["method"],
        route=route,
        status=status,
        seconds=round(seconds, 4),
        tenant=scope["state"].get("tenant"),
        job=scope.get("path_params", {}).get("job_id"),
    )
