"""Trades a key for a cookie, so that the pages work on a service that needs keys."""

import re
from typing import Annotated

from fastapi import Form, Request, Response
from fastapi.responses import RedirectResponse

from ogive_service.access.gate import COOKIE
from ogive_service.access.origins import require_same_origin
from ogive_service.pages.rendering import page
from ogive_service.routing import new_router
from ogive_service.services import Running
from ogive_store import keys, sign_ins

router = new_router(include_in_schema=False)


@router.get("/sign-in")
def sign_in_page(request: Request, next: str = "/") -> Response:
    return page(request, "sign_in.html", next=next, is_refused=False)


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
            return page(request, "sign_in.html", 401, next=next, is_refused=True)
    with running.database.write() as connection:
        if earlier := request.cookies.get(COOKIE):
            sign_ins.end(connection, earlier)
        token = sign_ins.begin(connection, key.strip())
    response = RedirectResponse(next if re.fullmatch(r"(/[\w.-]+)+", next) else "/", 303)
    response.set_cookie(
        COOKIE,
        token,
        max_age=sign_ins.SECONDS,
        httponly=True,
        samesite="lax",
        # The browser's word, since a proxy may have ended the TLS.
        secure=request.headers.get("origin", "").startswith("https:"),
    )
    return response


@router.post("/sign-out")
def sign_out(request: Request, running: Running) -> Response:
    require_same_origin(request)
    if token := request.cookies.get(COOKIE):
        with running.database.write() as connection:
            sign_ins.end(connection, token)
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(COOKIE)
    return response
