"""The dashboard's thread on the bus, so that a slow terminal or endpoint never freezes the keys."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import NamedTuple

from swarm_bus.bus import Bus
from swarm_bus.errors import Invalid, NotFound, SwarmError
from swarm_bus.model import (
    Alert,
    AlertKind,
    Lease,
    Member,
    Message,
    Note,
    Run,
    Task,
    Vote,
)

HISTORY = 80
MAX_ROWS = 100
"""Of each list in the panel of tasks. One more is read, to tell whether there are more."""
_ENDED_RUNS = 3
_EVIDENCE_LINES = 14
_TICK = 0.2
_PROBE_EVERY = 2.5
_SHARE = 0.07  # of a core, for looking; drawing what was seen takes about as much again


class Viewer(NamedTuple):
    """Who is watching: the name given with --as, and the process that started the dashboard."""

    name: str | None
    pid: int | None

    def bus(self, swarm: str | None) -> Bus:
        return Bus(swarm=swarm, name=self.name, pid=self.pid, human_by_default=True)


class Focus(NamedTuple):
    """What the user has asked to see."""

    swarm: str
    party: str | None = None
    search: str | None = None
    peek: str | None = None
    alert: Alert | None = None
    """The one that is shown in full. It may be of any swarm."""


class Picture(NamedTuple):
    """All that the dashboard shows at one moment."""

    swarms: Sequence[str] = ()
    alerts: Sequence[Alert] = ()
    """Of every swarm."""
    runs: Sequence[Run] = ()
    """Also of every swarm, since a detached run has a swarm of its own."""
    unread: Mapping[str, int] = {}
    """The person's mail, by swarm."""
    members: Sequence[Member] = ()
    messages: Sequence[Message] = ()
    tasks: Sequence[Task] = ()
    leases: Sequence[Lease] = ()
    notes: Sequence[Note] = ()
    votes: Sequence[Vote] = ()
    screen: str = ""
    evidence: tuple[int, str] | None = None
    """An alert's id, and the end of its member's screen."""
    error: str = ""

    @property
    def work(self) -> tuple[Sequence[Task], Sequence[Lease], Sequence[Note], Sequence[Vote]]:
        """What shares the panel of tasks."""
        return self.tasks, self.leases, self.notes, self.votes


class Feed(Thread):
    """Takes each new focus from `requests`, and reports through `show`, on its own thread."""

    def __init__(self, focus: Focus, viewer: Viewer, show: Callable[[Picture], object]) -> None:
        super().__init__(daemon=True)
        self.requests: SimpleQueue[Focus | None] = SimpleQueue()
        self._focus = focus
        self._viewer = viewer
        self._show = show
        self._shown = Picture()

    def run(self) -> None:
        """Publish a picture whenever it changes, until None is requested."""
        while True:
            try:
                with self._viewer.bus(self._focus.swarm) as bus, self._viewer.bus(None) as whole:
                    request = self._watch(bus, whole)
            except SwarmError as error:
                self._publish(self._shown._replace(error=str(error)))
                request = self._focus
                with suppress(Empty):
                    request = self.requests.get(timeout=_PROBE_EVERY)
            if request is None:
                return
            self._focus = request

    def _watch(self, bus: Bus, whole: Bus) -> Focus | None:
        """Keep the picture fresh until the next request, and return that.

        `whole` names no swarm. The more that a look has cost, the later comes the next one.
        """
        seen = -1
        looked_at = 0.0
        rest = 0.0
        while True:
            age = time.monotonic() - looked_at
            latest = bus.latest_event()
            if age > rest and (latest != seen or age > _PROBE_EVERY):
                seen = latest
                looked_at = time.monotonic()
                spent_before = time.thread_time()
                self._look(bus, whole)
                rest = (time.thread_time() - spent_before) / _SHARE
            with suppress(Empty):
                return self.requests.get(timeout=_TICK)

    def _look(self, bus: Bus, whole: Bus) -> None:
        focus = self._focus
        picture = self._shown._replace(
            swarms=[swarm.name for swarm in bus.swarms()],
            alerts=bus.alerts.list(every_swarm=True),
            runs=_runs(whole),
            unread=bus.alerts.unread(),
            messages=_history(bus, focus),
            tasks=bus.tasks.list(finished=False, limit=MAX_ROWS + 1),
            leases=bus.leases(),
            notes=bus.notes.list(limit=MAX_ROWS + 1),
            votes=bus.votes.list(closed=False, limit=MAX_ROWS + 1),
            error="",
        )
        self._publish(picture)  # before the probes, which may be slow
        try:
            screen = bus.read(focus.peek, lines=100) if focus.peek else ""
        except SwarmError as error:
            screen = str(error)
        evidence = self._evidence(focus.alert) if focus.alert else None
        self._publish(picture._replace(members=bus.members(), screen=screen, evidence=evidence))

    def _evidence(self, alert: Alert) -> tuple[int, str] | None:
        """A question or a request says all that there is to say. For the rest, a screen may."""
        if not alert.agent or alert.kind in (AlertKind.QUESTION, AlertKind.APPROVAL):
            return None
        with self._viewer.bus(alert.swarm) as bus, suppress(SwarmError):  # it may have no pane
            return alert.id, bus.read(alert.agent, lines=_EVIDENCE_LINES)
        return None

    def _publish(self, picture: Picture) -> None:
        if picture != self._shown:
            self._shown = picture
            self._show(picture)


def _runs(bus: Bus) -> list[Run]:
    """Those that have not ended, in their order, and then the last few, newest first."""
    under_way = bus.runs.list(finished=False)
    ids = {run.id for run in under_way}
    newest = reversed(bus.runs.list(limit=len(ids) + _ENDED_RUNS))
    return under_way + [run for run in newest if run.id not in ids][:_ENDED_RUNS]


def _history(bus: Bus, focus: Focus) -> list[Message]:
    """A search for a channel's name, with its #, shows that channel."""
    if focus.search and focus.search.startswith("#"):
        with suppress(Invalid, NotFound):
            return bus.log(party=focus.party, channel=focus.search, limit=HISTORY)
    return bus.log(party=focus.party, search=focus.search, limit=HISTORY)
