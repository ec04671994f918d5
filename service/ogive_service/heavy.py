"""Answers heavy requests in other processes. A thread would not do: it shares the GIL and memory.

Put `@heavy` on a route whose work grows with the data. A large JSON body is heavy on any route.
The whole request then goes to a process that runs the same routes, so a route needs no other
change. It takes no form, and its answer is sent only once it is whole.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, TypeVar

from anyio import to_thread
from fastapi import Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Scope

from ogive_service.problems import answer_to
from ogive_service.services import Services
from ogive_service.turns import WAITING_THREADS, Turns
from ogive_store.database import Database
from ogive_store.logs import log
from ogive_store.settings import Settings

T = TypeVar("T")
Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])
Rest = Callable[[Services], Awaitable[Response]]

# Reading this much keeps the event loop for about four milliseconds.
LARGE_BODY_BYTES = 16 * 1_024

_HEAVY: set[Callable[..., Any]] = set()
# More may send their bodies than compute, so that a slow client holds up no other.
_SENDING, _COMPUTING = Turns(6, 100, "requests that compute"), Turns(2)
_COPIED = "type", "method", "scheme", "server", "path", "root_path", "query_string", "headers"


def heavy(endpoint: Endpoint) -> Endpoint:
    _HEAVY.add(endpoint)
    return endpoint


def is_heavy(request: Request, endpoint: Callable[..., Any]) -> bool:
    length = int(request.headers.get("content-length", 0))
    return endpoint in _HEAVY or length > LARGE_BODY_BYTES or "transfer-encoding" in request.headers


@dataclass
class BackToApi(BaseException):
    """Leaves the `rest` of an answer, which only waits, to the API's own process."""

    rest: Rest


async def answer_aside(request: Request) -> Response:
    running: Services = request.state.services
    scope = {name: request.scope[name] for name in _COPIED}
    scope["state"] = {
        name: value for name, value in request.scope["state"].items() if name != "services"
    }
    # Until its turn a request holds no memory, as its body is still with the client.
    async with _SENDING.of(request.state.tenant):
        answer, has_queued = await _in_turn(request, _answer, scope, await request.body())
    if has_queued:
        running.workers.wake()
    return answer if isinstance(answer, Response) else await answer(running)


async def work_aside(request: Request, function: Callable[..., T], *arguments: Any) -> T:
    """In place of `@heavy`, for a route so quick that being routed twice would show.

    `function` gets a database, the settings and the arguments.
    """
    running: Services = request.state.services
    if running.aside is None:
        return await to_thread.run_sync(function, running.database, running.settings, *arguments)
    async with _SENDING.of(request.state.tenant):
        return await _in_turn(request, function, *arguments)


async def _in_turn(request: Request, function: Callable[..., T], *arguments: Any) -> T:
    running: Services = request.state.services
    assert running.aside is not None
    call = partial(running.aside.call, tenant := request.state.tenant, function, *arguments)
    async with _COMPUTING.of(tenant):
        # A client that gave up will send again, and must not then wait behind itself.
        if await request.is_disconnected():
            raise ClientDisconnect
        return await to_thread.run_sync(call, limiter=WAITING_THREADS, abandon_on_cancel=True)


def prepare(database: Database, settings: Settings) -> None:
    """Spares a new process's first request its wait."""
    from ogive_engine.warm_up import warm_up_scoring

    _answer(database, settings, _NOWHERE | {"state": {}}, b"")
    warm_up_scoring()
    log("request_process_ready")


# The router prepares each route that it passes over.
_NOWHERE: dict[str, Any] = {
    "type": "http",
    "method": "GET",
    "path": "/nowhere",
    "query_string": b"",
    "headers": [],
}


@dataclass
class _Exchange:
    """Stands in for the client, and for the workers."""

    body: bytes | None
    sent: list[Message] = field(default_factory=list)
    has_queued: bool = False

    async def receive(self) -> Message:
        if self.body is None:
            await asyncio.Future()  # the client never leaves
        body, self.body = self.body, None
        return {"type": "http.request", "body": body}

    async def send(self, message: Message) -> None:
        self.sent.append(message)

    def wake(self) -> None:
        self.has_queued = True

    def response(self) -> Response:
        start, *parts = self.sent
        response = Response(b"".join(part["body"] for part in parts), start["status"])
        response.raw_headers = list(start["headers"])
        return response


def _answer(
    database: Database, settings: Settings, scope: Scope, body: bytes
) -> tuple[Response | Rest, bool]:
    """In the other process. Also says whether a job was queued."""
    app, runner = _routes()
    exchange = _Exchange(body)
    scope["state"]["services"] = Services(settings, database, exchange, None, False, is_aside=True)

    async def answer() -> Response | Rest:
        try:
            await app(scope, exchange.receive, exchange.send)
        except BackToApi as back:
            return back.rest
        except Exception as error:
            return answer_to(error)
        return exchange.response()

    return runner.run(answer()), exchange.has_queued


@cache
def _routes() -> tuple[ASGIApp, asyncio.Runner]:
    from ogive_service.app import create_app

    return create_app(is_aside=True), asyncio.Runner()
