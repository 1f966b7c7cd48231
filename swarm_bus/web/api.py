"""`/api/`: the routes that `operations` declares. Each answers as `--json` does."""

import json
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from swarm_bus.bus import Bus
from swarm_bus.errors import Invalid
from swarm_bus.operations import OPERATIONS
from swarm_bus.util.limits import check_part
from swarm_bus.web import calls, events

T = TypeVar("T", str, int, bool)

_KINDS = {str: "a string", int: "a whole number", bool: "true or false"}
_LIMIT = 200  # records of a list that grows for ever, unless the request says how many


class Given:
    """What a request gives: the id in its path, and the keys of the JSON object in its body."""

    def __init__(self, request: Request, body: bytes, keys: str) -> None:
        self.id: int = request.path_params.get("id", 0)
        self._query = request.query_params
        self.names_swarm = bool(request.query_params.get("swarm"))
        try:
            self._values: dict[str, Any] = json.loads(body or "{}")
        except (ValueError, RecursionError):
            raise Invalid("The body is not valid JSON. Send one JSON object.") from None
        if not isinstance(self._values, dict):
            raise Invalid("The body is not a JSON object. Send one.")
        for key in self._values.keys() - keys.split():
            known = ", ".join(keys.split()) or "none"
            raise Invalid(f"The key {key[:80]!a} is unknown. The keys here are: {known}.")

    def optional(self, key: str, kind: type[T]) -> T | None:
        value = self._values.get(key)
        if value is not None and type(value) is not kind:
            raise Invalid(f'"{key}" has to be {_KINDS[kind]}.')
        if isinstance(value, str) and value.encode(errors="replace").decode() != value:
            raise Invalid(f'"{key}" is not valid Unicode. Convert it and try again.')
        return value

    def text(self, key: str) -> str:
        value = self.optional(key, str)
        if value is None:
            raise Invalid(f'The key "{key}" is missing. Add it to the body.')
        return value

    def part(self) -> tuple[int, int]:
        """The `limit` and the `skip` in the address."""
        limit, skip = self._number("limit", _LIMIT), self._number("skip", 0)
        check_part(limit, skip)
        return limit, skip

    def _number(self, name: str, default: int) -> int:
        given = self._query.get(name, str(default))
        if not re.fullmatch("[0-9]{1,15}", given):
            raise Invalid(f'"{name}" has to be {_KINDS[int]}.')
        return int(given)


class Part(NamedTuple):
    """Some of a list's records."""

    records: Sequence[object]
    next_skip: int | None
    """The `skip` that gives the next part, if there is one."""


def _tasks(bus: Bus, given: Given) -> Part:
    limit, skip = given.part()
    tasks = bus.tasks.list(limit=limit + 1, skip=skip)
    return Part(tasks[:limit], skip + limit if len(tasks) > limit else None)


def _runs(bus: Bus, given: Given) -> Part:
    limit, skip = given.part()
    runs = bus.runs.list(limit=limit + 1, skip=skip)
    return Part(runs[-limit:], skip + limit if len(runs) > limit else None)


def _send(bus: Bus, given: Given) -> object:
    body = given.text("body")
    quiet = bool(given.optional("quiet", bool))
    to, key = given.optional("to", str), given.optional("key", str)
    reply_to = given.optional("reply_to", int)
    if to is not None and reply_to is not None:
        raise Invalid('Give "to" or "reply_to", not both.')
    if to is not None:
        return bus.send(to, body, quiet=quiet, key=key)
    if key is not None:
        raise Invalid('"key" goes only with "to".')
    if reply_to is not None:
        return bus.reply(reply_to, body, quiet=quiet)
    return bus.broadcast(body, quiet=quiet)


def _approve(bus: Bus, given: Given) -> object:
    return bus.alerts.approve(given.id, always=bool(given.optional("always", bool)))


def _deny(bus: Bus, given: Given) -> object:
    return bus.alerts.deny(given.id, given.optional("reason", str) or "")


def _answer(bus: Bus, given: Given) -> object:
    return bus.alerts.answer(given.id, given.text("answer"), given.optional("text", str) or "")


def _start(bus: Bus, given: Given) -> object:
    return bus.runs.start_for(bus.swarm().name, given.text("prompt"))


_Work = Callable[[Bus, Given], object]
# What each route does, and the keys that its body may have.
_WORK: dict[str, tuple[_Work, str]] = {
    "GET swarms": (lambda bus, _: bus.swarms(), ""),
    "GET members": (lambda bus, _: bus.members(), ""),
    "GET tasks": (_tasks, ""),
    "GET alerts": (lambda bus, given: bus.alerts.list(every_swarm=not given.names_swarm), ""),
    "POST alerts/ID/approve": (_approve, "always"),
    "POST alerts/ID/deny": (_deny, "reason"),
    "POST alerts/ID/answer": (_answer, "answer text"),
    "POST messages": (_send, "to reply_to body quiet key"),
    "POST messages/ID/read": (lambda bus, given: bus.show(given.id), ""),
    "GET runs": (_runs, ""),
    "GET runs/ID": (lambda bus, given: bus.runs.get(given.id), ""),
    "POST runs": (_start, "prompt"),
    "POST runs/ID/cancel": (lambda bus, given: bus.runs.cancel(given.id), ""),
    "POST runs/ID/resume": (
        lambda bus, given: bus.runs.send_back(given.id, given.text("prompt")),
        "prompt",
    ),
}


async def _handle(work: _Work, keys: str, request: Request) -> Response:
    body = await request.body()
    found = await calls.with_bus(request, lambda bus: work(bus, Given(request, body, keys)))
    if not isinstance(found, Part):
        return calls.as_json(found)
    response = calls.as_json(found.records)
    if found.next_skip:
        # The link is relative, so that it also holds behind a proxy.
        query = QueryParams({**request.query_params, "skip": str(found.next_skip)})
        response.headers["Link"] = f'<{request.url.path}?{query}>; rel="next"'
    return response


def _route(declared: str) -> Route:
    method, path = declared.split()
    endpoint = events.stream if path == "events" else partial(_handle, *_WORK[declared])
    return Route("/" + path.replace("ID", "{id:int}"), endpoint, methods=[method], name=declared)


_DECLARED = dict.fromkeys(route for each in OPERATIONS.values() for route in each.http)
routes: list[BaseRoute] = [_route(each) for each in _DECLARED]
