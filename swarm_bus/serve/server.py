"""Starting the server: its token, its socket and its settings."""

import logging
import os
import socket
from collections.abc import Callable

import uvicorn

from swarm_bus.errors import SwarmError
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
    announce: Callable[[str, str], None],
) -> None:
    """Serve until interrupted. `announce` gets the address, and where the token is kept."""
    home = Home.find(os.environ)
    public_url = (public_url or "").rstrip("/")
    public_host = http.parse(public_url).host if public_url else ""
    token, token_place = _token(home, token_env)
    listener = _listen(host, port)
    names = {host.lower(), public_host, "localhost", socket.gethostname().lower()}
    routes = application(home, public_url, is_stopping=lambda: server.should_exit)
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
    announce(public_url or f"http://{address}:{listener.getsockname()[1]}", token_place)
    server = uvicorn.Server(config)
    server.run([listener])


def _token(home: Home, variable: str | None) -> tuple[str, str]:
    """The token that callers need, and where the user can find it."""
    with Database(home) as db, db.write():
        if variable is None:
            return tokens.own(home, "serve")
        return tokens.from_variable(os.environ, variable), f"${variable}"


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
