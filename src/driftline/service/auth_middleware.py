"""Access control: a request needs the bearer token or a loopback host name, and must not be cross-origin."""

import functools
import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

_PUBLIC_PATHS = ("/", "/healthz", "/live.js")  # they serve no data


def is_loopback(host: str | None) -> bool:
    """Return whether `host` is "localhost" or a loopback address."""
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class AuthMiddleware:
    """Passes the allowed requests to `app`. Without a `token`, those to a loopback host name are allowed."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._credentials = app, token and f"Bearer {token}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        rejection = self._find_rejection(scope) if scope["type"] == "http" else None
        if rejection is None:
            await self._app(scope, receive, send)
        else:
            headers = {"WWW-Authenticate": "Bearer"} if rejection[0] == 401 else None
            await JSONResponse({"detail": rejection[1]}, rejection[0], headers)(scope, receive, send)

    def _find_rejection(self, scope: Scope) -> tuple[int, str] | None:
        """Return the status code and message with which the request `scope` is rejected, if it is."""
        headers = dict(scope["headers"])
        host = headers.get(b"host", b"")
        if self._credentials:
            authorization = headers.get(b"authorization", b"")
            if scope["path"] not in _PUBLIC_PATHS and not hmac.compare_digest(authorization, self._credentials):
                return 401, "The token is missing or invalid. Send the header Authorization: Bearer TOKEN."
        elif not _is_loopback_header(host):  # prevents DNS rebinding
            return 403, "Without --token, the Host header must be localhost or a loopback address."
        if b"origin" in headers and headers[b"origin"].partition(b"://")[2] != host:
            return 403, "Cross-origin requests are not allowed: the Origin header must match the Host header."
        if scope["method"] == "POST" and not headers.get(b"content-type", b"").lower().startswith(b"application/json"):
            return 415, "The body must be JSON, with the header Content-Type: application/json."
        return None


@functools.lru_cache(16)
def _is_loopback_header(host: bytes) -> bool:
    try:
        return is_loopback((urlsplit(b"//" + host).hostname or b"").decode())
    except ValueError:
        return False
