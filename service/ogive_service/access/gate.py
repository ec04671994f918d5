"""Lets a request in as a tenant, or turns it away. A route is closed unless it is listed here."""

from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ogive_service.access.origins import require_local, require_same_origin
from ogive_service.problems import HttpProblem
from ogive_service.services import Services
from ogive_service.turns import promptly
from ogive_store import keys, sign_ins

COOKIE = "ogive_sign_in"
OPEN_TENANT = "default"
# None of these shows a tenant's data.
PUBLIC_PATHS = {"/docs", "/metrics", "/openapi.json", "/sign-in", "/sign-out"}
PUBLIC_FOLDERS = ("/health/", "/static/")


def is_public(path: str) -> bool:
    return path in PUBLIC_PATHS or path.startswith(PUBLIC_FOLDERS)


class Gate:
    """Middleware, because FastAPI reads a whole upload before a route's dependencies run."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and not is_public(scope["path"]):
            request = Request(scope)
            client = request.headers.get("authorization"), request.headers.get("cookie")
            tenant = await promptly(client, lambda: _tenant_of(request, request.state.services))
            if tenant is None:
                return await _turn_away(request)(scope, receive, send)
            request.state.tenant = tenant
        await self.app(scope, receive, send)


def _tenant_of(request: Request, services: Services) -> str | None:
    with services.database.read() as connection:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return keys.tenant_of(connection, key.strip())
        if services.may_run_open and not keys.any_created(connection):
            require_local(request)
            return OPEN_TENANT
        if token := request.cookies.get(COOKIE, ""):
            # A browser adds the cookie by itself, also to a form that another site posts.
            require_same_origin(request)
            request.state.signed_in = True
            return sign_ins.tenant_of(connection, token)
    return None


def _turn_away(request: Request) -> RedirectResponse:
    """Sends a browser to the sign-in page, and refuses anything else."""
    if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
        return RedirectResponse(f"/sign-in?{urlencode({'next': request.scope['path']})}", 303)
    raise HttpProblem(
        401,
        "key_required",
        "The API key is missing, unknown or revoked. Send `Authorization: Bearer KEY`; "
        "the operator makes a key with `ogive keys create TENANT`.",
        {"WWW-Authenticate": "Bearer"},
    )
