"""Fills in templates, and shows a refusal as a page when a browser asked."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse

from ogive_engine.report.templating import environment
from ogive_service.bodies import BoundedRoute
from ogive_service.problems import Problem, answer_to

_TEMPLATES = environment(__package__)
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'self'"


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    signed_in = getattr(request.state, "signed_in", False)
    html = _TEMPLATES.get_template(template).render(signed_in=signed_in, **values)
    return HTMLResponse(html, status, {"Content-Security-Policy": _POLICY})


class PageRoute(BoundedRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_or_explain(request: Request) -> Response:
            try:
                return await handle(request)
            except Exception as error:
                if "text/html" not in request.headers.get("accept", ""):
                    raise
                problem = Problem.model_validate_json(bytes(answer_to(error).body))
                return page(request, "problem.html", problem.status, problem=problem)

        return handle_or_explain
