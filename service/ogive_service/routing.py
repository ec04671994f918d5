"""What all routers share."""

from collections.abc import Sequence
from typing import Annotated, Any, Protocol, TypeVar

from fastapi import APIRouter, Header, Query, Response

from ogive_service.bodies import BoundedRoute
from ogive_store.settings import MIB

Cursor = Annotated[
    str | None, Query(pattern="^[0-9a-f]{32}$", description="The last page's `next_cursor`.")
]
Limit = Annotated[int, Query(ge=1, le=1_000)]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        max_length=255,
        description="The same request with the same key gives the same job or dataset.",
    ),
]


def new_router(prefix: str = "", tag: str | None = None, **options: Any) -> APIRouter:
    """A router whose routes bound their request bodies."""
    return APIRouter(
        prefix=prefix,
        tags=[tag] if tag else None,
        route_class=BoundedRoute,
        # A form's text fields are held in memory.
        form_limits={"max_files": 4, "max_fields": 500, "max_part_size": MIB // 2},
        **options,
    )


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
