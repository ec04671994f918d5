"""Keeps other sites, and other machines, from acting through a user's browser or proxy."""

import re
from ipaddress import ip_address

from fastapi import Request

from ogive_service.problems import HttpProblem

_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip")


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def require_local(request: Request) -> None:
    """For the open service, where being on this machine is the only credential."""
    headers = request.headers
    # A foreign name that resolves to loopback would give its site the same origin as this one.
    if not is_loopback(re.sub(r":\d+$", "", headers.get("host", "")).strip("[]")):
        cause = "names another host"
    elif any(name.startswith(_PROXY_HEADERS) for name in headers):
        cause = "came through a proxy"
    elif _from_another_site(request):
        cause = "came from another site"
    else:
        return
    raise HttpProblem(
        403,
        "not_local",
        f"This request {cause}, and a service without keys answers only its own machine. "
        "Open it as localhost, or make a key with `ogive keys create default`.",
    )


def require_same_origin(request: Request) -> None:
    """A request that changes something must prove that it comes from one of our own pages."""
    site = request.headers.get("sec-fetch-site")
    ours = site == "same-origin" if site else _origin_is_host(request)
    if _changes_state(request) and not ours:
        raise HttpProblem(
            403,
            "cross_site_request",
            "This request did not come from Ogive's own pages. "
            "From anywhere else, send the key as `Authorization: Bearer KEY`.",
        )


def _from_another_site(request: Request) -> bool:
    """Following a link from one is harmless, and sends no `Origin`."""
    if "origin" in request.headers:
        return not _origin_is_host(request)
    site = request.headers.get("sec-fetch-site")
    return _changes_state(request) and site in ("cross-site", "same-site")


def _changes_state(request: Request) -> bool:
    return request.method not in ("GET", "HEAD")


def _origin_is_host(request: Request) -> bool:
    host = request.headers.get("host")
    return request.headers.get("origin") in (f"http://{host}", f"https://{host}")
