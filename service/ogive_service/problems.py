"""Turns every refusal and failure into an RFC 9457 problem document."""

import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ogive_engine.errors import InputError
from ogive_engine.read.refusal import ReadError
from ogive_store import errors
from ogive_store.faults import UNAVAILABLE
from ogive_store.logs import log

MEDIA_TYPE = "application/problem+json"
MOST_FAULTS = 5

_STATUS: dict[type[Exception], int] = {
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.QueueFull: 429,
    errors.Interrupted: 503,
    errors.StorageFault: 503,
    errors.StorageFull: 507,
}
_REMEDIES = {
    404: "Nothing is at this address. /docs lists the routes.",
    405: "This route does not take that method. The Allow header lists those that it takes.",
}


class Problem(BaseModel):
    title: str = Field(examples=["Not Found"])
    status: int = Field(examples=[404])
    code: str = Field(description="A stable name for the cause.", examples=["job_not_found"])
    detail: str = Field(description="The cause, the place and the remedy.")
    options: list[str] | None = Field(None, description="For a file: the fields that mend it.")
    columns: list[str] | None = Field(None, description="For a file: the doubtful columns.")


class HttpProblem(HTTPException):
    """A refusal that concerns HTTP itself."""

    def __init__(
        self, status: int, code: str, detail: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(status, detail, headers)
        self.code = code


def answer_to(error: BaseException) -> Response:
    problem = _as_problem(error)
    status = problem.status_code
    document = Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        code=problem.code,
        # A message may quote half a surrogate pair from the request, which UTF-8 cannot carry.
        detail=problem.detail.encode(errors="replace").decode(),
        options=error.options if isinstance(error, ReadError) else None,
        columns=error.columns if isinstance(error, ReadError) else None,
    )
    headers = {"Retry-After": "5"} if status in (429, 503) else problem.headers
    return Response(document.model_dump_json(exclude_none=True), status, headers, MEDIA_TYPE)


def _as_problem(error: BaseException) -> HttpProblem:
    match error:
        case HttpProblem():
            return error
        # Uploads are all that the API itself writes to disk. FastAPI blames their bodies for it.
        case HTTPException(__cause__=OSError() as cause) if errors.is_disk_full(cause):
            return _as_problem(errors.temporary_folder_full())
        case InputError() | errors.Refusal():
            if isinstance(error, errors.StorageFault):
                log(error.code, level=logging.ERROR, detail=error.message)
            return HttpProblem(_STATUS.get(type(error), 422), error.code, error.message)
        case RequestValidationError():
            return invalid(error.errors())
        case HTTPException(status_code=status):
            detail = _REMEDIES.get(status, error.detail)
            return HttpProblem(status, HTTPStatus(status).name.lower(), detail, error.headers)
        case ClientDisconnect():
            return HttpProblem(400, "incomplete_request", "The client left before it was served.")
    if isinstance(error, UNAVAILABLE):
        log("database_unavailable", level=logging.WARNING)
        return HttpProblem(
            503, "database_unavailable", "The database cannot be reached. Try again shortly."
        )
    log("request_failed", level=logging.ERROR, error=error)
    return HttpProblem(500, "internal_error", "Ogive failed. The service's log shows where.")


def invalid(faults: Sequence[Any]) -> HttpProblem:
    """For pydantic's list of errors."""
    return HttpProblem(422, "invalid_request", _describe(faults))


def _describe(faults: Sequence[Any]) -> str:
    """Names the first few places. The input is not echoed: it may be huge, or not even JSON."""
    if faults[0]["loc"] == ("body",) and isinstance(faults[0].get("input"), bytes):
        return "The body must be JSON, sent with the header `Content-Type: application/json`."
    shown = [
        f"{_place(fault['loc'])}: {fault['msg'].removeprefix('Value error, ')[:300]}"
        for fault in faults[:MOST_FAULTS]
    ]
    if len(faults) > MOST_FAULTS:
        shown.append(f"and {len(faults) - MOST_FAULTS:,} more")
    return "; ".join(shown) + "."


def _place(steps: Sequence[str | int]) -> str:
    if len(steps) > 1 and steps[0] == "body":
        steps = steps[1:]
    text = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:60]}" for step in steps)
    return text.removeprefix(".") or "body"
