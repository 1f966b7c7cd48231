"""What every handler needs: calling the bus as the person, and turning errors into answers."""

import json
from collections.abc import Callable
from html import escape
from importlib.resources import files
from string import Template
from typing import TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from swarm_bus import errors, web_access
from swarm_bus.bus import Bus
from swarm_bus.errors import SwarmError
from swarm_bus.model import to_json
from swarm_bus.store import secrets
from swarm_bus.system import log
from swarm_bus.system.paths import Home

T = TypeVar("T")

_STATUSES = {
    errors.Invalid: 400,
    errors.NotFound: 404,
    errors.StorageError: 503,
    errors.TransportError: 502,
    errors.WaitTimeout: 504,
}
_DOOR = Template((files("swarm_bus.web") / "door" / "door.html").read_text())


async def with_bus(request: Request, work: Callable[[Bus], T], swarm: str | None = None) -> T:
    """Do the work in a thread, in `swarm` or else that of `?swarm=`. What comes back is masked."""
    home: Home = request.app.state.home
    chosen = swarm or request.query_params.get("swarm") or None

    def run() -> T:
        settings = web_access.settings(home)
        if not settings:
            raise HTTPException(503, "The page has been turned off. Run `swarm web`.")
        mask = secrets.mask(home, settings.env)
        try:
            with Bus(swarm=chosen, home=home.root, env=settings.env, human_by_default=True) as bus:
                return mask.record(work(bus))
        except SwarmError as error:
            error.args = (mask(str(error)),)
            raise

    return await run_in_threadpool(run)


def status_of(error: SwarmError) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 409)


def as_json(value: object, status: int = 200) -> Response:
    """A record, exactly as `--json` prints it."""
    return Response(json.dumps(to_json(value)) + "\n", status, media_type="application/json")


def refuse(request: Request, error: Exception) -> Response:
    """The answer for an error: a page for a browser that has come for one, and otherwise JSON."""
    kind = "HTTPError"
    if isinstance(error, SwarmError):
        status, words, kind = status_of(error), str(error), type(error).__name__
    elif isinstance(error, HTTPException):
        status, words = error.status_code, error.detail
    else:
        log.exception(request.app.state.home, "web")
        status, words = 500, "swarm has failed. The cause is in swarm.log, in its state folder."
    if wants_page(request):
        base = escape(request.scope.get("app_root_path", request.scope["root_path"]))
        back = f'<p><a href="{base}/">Go to the first page</a></p>' if base else ""
        response = door("Not paired" if status == 401 else "That did not work", words, back, status)
    else:
        response = as_json({"error": words, "type": kind}, status)
    response.headers.update(getattr(error, "headers", None) or {})
    return response


def wants_page(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def door(title: str, words: str, markup: str = "", status: int = 200) -> Response:
    """One of the plain pages, which say nothing of any swarm."""
    return HTMLResponse(_DOOR.substitute(title=title, words=escape(words), markup=markup), status)
