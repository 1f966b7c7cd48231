"""What every request has to pass, and pairing, which is all that the unpaired can reach.

A browser sends a host's cookies to all of its ports, and counts those ports as one site. So a
session's cookie is limited to a path that only its browser knows, /b/KEY, under which that browser
sees the whole page. And the browser's word is taken for which origin has made a request.
"""

import re
from hashlib import sha256
from importlib.resources import files

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from swarm_bus import web_access
from swarm_bus.system.paths import Home
from swarm_bus.util.asgi import read_body, replay
from swarm_bus.util.limits import MAX_BODY_BYTES
from swarm_bus.web import calls

_MOST_BYTES = 7 * MAX_BODY_BYTES  # the longest text, even if JSON spells each byte as six
_LONGEST_PATH = 4096  # Python refuses to read a number with many more digits
_LOCAL_NAMES = ("localhost", web_access.HOST, "[::1]")
_READS = ("GET", "HEAD")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; manifest-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with no-referrer, a form's Origin would be null
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_DOOR_FILES = {"/door.css": "text/css", "/door.js": "text/javascript"}
_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_NEW_LINK = "Run `swarm web` on the machine, and open the link that it prints."


class Guard:
    """Passes on only the requests of a session, each already read whole. `auth` is its secret."""

    def __init__(self, app: ASGIApp, home: Home) -> None:
        self._app = app
        self._home = home

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request = Request(scope, receive)
        app: ASGIApp | None
        try:
            origins = self._own_origins(request)
            app = self._at_the_door(request, origins)
            if not app:
                self._admit(request, origins)
                receive = replay(await read_body(request, _MOST_BYTES), receive)
        except HTTPException as error:
            app = calls.refuse(request, error)
        await (app or self._app)(scope, receive, send_with_headers)

    def _own_origins(self, request: Request) -> list[str]:
        """Where the page may be, if the host's name is known. ssh may forward any port to it."""
        settings = web_access.settings(self._home)
        public = [settings.public_url] if settings and settings.public_url else []
        host = request.headers.get("host", "").lower()
        if _name(host) in _LOCAL_NAMES:
            return [f"http://{host}", *public]  # a proxy may have rewritten the header
        if public and _name(host) == _name(public[0].partition("://")[2]):
            return public
        raise HTTPException(421, "This host name is unknown. `swarm web --public-url` adds one.")

    def _at_the_door(self, request: Request, origins: list[str]) -> Response | None:
        """The answer to a request that needs no session."""
        path = request.scope["path"]
        if len(path) > _LONGEST_PATH:
            raise HTTPException(414, "The address is too long. Check it.")
        if request.method not in _READS and _is_foreign(request, origins):
            raise HTTPException(403, "This request comes from another site, and is refused.")
        if path in _DOOR_FILES and request.method in _READS:
            content = (files("swarm_bus.web") / "door" / path[1:]).read_bytes()
            return Response(content, media_type=_DOOR_FILES[path])
        if path.startswith("/pair/"):
            return self._pair(request, path.removeprefix("/pair/"))
        return None

    def _pair(self, request: Request, link: str) -> Response:
        """Only a POST uses a link up, since previews and prefetches make none."""
        if request.method in _READS and web_access.is_link(self._home, link):
            words = "It will be able to read your swarms, and to answer and start runs as you."
            form = '<form method="post"><button autofocus>Pair this browser</button></form>'
            return calls.door("Pair this browser?", words, form)
        secret = web_access.pair(self._home, link) if request.method == "POST" else None
        if not secret:
            raise HTTPException(410, f"This link has been used, or has expired. {_NEW_LINK}")
        if not calls.wants_page(request):
            return calls.as_json({"token": secret})
        base = _base_of(secret)
        onward = f'<p><a id="paired" href="{base}/">Open the page</a></p>'
        response = calls.door("Paired", "This browser is now paired.", onward)
        response.set_cookie(
            _cookie_for(base),
            secret,
            max_age=web_access.SESSION_DAYS * 86400,
            path=base,
            secure=request.headers.get("origin", "").startswith("https:"),
            httponly=True,
            samesite="strict",
        )
        return response

    def _admit(self, request: Request, origins: list[str]) -> None:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        base = ""
        if scheme.lower() != "bearer":
            base = "/".join(request.scope["path"].split("/")[:3])
            secret = request.cookies.get(_cookie_for(base), "")
            names_its_origin = request.method in _READS or "origin" in request.headers
            if base != _base_of(secret) or not names_its_origin:
                secret = ""
        secret = secret.strip()
        if _is_foreign(request, origins) or not web_access.is_session(self._home, secret):
            raise HTTPException(401, f"You are not paired. {_NEW_LINK}", _CHALLENGE)
        request.scope.update(auth=secret, root_path=base)


def _is_foreign(request: Request, origins: list[str]) -> bool:
    """Whether a browser says that another origin has made the request. Scripts say nothing."""
    site = request.headers.get("sec-fetch-site", "none")
    origin = request.headers.get("origin", origins[0])
    return site not in ("same-origin", "none") or origin not in origins


def _name(host: str) -> str:
    return re.sub(r":[0-9]+\Z", "", host)


def _base_of(secret: str) -> str:
    return "/b/" + sha256(f"path of {secret}".encode()).hexdigest()[:16]


def _cookie_for(base: str) -> str:
    """A name that no other port knows, and so cannot set a cookie of its own under."""
    return "swarm-" + base.removeprefix("/b/")
