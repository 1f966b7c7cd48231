"""The application, and serving it for as long as the person wants."""

import asyncio
import os
import socket
import time

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount
from starlette.types import ASGIApp

from swarm_bus import plugins, web_access
from swarm_bus.errors import SwarmError
from swarm_bus.system import background, locks, log
from swarm_bus.system.background import Worker
from swarm_bus.system.paths import Home
from swarm_bus.util import network
from swarm_bus.web import api, calls, pages
from swarm_bus.web.events import Changes
from swarm_bus.web.guard import Guard

_TICK = 0.5


def application(home: Home, changes: Changes) -> ASGIApp:
    app = Starlette(
        routes=[Mount("/api", routes=api.routes), *pages.routes],
        exception_handlers=dict.fromkeys((SwarmError, HTTPException, Exception), _refuse),
    )
    app.state.home = home
    app.state.changes = changes
    return Guard(app, home)


async def _refuse(request: Request, error: Exception) -> Response:
    return calls.refuse(request, error)  # not in a thread, where the traceback would be lost


class _Server(uvicorn.Server):
    """Listens on one port, until the job is over or the person has chosen another."""

    def __init__(self, worker: Worker, port: int) -> None:
        self._worker = worker
        self._port = port
        self._changes = Changes(worker.home)
        config = uvicorn.Config(
            application(worker.home, self._changes),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        super().__init__(config)

    async def main_loop(self) -> None:
        """In place of uvicorn's, which wakes ten times a second. This is the only poller."""
        with locks.holding(web_access.port_lock(self._worker.home, self._port), wait=5):
            while not self.should_exit and _wanted_port(self._worker) == self._port:
                self._changes.look()
                await asyncio.sleep(_TICK)
        self._changes.close()


def serve(worker: Worker) -> None:
    os.set_inheritable(worker.descriptor, False)
    logged: set[int] = set()
    port = _wanted_port(worker)
    while port:
        listener = _listen(worker.home, port, logged)
        if listener:
            _Server(worker, port).run([listener])
        else:
            time.sleep(_TICK)
        port = _wanted_port(worker)
    web_access.forget_if_off(worker.home)


def _wanted_port(worker: Worker) -> int | None:
    settings = None if worker.is_over else web_access.settings(worker.home)
    return settings.port if settings else None


def _listen(home: Home, port: int, logged: set[int]) -> socket.socket | None:
    """None while the port is busy, as it is until a server from an older release has gone."""
    try:
        return network.listen(web_access.HOST, port)
    except SwarmError as error:
        if port not in logged:
            log.write(home, f"web: {error}")
        logged.add(port)
        return None


if __name__ == "__main__":
    background.serve(lambda _: plugins.WEB_JOB, serve)
