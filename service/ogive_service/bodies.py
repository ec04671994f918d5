"""Bounds what a request's body can cost, whatever it holds."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import cached_property
from inspect import iscoroutinefunction
from typing import Any

from fastapi import Request, Response, params
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError
from pydantic_core import SchemaValidator, from_json
from starlette.types import Message, Receive

from ogive_engine.errors import name_some
from ogive_service.heavy import answer_aside, is_heavy
from ogive_service.problems import HttpProblem, invalid
from ogive_service.turns import THREADS
from ogive_store.settings import MIB, Settings

# Only unknown fields can be this many, and wording each takes a kilobyte.
MOST_FAULTS_WORDED = 10_000
# Or else a client that vanished would hold one of its tenant's turns for good.
SILENCE_SECONDS = 60


class BoundedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, validated = super().get_route_handler(), self._validated
        takes_form = bool(self.body_field and isinstance(self.body_field.field_info, params.Form))

        class CheckedRequest(Request):
            async def json(self) -> Any:
                return validated(parse_json(await self.body()))

        async def bounded(request: Request) -> Response:
            running, has_tenant = request.state.services, hasattr(request.state, "tenant")
            if request.scope["query_string"] and request.scope["path"].startswith("/v1/"):
                self._check_query(request)
            # Only files go to disk. Any other body is held in memory.
            receive = _limited(request, running.settings, is_upload=takes_form and has_tenant)
            checked = CheckedRequest(request.scope, receive)
            if running.aside and has_tenant and not takes_form and is_heavy(request, self.endpoint):
                return await answer_aside(checked)
            if has_tenant and not iscoroutinefunction(self.endpoint):
                async with THREADS.of(request.state.tenant):
                    return await handle(checked)
            return await handle(checked)

        return bounded

    def _check_query(self, request: Request) -> None:
        """FastAPI passes over a misspelt filter, and the answer would look filtered."""
        known = {field.alias for field in get_flat_params(self.dependant) if _is_query(field)}
        if unknown := [name[:60] for name in request.query_params if name not in known]:
            takes = name_some(sorted(known)) or "none"
            detail = f"Unknown query parameter {name_some(unknown)}. This route takes {takes}."
            raise HttpProblem(422, "invalid_request", detail)

    def _validated(self, body: Any) -> Any:
        """Ahead of FastAPI, which would gather every fault: gigabytes for a long list of them."""
        try:
            return self._validator.validate_python(body)
        except ValidationError as error:
            if error.error_count() > MOST_FAULTS_WORDED:
                detail = f"The body has {error.error_count():,} unknown fields. See /docs."
                raise HttpProblem(422, "invalid_request", detail) from None
            raise invalid(error.errors()) from None

    @cached_property
    def _validator(self) -> SchemaValidator:
        assert self.body_field is not None
        shape: Any = self.body_field.field_info.annotation
        schema = TypeAdapter(shape).core_schema
        return SchemaValidator(_failing_fast(schema), _use_prebuilt=False)


def _is_query(field: Any) -> bool:
    return isinstance(field.field_info, params.Query)


def _failing_fast(schema: Any) -> Any:
    """A copy of a pydantic schema in which each list and dict stops at its first fault."""
    if isinstance(schema, list):
        return [_failing_fast(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {name: _failing_fast(part) for name, part in schema.items()}
    return copy | {"fail_fast": True} if schema.get("type") in ("list", "dict") else copy


def parse_json(body: bytes) -> Any:
    # Unlike the standard library's, this parser refuses nesting past 200 levels, and strings that
    # are not Unicode.
    try:
        return from_json(body)
    except ValueError as error:
        raise HttpProblem(400, "invalid_json", f"The body is not valid JSON: {error}.") from None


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
        try:
            async with asyncio.timeout(SILENCE_SECONDS):
                message = await request.receive()
        except TimeoutError:
            detail = f"Nothing of the body came for {SILENCE_SECONDS} seconds. Send it again."
            raise HttpProblem(408, "incomplete_request", detail) from None
        received += len(message.get("body", b""))
        check(received)
        return message

    check(int(request.headers.get("content-length", 0)))
    return receive
