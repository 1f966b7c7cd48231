"""The page's views. Each asks the bus for records, and a template shows them.

They only read. The page's forms go to `/api/`, through `static/page.js`.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode
from zlib import crc32

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from swarm_bus.bus import Bus
from swarm_bus.errors import Invalid, NotFound, SwarmError
from swarm_bus.model import MessagePage, PatchPage, Span, Timeline, TranscriptPage
from swarm_bus.model.agent import HUMAN
from swarm_bus.runs import texts
from swarm_bus.util.limits import name_key
from swarm_bus.util.text import REMOTE, dollars, excerpt, plural, printable
from swarm_bus.web import calls

ROWS = 50
"""Of a list, on one page."""
_LATEST_RUNS = 4
_MOST_UNREAD = 99  # counting all would take longer, the more there are
_SCREEN_LINES = 50
_THINNEST_SPAN = 0.6  # per cent of a timeline, so that a moment's failure can be seen
_HIDDEN = ("Cc", "Cf", "Cs", "Zl", "Zp")  # Unicode's controls, format characters and separators

_Records = dict[str, Any]
_View = Callable[[Bus, Request], _Records]


class Rows(NamedTuple):
    """One page of a list, with the addresses of the pages beside it."""

    rows: Sequence[Any]
    previous: str | None
    next: str | None


# The views


def _needs(bus: Bus, request: Request) -> _Records:
    """An alert that was `shown` stays when it ends, so that no other takes its place."""
    offers = {offer.alert.id: offer for offer in bus.alerts.offers(every_swarm=True)}
    for shown in {_whole_number(each) for each in request.query_params.getlist("shown")}:
        with suppress(NotFound):  # its swarm has been deleted
            offers[shown] = offers.get(shown) or bus.alerts.offer(shown)
    return {
        "offers": [offers[each] for each in sorted(offers)],
        "unread": bus.alerts.unread(up_to=_MOST_UNREAD + 1),
        "runs": bus.runs.list(limit=_LATEST_RUNS)[::-1],
    }


def _runs(bus: Bus, request: Request) -> _Records:
    runs = bus.runs.list(limit=ROWS + 1, skip=_skipped(request))
    return {"runs": _rows(runs[::-1], request), "teams": bus.runs.teams()}


def _run(bus: Bus, request: Request) -> _Records:
    run = bus.runs.get(request.path_params["id"])
    files = bus.runs.files(run.id) if run.change else []
    return {
        "run": run,
        "swarm": run.swarm,
        "swarm_exists": True,
        "timeline": bus.runs.timeline(run.id),
        "files": _rows(files[_skipped(request) :], request),
    }


def _diff(bus: Bus, request: Request) -> _Records:
    run_id, path = request.path_params["id"], request.query_params.get("path", "")
    files = bus.runs.files(run_id)
    index = next((index for index, file in enumerate(files) if file.path == path), None)
    if index is None:
        raise NotFound(f"Run {run_id} has changed no such file. Its page lists those that it has.")
    return {
        "run_id": run_id,
        "files": files,
        "index": index,
        "file": files[index],
        "patch": bus.runs.patch(run_id, path, _number(request, "page") or 1),
    }


def _members(bus: Bus, _: Request) -> _Records:
    swarms = bus.swarms()
    return {
        "swarms": swarms,
        "members": bus.members(unread_up_to=_MOST_UNREAD + 1) if swarms else [],
    }


def _member(bus: Bus, request: Request) -> _Records:
    """One who has left may still have a last screen, and a transcript."""
    name = request.path_params["name"]
    records = {"name": name, "member": None, "screen": "", "why_no_screen": ""}
    with suppress(NotFound):
        records["member"] = bus.member(name, unread_up_to=_MOST_UNREAD + 1)
    try:
        records["screen"] = bus.read(name, lines=_SCREEN_LINES)
    except SwarmError as error:
        records["why_no_screen"] = str(error)
    return records


def _transcript(bus: Bus, request: Request) -> _Records:
    name = request.path_params["name"]
    run, before = _number(request, "run"), request.query_params.get("before")
    try:
        page, why_none = bus.transcript_page(name, run=run, before=before), ""
    except SwarmError as error:
        page, why_none = TranscriptPage((), None), str(error)
    return {"name": name, "run": run, "before": before, "page": page, "why_none": why_none}


def _tasks(bus: Bus, request: Request) -> _Records:
    swarms = bus.swarms()
    tasks = bus.tasks.list(limit=ROWS + 1, skip=_skipped(request)) if swarms else []
    return {"swarms": swarms, "tasks": _rows(tasks, request)}


def _task(bus: Bus, request: Request) -> _Records:
    return {"task": bus.tasks.show(request.path_params["id"])}


def _conversation(bus: Bus, request: Request) -> _Records:
    swarms, before = bus.swarms(), _number(request, "before")
    party = request.query_params.get("party") or None
    page = bus.conversation(party=party, before=before, limit=ROWS) if swarms else None
    return {
        "party": party,
        "swarms": swarms,
        "before": before,
        "to": request.query_params.get("to"),
        "names": bus.member_names() if swarms else [],
        "page": page or MessagePage((), None),
    }


# What the views share


async def _respond(view: _View, template: str, is_of_swarm: bool, request: Request) -> Response:
    """The swarm that was chosen last goes from view to view, even where every swarm is shown."""
    swarm = request.query_params.get("swarm")
    records: _Records = {"waiting": 0, "swarm_exists": False}
    status = 200
    try:
        records = await calls.with_bus(_unscoped(request), partial(_frame, swarm))
        swarm = records["swarm"]
        asker = request if is_of_swarm else _unscoped(request)
        chosen = swarm if is_of_swarm else None
        records |= await calls.with_bus(asker, lambda bus: view(bus, request), chosen)
    except SwarmError as error:
        template, status = "refused.html", calls.status_of(error)
        records["why"] = str(error)
    base = request.scope["root_path"]
    section = request.scope["path"].removeprefix(base).split("/")[1]
    around = {"base": base, "url": partial(_url, base), "view": f"/{section}", "swarm": swarm}
    page = await run_in_threadpool(_TEMPLATES.get_template(template).render, around | records)
    return HTMLResponse(page, status)


def _unscoped(request: Request) -> Request:
    """The request without its `?swarm=`, for what is about every swarm."""
    return Request({**request.scope, "query_string": b""})


def _frame(chosen: str | None, bus: Bus) -> _Records:
    """The swarm to show, by default the newest that has members, and the number of alerts."""
    swarms = [
        each for each in bus.swarms() if not chosen or name_key(each.name) == name_key(chosen)
    ]
    found = max(swarms, key=lambda each: (each.members > 0, each.id), default=None)
    return {
        "swarm": found.name if found else chosen,
        "swarm_exists": bool(found),
        "waiting": len(bus.alerts.list(every_swarm=True)),
    }


def _skipped(request: Request) -> int:
    """How many rows come before the page that is asked for."""
    return ((_number(request, "page") or 1) - 1) * ROWS


def _rows(found: Sequence[Any], request: Request) -> Rows:
    """`found` begins with the page's rows, and has more if another page follows."""
    page = _number(request, "page") or 1

    def address(number: int) -> str:
        return f"?{QueryParams({**request.query_params, 'page': str(number)})}"

    return Rows(
        found[:ROWS],
        address(page - 1) if page > 1 else None,
        address(page + 1) if len(found) > ROWS else None,
    )


