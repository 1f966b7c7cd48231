"""`GET /api/events`: what happens in one swarm or in all, as server-sent events."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from itertools import islice

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from swarm_bus import web_access
from swarm_bus.bus import Bus
from swarm_bus.errors import Invalid, NotFound, SwarmError
from swarm_bus.model import Event, Swarm, to_json
from swarm_bus.store import Database
from swarm_bus.system.paths import Home
from swarm_bus.web import calls

_KEEPALIVE = 20.0  # under the time after which proxies close a silent connection
_AT_ONCE = 200


class Changes:
    """Wakes every stream when the database has been written to, so that none has to poll."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._db: Database | None = None
        self._stamp: object = None
        self.next = asyncio.Event()
        """It is set at the next change, and then replaced."""
        self.is_closed = False

    def look(self) -> None:
        try:
            self._db = self._db or Database(self._home, patience=0)
            self._db.require_in_place()
            stamp = self._db.stamp()
        except SwarmError:
            self._disconnect()
            return
        if stamp != self._stamp:
            self._stamp = stamp
            self.next.set()
            self.next = asyncio.Event()

    def close(self) -> None:
        self._disconnect()
        self.is_closed = True
        self.next.set()

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
        self._db = self._stamp = None


async def stream(request: Request) -> Response:
    given = request.headers.get("last-event-id") or request.query_params.get("after")
    if given and not (given.isascii() and given.isdigit() and len(given) < 19):
        raise Invalid("An event's id is a whole number. Give the last one that you have seen.")
    _, latest = await calls.with_bus(request, partial(_extent, request))
    lines = _lines(request, min(int(given), latest) if given else latest)
    return StreamingResponse(lines, media_type="text/event-stream")


async def _lines(request: Request, after: int) -> AsyncIterator[str]:
    changes: Changes = request.app.state.changes

    def may_go_on() -> bool:
        return not changes.is_closed and web_access.is_session(request.app.state.home, request.auth)

    yield f"retry: 1000\nid: {after}\n\n"  # so that even a stream with no events is resumed
    with suppress(SwarmError, HTTPException):  # a client that comes back is told why
        while may_go_on():
            change = changes.next
            async for event in _since(request, after):
                if not may_go_on():
                    return
                after = event.id
                line = {"id": event.id, "type": event.type, "at": to_json(event.at), **event.data}
                yield f"id: {event.id}\ndata: {json.dumps(line)}\n\n"
            if request.query_params.get("changes") == "true":
                yield "event: change\ndata: {}\n\n"
            while may_go_on() and not change.is_set():
                try:
                    await asyncio.wait_for(change.wait(), _KEEPALIVE)
                except TimeoutError:
                    yield ":\n\n"


async def _since(request: Request, after: int) -> AsyncIterator[Event]:
    """The events so far, in order. No more than a page of each swarm's is held at a time."""
    swarms, latest = await calls.with_bus(request, partial(_extent, request))
    while after < latest:
        events = []
        complete_to = latest
        for swarm in (each.name for each in swarms):
            with suppress(NotFound):  # it has just been deleted
                page = await calls.with_bus(request, partial(_page, after), swarm)
                events += [each._replace(data={"swarm": swarm, **each.data}) for each in page]
                if len(page) == _AT_ONCE:
                    complete_to = min(complete_to, page[-1].id)
        for event in sorted(events, key=lambda each: each.id):
            if event.id <= complete_to:
                yield event
        after = complete_to


def _extent(request: Request, bus: Bus) -> tuple[list[Swarm], int]:
    """The swarms to follow, and the id of the newest event, which is in none that is newer."""
    latest = bus.latest_event()
    swarms = [bus.swarm()] if request.query_params.get("swarm") else bus.swarms()
    return swarms, latest


def _page(after: int, bus: Bus) -> list[Event]:
    return list(islice(bus.events(after, timeout=0), _AT_ONCE))
