"""What all routers share."""

from collections.abc import Callable, Coroutine, Sequence
from typing import Annotated, Any, Protocol, TypeVar

from fastapi import APIRouter, Query, Request, Response, params
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.types import Message, Receive

from ogive_service.problems import HttpProblem
from ogive_store.settings import MIB, Settings

Cursor = Annotated[
    str | None, Query(pattern="^[0-9a-f]{32}$", description="The last page's `next_cursor`.")
]
Limit = Annotated[int, Query(ge=1, le=1_000)]


def new_router(prefix: str = "", tag: str | None = None, **options: Any) -> APIRouter:
    """A router whose routes bound their request bodies."""
    return APIRouter(
        prefix=prefix,
        tags=[tag] if tag else None,
        route_class=Bounded,
        # A form's text fields are held in memory.
        form_limits={"max_files": 4, "max_fields": 500, "max_part_size": MIB // 2},
        **options,
    )


class Bounded(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        takes_form = bool(self.body_field and isinstance(self.body_field.field_info, params.Form))

        async def bounded(request: Request) -> Response:
            # Only files go to disk. Any other body is held in memory, and parsed on the event loop.
            is_upload = takes_form and hasattr(request.state, "tenant")
            receive = _limited(request, request.state.services.settings, is_upload)
            return await handle(_StrictRequest(request.scope, receive))

        return bounded


class _StrictRequest(Request):
    async def json(self) -> Any:
        # Unlike the standard library's, this parser refuses nesting past 200 levels, and
        # strings that are not Unicode.
        if not hasattr(self, "_json"):
            try:
                self._json = from_json(await self.body())
            except ValueError as error:
                detail = f"The body is not valid JSON: {error}."
                raise HttpProblem(400, "invalid_json", detail) from None
        return self._json


def _limited(request: Request, settings: Settings, is_upload: bool) -> Receive:
    limit = settings.max_upload_mb if is_upload else settings.max_json_mb
    received = 0

    def check(size: int) -> None:
        if size > limit * MIB:
            remedy = (
                "(OGIVE_MAX_UPLOAD_MB). Compress the file with gzip, or save it as Parquet."
                if is_upload
                else "(OGIVE_MAX_JSON_MB). Upload the data as a file to /v1/datasets."
            )
            raise HttpProblem(413, "body_too_large", f"The body is over {limit:,g} MiB {remedy}")

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        check(received)
        return message

    check(int(request.headers.get("content-length", 0)))
    return receive


def json_response(content: bytes | str, status: int = 200) -> Response:
    """For JSON that is ready, and should not be parsed and checked again."""
    return Response(content, status, media_type="application/json")


class _HasId(Protocol):
    @property
    def id(self) -> str: ...


Row = TypeVar("Row", bound=_HasId)


def cut_page(rows: Sequence[Row], limit: int) -> tuple[Sequence[Row], str | None]:
    """A page and the next cursor, from up to `limit + 1` rows."""
    return rows[:limit], rows[limit - 1].id if len(rows) > limit else None
