"""The dashboard's thread on the bus, so that a slow terminal or endpoint never freezes the keys."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import NamedTuple

from swarm_bus.bus import Bus
from swarm_bus.errors import NotJoined, SwarmError
from swarm_bus.model import Kind, Lease, Member, Message, Receipt, Task

HUMAN = "Human"
HISTORY = 80
_TICK = 0.2
_PROBE_EVERY = 2.5
_SHARE = 0.07  # of a core, for looking; drawing what was seen takes about as much again


class Focus(NamedTuple):
    """What the user has asked to see."""

    swarm: str
    party: str | None = None
    search: str | None = None
    peek: str | None = None


class Picture(NamedTuple):
    """All that the dashboard shows at one moment."""

    swarms: Sequence[str] = ()
    members: Sequence[Member] = ()
    messages: Sequence[Message] = ()
    tasks: Sequence[Task] = ()
    leases: Sequence[Lease] = ()
    screen: str = ""
    error: str = ""


class Letter(NamedTuple):
    """What the user has written."""

    to: str | None
    """None for everyone."""
    body: str


class Source(Thread):
    """Takes orders from a queue, and reports through `show` and `sent`, on its own thread."""

    def __init__(
        self,
        focus: Focus,
        acting: str | None,
        show: Callable[[Picture], object],
        sent: Callable[[Letter, Receipt | SwarmError], object],
    ) -> None:
        super().__init__(daemon=True)
        self.orders: SimpleQueue[Focus | Letter | None] = SimpleQueue()
        self._focus = focus
        self._acting = acting
        self._show = show
        self._sent = sent
        self._shown = Picture()

    def run(self) -> None:
        """Publish a picture whenever it changes, until the order None."""
        while True:
            try:
                with Bus(swarm=self._focus.swarm, name=self._acting) as bus:
                    order = self._watch(bus)
            except SwarmError as error:
                self._publish(self._shown._replace(error=str(error)))
                order = self._focus
                with suppress(Empty):
                    order = self.orders.get(timeout=_PROBE_EVERY)
            if order is None:
                return
            if isinstance(order, Focus):
                self._focus = order
            else:
                self._sent(order, self._send(order))

    def _watch(self, bus: Bus) -> Focus | Letter | None:
        """Keep the picture fresh until the next order, and return that.

        The more that a look has cost, the later comes the next one.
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
                self._look(bus)
                rest = (time.thread_time() - spent_before) / _SHARE
            with suppress(Empty):
                return self.orders.get(timeout=_TICK)

    def _look(self, bus: Bus) -> None:
        focus = self._focus
        picture = self._shown._replace(
            swarms=[swarm.name for swarm in bus.swarms()],
            messages=bus.log(party=focus.party, search=focus.search, limit=HISTORY),
            tasks=bus.tasks.list(finished=False),
            leases=bus.leases(),
            error="",
        )
        self._publish(picture)  # before the probes, which may be slow
        try:
            screen = bus.read(focus.peek, lines=100) if focus.peek else ""
        except SwarmError as error:
            screen = str(error)
        self._publish(picture._replace(members=bus.members(), screen=screen))

    def _publish(self, picture: Picture) -> None:
        if picture != self._shown:
            self._shown = picture
            self._show(picture)

    def _send(self, letter: Letter) -> Receipt | SwarmError:
        try:
            with self._speaker() as bus:
                if not letter.to:
                    return bus.broadcast(letter.body)
                question = _open_question(bus, letter.to)
                if question:
                    return bus.reply(question, letter.body)
                return bus.send(letter.to, letter.body)
        except SwarmError as error:
            return error

    def _speaker(self) -> Bus:
        """The user as the member that they are or, failing that, as a headless one."""
        bus = Bus(swarm=self._focus.swarm, name=self._acting)
        try:
            bus.whoami()
        except NotJoined:
            bus.close()
            bus = Bus(swarm=self._focus.swarm, name=self._acting or HUMAN)
            bus.join(headless=True, description="the user, at the dashboard")
        return bus


def _open_question(bus: Bus, asker: str) -> int | None:
    """The member's latest question to the user, unless it has been answered."""
    me = bus.whoami().name
    talk = bus.log(party=me, limit=HISTORY)
    mail = [*talk, *bus.inbox(peek=True)]  # broadcasts soon push a question out of the history
    asked = [m.id for m in mail if m.kind is Kind.QUESTION and m.sender == asker]
    answered = {m.reply_to for m in talk if m.sender == me}
    return max(asked) if asked and max(asked) not in answered else None
