"""`swarm serve`: every member as an A2A agent, at /agents/SWARM/NAME/."""

import ipaddress
import json
import logging
import os
import socket
import time
from collections.abc import Callable, Container, Sequence
from hashlib import sha256
from hmac import compare_digest
from urllib.parse import quote, urlsplit

import uvicorn
from a2a import types
from a2a.server.request_handlers.response_helpers import agent_card_to_dict, build_error_response
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils import errors
from starlette import types as asgi
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from swarm_bus import __version__
from swarm_bus.a2a import handler, http
from swarm_bus.a2a.handler import MemberHandler, Stopping, with_database
from swarm_bus.a2a.http import DEDUPLICATES
from swarm_bus.errors import Invalid, StorageError
from swarm_bus.identity.caller import Caller
from swarm_bus.identity.scope import Scope
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, agent_table, tokens
from swarm_bus.system.paths import Home
from swarm_bus.util.asgi import read_body, replay
from swarm_bus.util.limits import name_key, valid_name
from swarm_bus.util.network import is_loopback, listen

_PREFIX = "/agents/{swarm}/{name}"
_CARD_LIFETIME = 60
_MAX_STRANGERS_BYTES = 1024 * 1024  # they may only fetch a card
_BURST = 120
_PER_SECOND = 10
_ERRORS = {
    415: errors.ContentTypeNotSupportedError,
    429: errors.InternalError,
    503: errors.InternalError,
}


def serve(
    host: str,
    port: int,
    token_env: str | None,
    public_url: str | None,
    announce: Callable[[str, str | None, str], None],
    *,
    swarm: str | None,
    insecure: bool,
) -> None:
    """Serve until interrupted: the swarm that is named here or by a variable, or else all.

    `announce` gets the address, that swarm, and where the token is kept.
    """
    home = Home.find(os.environ)
    public_url = (public_url or "").rstrip("/")
    public_host = http.parse(public_url).host if public_url else ""
    if not insecure:
        _require_privacy(host, public_url)
    with Database(home) as db:
        scope = Scope(db, Caller(os.environ, os.getpid(), None), swarm)
        scope.refuse_empty_names()
        stated = scope.stated_swarm()
        swarm = valid_name(stated) if stated else None
        token, token_place = _token(db, token_env, swarm)
    listener = listen(host, port)
    names = {host.lower(), public_host, "localhost", socket.gethostname().lower()}
    routes = application(home, swarm, public_url, is_stopping=lambda: server.should_exit)
    guarded = _Guard(routes, token, names - {""})
    logging.getLogger("a2a").setLevel(logging.CRITICAL)  # it logs each bad request, with its text
    config = uvicorn.Config(
        guarded,
        log_level="warning",
        lifespan="off",
        ws="none",
        limit_concurrency=256,
        timeout_graceful_shutdown=1,
    )
    address = f"[{host}]" if ":" in host else host
    announce(public_url or f"http://{address}:{listener.getsockname()[1]}", swarm, token_place)
    server = uvicorn.Server(config)
    server.run([listener])


def _require_privacy(host: str, public_url: str) -> None:
    """The server has no TLS of its own, so only a proxy can protect callers on other machines."""
    if public_url:
        public = http.parse(public_url)
        http.require_privacy(public)
        if public.scheme == "https":
            return
    if not is_loopback(host):
        raise Invalid(
            "Callers on other machines would send the token unencrypted. Leave out --host and use "
            "an SSH tunnel, or give the https:// address of your proxy as --public-url. If you "
            "trust the network, add --insecure."
        )


def _token(db: Database, variable: str | None, swarm: str | None) -> tuple[str, str]:
    """The token that callers need, and where the user can find it."""
    if variable is not None:
        return tokens.from_variable(os.environ, variable), f"${variable}"
    # A swarm's name may be too long for a file's.
    suffix = f"-{sha256(name_key(swarm).encode()).hexdigest()[:16]}" if swarm else ""
    with db.write():
        return tokens.own(db.home, f"serve{suffix}")


# The routes: a card and a JSON-RPC endpoint for each member.