def _number(request: Request, name: str) -> int | None:
    given = request.query_params.get(name)
    return _whole_number(given) if given else None


def _whole_number(given: str) -> int:
    if not re.fullmatch("[0-9]{1,15}", given):
        raise Invalid("The address needs a whole number where it has none. Go back a page.")
    return int(given)


def _url(base: str, path: str, /, **query: object) -> str:
    given = urlencode({key: value for key, value in query.items() if value}, errors="replace")
    return f"{base}{quote(path)}?{given}".removesuffix("?")


# What the templates call


def _as_text(value: object) -> object:
    """Applied to all that a template writes, before it is escaped."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _visible(text: str) -> Markup:
    """Text in which each character that cannot be seen is spelt out, and marked."""

    def spelt(found: re.Match[str]) -> str:
        if unicodedata.category(found[0]) not in _HIDDEN:
            return found[0]
        return f"<mark>{found[0].encode('unicode_escape').decode()}</mark>"

    return Markup(re.sub("[^\t\n -~]", spelt, escape(text)))


def _when(moment: datetime) -> str:
    """On the machine's clock, with the day unless that is today."""
    local = moment.astimezone()
    is_today = local.date() == datetime.now().astimezone().date()
    return f"{local:%H:%M}" if is_today else f"{local.day} {local:%b %H:%M}"


