"""Starting the server: its token, its socket and its settings."""

import logging
import os
import socket
from collections.abc import Callable
from hashlib import sha256

import uvicorn

from swarm_bus.core.limits import name_key, valid_name
from swarm_bus.errors import Invalid, SwarmError
from swarm_bus.identity.caller import Caller
from swarm_bus.identity.scope import Scope
from swarm_bus.links.a2a import http
from swarm_bus.serve.app import application
from swarm_bus.serve.guard import Guard
from swarm_bus.store import Database, tokens
from swarm_bus.system.paths import Home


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
    listener = _listen(host, port)
    names = {host.lower(), public_host, "localhost", socket.gethostname().lower()}
    routes = application(home, swarm, public_url, is_stopping=lambda: server.should_exit)
    guarded = Guard(routes, token, names - {""})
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
    if not http.is_loopback(host):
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


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise SwarmError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Try --port."
        ) from error
    # A blocking call waits for as long as its caller does, so one that vanished must be noticed.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    return listener
