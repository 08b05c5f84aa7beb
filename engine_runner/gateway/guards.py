"""Who may talk to a loopback port. Web pages can reach one, so loopback alone protects nothing."""

import re

from aiohttp import web

_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)


def is_foreign(request: web.BaseRequest) -> bool:
    """A browser sends Origin, and DNS rebinding shows in Host. A tunnel may change the port."""
    return "Origin" in request.headers or not _LOOPBACK_HOST.fullmatch(request.headers.get("Host", ""))


def presented_keys(request: web.BaseRequest) -> list[str]:
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    keys = [bearer if scheme.lower() == "bearer" else "", request.headers.get("x-api-key", "")]
    return [key.strip() for key in keys if key.strip()]
