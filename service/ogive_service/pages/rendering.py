"""Fills in the pages' templates."""

from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse

from ogive_engine.report.templating import environment
from ogive_engine.report.words import MODEL_NAMES

_TEMPLATES = environment(__package__)
_TEMPLATES.globals["model_names"] = MODEL_NAMES
# An id starts with the time, so its end tells it from others.
_TEMPLATES.filters["tag"] = lambda id: f"#{id[-5:]}"
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'self'"


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    signed_in = getattr(request.state, "signed_in", False)
    html = _TEMPLATES.get_template(template).render(signed_in=signed_in, **values)
    return HTMLResponse(html, status, {"Content-Security-Policy": _POLICY})
