"""Trades a key for a cookie, so that the pages work on a service that needs keys."""

import re
from html import escape
from typing import Annotated

from fastapi import Form, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from ogive_service.access.gate import COOKIE
from ogive_service.access.origins import require_same_origin
from ogive_service.routing import new_router
from ogive_service.services import Running
from ogive_store import keys

router = new_router(include_in_schema=False)

SESSION_SECONDS = 12 * 3_600

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Sign in · Ogive</title>
<body style="font: 16px/1.5 system-ui; max-width: 26rem; margin: 15vh auto; padding: 1rem">
<h1>Ogive</h1><p role="status">{message}</p>
<form method="post" action="/sign-in">
<input type="hidden" name="next" value="{next}">
<label>API key <input type="password" name="key" required autofocus></label>
<button>Sign in</button>
</form></body></html>"""


@router.get("/sign-in")
def sign_in_page(next: str = "/") -> Response:
    return _page("Sign in with the key that this service's operator gave you.", next, 200)


@router.post("/sign-in")
def sign_in(
    request: Request,
    running: Running,
    key: Annotated[str, Form()] = "",
    next: Annotated[str, Form()] = "/",
) -> Response:
    # Or another site could sign the user in as a tenant of its own, and receive their uploads.
    require_same_origin(request)
    with running.database.read() as connection:
        if keys.tenant_of(connection, key.strip()) is None:
            return _page("That key is unknown or has been revoked.", next, 401)
    response = RedirectResponse(next if re.fullmatch(r"(/[\w.-]+)+", next) else "/", 303)
    response.set_cookie(
        COOKIE,
        key.strip(),
        max_age=SESSION_SECONDS,
        httponly=True,
        samesite="lax",
        # The browser's word, since a proxy may have ended the TLS.
        secure=request.headers.get("origin", "").startswith("https:"),
    )
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    require_same_origin(request)
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(COOKIE)
    return response


def _page(message: str, next: str, status: int) -> Response:
    return HTMLResponse(_PAGE.format(message=message, next=escape(next)), status)