def application(
    home: Home, only_swarm: str | None, public_url: str, is_stopping: Callable[[], bool]
) -> Starlette:
    async def addressed(request: Request) -> Agent:
        """The member that the request's path names."""
        swarm = request.path_params["swarm"]
        name = request.path_params["name"]
        agent = await with_database(home, lambda db: handler.addressed_member(db, swarm, name))
        if not agent or (only_swarm and name_key(agent.swarm) != name_key(only_swarm)):
            raise HTTPException(404, "There is no such member.")
        return agent

    async def card(request: Request) -> Response:
        agent = await addressed(request)
        if agent.left_at:
            raise HTTPException(404, "There is no such member.")
        base = public_url or str(request.base_url).rstrip("/")
        url = base + _PREFIX.format(swarm=quote(agent.swarm), name=quote(agent.name)) + "/"
        description = agent.description if request.auth else ""
        profile = await with_database(home, lambda db: agent_table.profile_of(db, agent))
        skills = profile.skills if request.auth else ()
        document = agent_card_to_dict(_card(agent.name, description, skills, url))
        return _cacheable(request, JSONResponse(document))

    async def call(request: Request) -> Response:
        handler = MemberHandler(
            home, await addressed(request), request.is_disconnected, is_stopping
        )
        dispatcher = JsonRpcDispatcher(handler, enable_v0_3_compat=True)
        response = await dispatcher.handle_requests(request)
        if handler.fault:  # the SDK has made it a JSON-RPC error, which callers take as final
            raise handler.fault
        return response

    routes = [
        Route(f"{_PREFIX}/.well-known/agent-card.json", card),
        Route(f"{_PREFIX}/.well-known/agent.json", card),
        Route(f"{_PREFIX}/", call, methods=["POST"]),
        Route(_PREFIX, call, methods=["POST"]),
    ]
    handlers = {HTTPException: _refuse, StorageError: _refuse, Stopping: _refuse}
    return Starlette(routes=routes, exception_handlers=handlers)


def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _refusal(error)
    if isinstance(error, Stopping):
        return _refusal(HTTPException(503, str(error)))
    return _refusal(HTTPException(503, "The bus's database is unavailable."))


def _cacheable(request: Request, card: Response) -> Response:
    """Only the caller may keep a card: it depends on the token, and it shows a member alive."""
    tag = f'"{sha256(card.body).hexdigest()}"'
    headers = {
        "Cache-Control": f"private, max-age={_CARD_LIFETIME}",
        "ETag": tag,
        "Vary": "Authorization",
    }
    known = request.headers.get("If-None-Match", "")
    if tag in known or known == "*":
        return Response(status_code=304, headers=headers)
    card.headers.update(headers)
    return card


def _card(name: str, description: str, skills: Sequence[str], url: str) -> types.AgentCard:
    bearer = types.HTTPAuthSecurityScheme(scheme="bearer")
    return types.AgentCard(
        name=name,
        description=description or "A member of a swarm.",
        version=__version__,
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=version)
            for version in ("1.0", "0.3")
        ],
        capabilities=types.AgentCapabilities(
            streaming=True, extensions=[types.AgentExtension(uri=DEDUPLICATES)]
        ),
        security_schemes={"bearer": types.SecurityScheme(http_auth_security_scheme=bearer)},
        security_requirements=[types.SecurityRequirement(schemes={"bearer": types.StringList()})],
        default_input_modes=["text/plain", "*/*"],
        default_output_modes=["text/plain", "*/*"],
        skills=[
            types.AgentSkill(
                id="message", name="Message", description="Reads text and replies.", tags=["chat"]
            ),
            *(
                types.AgentSkill(
                    id=f"skill:{skill}",
                    name=skill,
                    description="Stated by the member.",
                    tags=[skill],
                )
                for skill in skills
            ),
        ],
    )


# What every request has to pass. The SDK's server checks none of it.


def _refusal(error: HTTPException) -> JSONResponse:
    """An HTTP error whose body is the JSON-RPC error that A2A has for it."""
    kind = _ERRORS.get(error.status_code, errors.InvalidRequestError)
    body = build_error_response(None, kind(message=error.detail))
    return JSONResponse(body, error.status_code, error.headers)


class _RateLimit:
    """A token bucket."""

    def __init__(self) -> None:
        self._left = float(_BURST)
        self._counted_at = time.monotonic()

    def take(self) -> bool:
        """Count a request, and return whether it is within the limit."""
        now = time.monotonic()
        self._left = min(_BURST, self._left + (now - self._counted_at) * _PER_SECOND)
        self._counted_at = now
        if self._left < 1:
            return False
        self._left -= 1
        return True


class _Guard:
    """Passes on to the app only the requests that it admits, each already read whole."""

    def __init__(self, app: asgi.ASGIApp, token: str, hosts: Container[str]) -> None:
        self._app = app
        self._token = token.encode()
        self._hosts = hosts
        self._callers_limit = _RateLimit()
        self._strangers_limit = _RateLimit()  # so that they cannot use up the callers'

    async def __call__(self, scope: asgi.Scope, receive: asgi.Receive, send: asgi.Send) -> None:
        request = Request(scope, receive)
        try:
            scope["auth"] = self._admit(request)
            most = http.MAX_DOCUMENT_BYTES if scope["auth"] else _MAX_STRANGERS_BYTES
            body = http.mend(await read_body(request, most))
        except HTTPException as error:
            await _refusal(error)(scope, receive, send)
            return
        if "a2a-version" not in request.headers and _is_version_one(body):
            scope["headers"] = [*scope["headers"], (b"a2a-version", b"1.0")]
        await self._app(scope, replay(body, receive), send)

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


def _is_version_one(body: bytes) -> bool:
    """Some 1.0 callers omit the version header. Older method names have a slash."""
    try:
        return "/" not in json.loads(body)["method"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return False
