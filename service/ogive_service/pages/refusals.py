"""Refusals as a person reads them: on a page, and without a validator's words."""

from collections.abc import Mapping
from typing import Any

from fastapi import Request
from pydantic import ValidationError
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ogive_service.pages.rendering import page
from ogive_service.problems import MEDIA_TYPE, Problem


class ProblemPages:
    """Middleware that shows a browser any problem document as a page."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not _wants_a_page(request := Request(scope)):
            return await self.app(scope, receive, send)
        held: list[Headers] = []

        async def send_as_page(message: Message) -> None:
            headers = Headers(raw=message.get("headers", []))
            if held:
                problem = Problem.model_validate_json(message["body"])
                answer = page(request, "problem.html", problem.status, problem=problem)
                for name, value in held[0].items():
                    answer.headers.setdefault(name, value)
                await answer(scope, receive, send)
            elif headers.get("content-type") == MEDIA_TYPE:
                held.append(headers)
            else:
                await send(message)

        await self.app(scope, receive, send_as_page)


def _wants_a_page(request: Request) -> bool:
    """Some HTTP libraries ask for HTML by default, so the API also wants a sign of navigation."""
    is_api = request.scope["path"].startswith(("/v1/", "/health/"))
    navigates = "upgrade-insecure-requests" in request.headers
    return "text/html" in request.headers.get("accept", "") and (navigates or not is_api)


def option_of(fault: Mapping[str, Any]) -> str:
    """A model's options lie beneath `model` and its type."""
    place = fault["loc"]
    return str(place[2] if place[:1] == ("model",) and place[2:] else (*place, "")[0])


def plainly(invalid: ValidationError, subject: str) -> str:
    """A sentence for each faulty option. `subject` is what the options are for."""
    faults = {option_of(fault): fault for fault in invalid.errors()}
    return " ".join(_sentence(name, fault, subject) for name, fault in faults.items())


def _sentence(option: str, fault: Mapping[str, Any], subject: str) -> str:
    given, said = repr(fault["input"])[:60], fault["msg"].removeprefix("Value error, ").rstrip(".")
    match fault["type"]:
        case "extra_forbidden":
            return f"`{option}` does not apply to {subject}. Leave it out."
        case "literal_error":
            suits = fault["ctx"]["expected"]
            return f"`{option}` {given} does not suit {subject}. Choose {suits}, or the default."
        case "value_error" if said.startswith("must"):
            return f"`{option}` {said}."
        case "value_error":
            return f"{said[0].upper()}{said[1:]}."
        case "int_parsing" | "int_from_float" | "int_type":
            return f"`{option}` takes whole numbers, not {given}."
    if "should" in said:
        return f"`{option}` must{said.partition('should')[2]}."
    return f"`{option}` cannot be {given}."
