"""What every request has to pass. The SDK's server checks none of it."""

import asyncio
import ipaddress
import json
import time
from collections.abc import Container
from hmac import compare_digest
from urllib.parse import urlsplit

from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.utils import errors
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from swarm_bus.a2a import http

MAX_STRANGERS_BYTES = 1024 * 1024  # they may only fetch a card
BURST = 120
PER_SECOND = 10
UPLOAD_PATIENCE = 30


_ERRORS = {
    415: errors.ContentTypeNotSupportedError,
    429: errors.InternalError,
    503: errors.InternalError,
}


def refusal(error: HTTPException) -> JSONResponse:
    """An HTTP error whose body is the JSON-RPC error that A2A has for it."""
    kind = _ERRORS.get(error.status_code, errors.InvalidRequestError)
    body = build_error_response(None, kind(message=error.detail))
    return JSONResponse(body, error.status_code, error.headers)


class RateLimit:
    """A token bucket."""

    def __init__(self) -> None:
        self._left = float(BURST)
        self._counted_at = time.monotonic()

    def take(self) -> bool:
        """Count a request, and return whether it is within the limit."""
        now = time.monotonic()
        self._left = min(BURST, self._left + (now - self._counted_at) * PER_SECOND)
        self._counted_at = now
        if self._left < 1:
            return False
        self._left -= 1
        return True


class Guard:
    """Passes on to the app only the requests that it admits, each already read whole."""

    def __init__(self, app: ASGIApp, token: str, hosts: Container[str]) -> None:
        self._app = app
        self._token = token.encode()
        self._hosts = hosts
        self._callers_limit = RateLimit()
        self._strangers_limit = RateLimit()  # so that they cannot use up the callers'

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            scope["auth"] = self._admit(request)
            most = http.MAX_DOCUMENT_BYTES if scope["auth"] else MAX_STRANGERS_BYTES
            body = http.mend(await _body(request, most))
        except HTTPException as error:
            await refusal(error)(scope, receive, send)
            return
        if "a2a-version" not in request.headers and _is_version_one(body):
            scope["headers"] = [*scope["headers"], (b"a2a-version", b"1.0")]
        replay: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return replay.pop() if replay else await receive()

        await self._app(scope, receive_again, send)

    def _admit(self, request: Request) -> bool:
        """Whether the request has the token. Only a card can be read without."""
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        known = scheme.lower() == "bearer" and compare_digest(given.strip().encode(), self._token)
        limit = self._callers_limit if known else self._strangers_limit
        if not limit.take():
            raise HTTPException(429, "Too many requests.", {"Retry-After": "1"})
        if not self._knows_host(request.headers.get("host", "")):
            raise HTTPException(421, "Unknown Host. The server needs --public-url for that name.")
        if request.method in ("GET", "HEAD") and "/.well-known/" in request.scope["path"]:
            return known
        if not known:
            raise HTTPException(401, "A bearer token is needed.", {"WWW-Authenticate": "Bearer"})
        media = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if request.method == "POST" and media not in ("application/json", "application/a2a+json"):
            raise HTTPException(415, "The Content-Type must be application/json.")
        return known

    def _knows_host(self, header: str) -> bool:
        """A web page can rebind a name of its own to this machine, but not an address."""
        try:
            name = urlsplit(f"//{header}").hostname or ""
            if name not in self._hosts:
                ipaddress.ip_address(name)
        except ValueError:
            return False
        return True


async def _body(request: Request, most: int) -> bytes:
    """The request's body, read within the limits of size and time."""
    body = bytearray()
    too_large = HTTPException(413, f"The request is over {most >> 20} MiB.")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    try:
        async with asyncio.timeout(UPLOAD_PATIENCE):
            async for chunk in request.stream():
                body += chunk
                if len(body) > most:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The request did not arrive in time.") from None
    return bytes(body)


def _is_version_one(body: bytes) -> bool:
    """Some 1.0 callers omit the version header. Older method names have a slash."""
    try:
        return "/" not in json.loads(body)["method"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return False