def _duration(length: timedelta) -> str:
    minutes, seconds = divmod(round(length.total_seconds()), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min" if minutes else f"{seconds} s"


def _place_in(span: Span, timeline: Timeline) -> tuple[float, float]:
    """Where it begins and how wide it is, in per cent."""
    whole = timeline.end - timeline.start or timedelta(seconds=1)
    width = max(100 * ((span.end - span.start) / whole), _THINNEST_SPAN)
    left = min(100 * ((span.start - timeline.start) / whole), 100 - width)
    return round(left, 2), round(width, 2)


def _patch_lines(patch: PatchPage) -> Iterator[tuple[str, int | str, str]]:
    """Each line's kind, its number in the new file if this page tells that, and its text."""
    is_in_hunk = patch.page > 1
    number = 0
    lines = patch.text.removesuffix("\n").split("\n")
    if patch.begins_in_line:  # so its first character does not tell its kind
        yield "remark", "", "The last line of the previous page goes on:"
        yield "", "", lines.pop(0)
    for line in lines:
        hunk = re.match(r"@@ -\S+ \+([0-9]{1,15})", line)
        if hunk:
            is_in_hunk, number = True, int(hunk[1])
            yield "remark", "", line
        elif not is_in_hunk or line.startswith("diff --git "):  # a file that became a link has two
            is_in_hunk = False
            if not line.startswith(("diff ", "index ", "--- ", "+++ ")):
                yield "remark", "", line
        elif line.startswith(("-", "\\")):
            yield "removed" if line[0] == "-" else "remark", "", line
        else:
            yield "added" if line.startswith("+") else "", number or "", line
            number += bool(number)


_TEMPLATES = Environment(
    loader=PackageLoader("swarm_bus.web"),
    autoescape=True,
    finalize=_as_text,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {
    "texts": texts,
    "REMOTE": REMOTE,
    "HUMAN": HUMAN,
    "MOST_UNREAD": _MOST_UNREAD,
}
_TEMPLATES.filters |= {
    "dollars": dollars,
    "duration": _duration,
    "excerpt": excerpt,
    "fingerprint": lambda record: crc32(ascii(record).encode()),
    "number": "{:,}".format,
    "patch_lines": _patch_lines,
    "place_in": _place_in,
    "plural": plural,
    "visible": _visible,
    "when": _when,
}


def _route(path: str, view: _View, *, is_of_swarm: bool = True) -> Route:
    name = view.__name__.removeprefix("_")
    return Route(path, partial(_respond, view, f"{name}.html", is_of_swarm), name=name)


routes: list[BaseRoute] = [
    _route("/", _needs, is_of_swarm=False),
    _route("/runs", _runs, is_of_swarm=False),
    _route("/runs/{id:int}", _run, is_of_swarm=False),
    _route("/runs/{id:int}/diff", _diff, is_of_swarm=False),
    _route("/members", _members),
    _route("/members/{name}", _member),
    _route("/members/{name}/transcript", _transcript),
    _route("/tasks", _tasks),
    _route("/tasks/{id:int}", _task),
    _route("/conversation", _conversation),
    Mount("/static", StaticFiles(packages=[("swarm_bus.web", "static")])),
]
