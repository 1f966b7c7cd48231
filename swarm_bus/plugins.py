"""The three points at which A2A and the cluster plug into the bus.

    transport  reaches a member that is not on this machine   a2a/, cluster/
    decider    has the last word on what a swarm shares       cluster/
    jobs       are background processes that must be running  cluster/

A plug-in is loaded only for a member or a swarm that needs it. Each base class does what the bus
does without one, so a plug-in overrides only what it does differently.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from importlib import import_module
from typing import TYPE_CHECKING, ParamSpec, Protocol, TypeVar

from swarm_bus.errors import Conflict
from swarm_bus.model import State
from swarm_bus.model.agent import Agent, Mode
from swarm_bus.store import Database, swarm_table
from swarm_bus.system.background import Job

if TYPE_CHECKING:
    from swarm_bus.model import Check, Member, Message

P = ParamSpec("P")
T = TypeVar("T")
_TRANSPORTS: dict[str, tuple[str, str]] = {
    Mode.A2A: ("swarm_bus.a2a.transport", "EndpointTransport"),
    Mode.CALLER: ("swarm_bus.a2a.transport", "CallerTransport"),
    Mode.LINKED: ("swarm_bus.cluster.transport", "LinkTransport"),
}
_RETRY_FOR = 60.0


def transport(mode: str) -> "Transport | None":
    """How members of this mode are reached, or None if they are on this machine."""
    if mode not in _TRANSPORTS:
        return None
    module, name = _TRANSPORTS[mode]
    found: Transport = getattr(import_module(module), name)()
    return found


def decider(db: Database, swarm_id: int) -> "Decider":
    """The hub of a swarm that is linked, and otherwise this machine."""
    if swarm_id not in swarm_table.linked(db):
        return Decider(db, swarm_id)
    found: Decider = import_module("swarm_bus.cluster.decider").HubDecider(db, swarm_id)
    return found


def jobs(db: Database) -> list[Job]:
    """The background processes that plug-ins need. Any command starts those that are missing."""
    return [link_job(swarm_id) for swarm_id in swarm_table.linked(db)]


def link_job(swarm_id: int) -> Job:
    return Job("link", "swarm_bus.cluster", swarm_id)


class Forwarder(Protocol):
    """What a member's courier runs in place of the routes to a program on this machine."""

    def attempt(self, db: Database, agent: Agent) -> bool:
        """Do what is due, and return whether any work remains."""


class Transport:
    """Reaches members that are not on this machine. Their mail is stored like any other."""

    name: str
    """As `swarm members` shows it."""

    def why_waiting(self, db: Database, agent: Agent) -> str:
        """What the member's queued mail waits for. Every transport has to say this."""
        raise NotImplementedError

    def states(self, db: Database, agents: Sequence[Agent]) -> list[State]:
        """The state of each member. This may be slow, and so is not asked under the write lock."""
        return [State.UNKNOWN for _ in agents]

    def is_away(self, db: Database, agent: Agent) -> bool:
        """Whether the member is known to be out of reach for now, though it may be alive."""
        return False

    def describe(self, db: Database, agent: Agent, member: "Member") -> "Member":
        """The member as the API shows it, with what only the transport knows."""
        return member

    def forwarder(self, db: Database, agent: Agent) -> Forwarder | None:
        """None if the member's mail needs no courier."""
        return None

    def awaits_answers(self, db: Database, agent: Agent) -> bool:
        """Whether the member has taken mail whose outcome has yet to be fetched."""
        return False

    def on_reply(self, db: Database, author: Agent, original: "Message", reply_id: int) -> None:
        """A reply to one of its members is being stored. An error undoes that."""

    def on_leave(self, db: Database, agent: Agent, why: str) -> None:
        """The member is being removed, or its name passes to one that is reached another way."""


class Decider:
    """Has the last word on a swarm's tasks, notes, votes and names. This one is the database."""

    def __init__(self, db: Database, swarm_id: int) -> None:
        self.db = db
        self.swarm_id = swarm_id

    @contextmanager
    def change(self) -> Iterator[None]:
        """A change to tasks, notes or votes, which has taken effect on leaving the block.

        The function that makes it has to be `retried`.
        """
        # The swarm may have been linked before the write lock was had.
        with self.db.write(), decider(self.db, self.swarm_id).change_if_possible():
            yield

    @contextmanager
    def change_if_possible(self) -> Iterator[bool]:
        """A change that is a part of another transaction. Yields whether it takes effect at once.

        If it does not, nobody waits for it, and it may come to nothing.
        """
        yield True

    def before_name(self, name: str | None) -> None:
        """A name is about to be taken. This may wait, and so comes before the write lock."""

    def require_name(self, name: str) -> None:
        """Under the write lock, refuse a name that cannot be taken now."""

    def await_name(self, agent: Agent) -> Agent:
        """Once a member is stored, wait for the verdict on its name, and return who holds that."""
        return agent

    def require_room(self, file_bytes: int) -> None:
        """Refuse a message whose files are too large to share."""

    def machine(self) -> str | None:
        """What other machines call this one, if the swarm is shared with any."""
        return None

    def has_untrusted_text(self) -> bool:
        """Whether a task's title or a note's key may come from a machine that is not trusted."""
        return False

    def checks(self) -> "list[Check]":
        """What `swarm doctor` says of it."""
        return []


class Overtaken(Conflict):
    """Another machine's change came first, so this one has had no effect."""


def retried(change: Callable[P, T]) -> Callable[P, T]:
    """Make a change again, on things as they now are, for as long as it is overtaken."""

    @wraps(change)
    def until_first(*args: P.args, **kwargs: P.kwargs) -> T:
        deadline = time.monotonic() + _RETRY_FOR
        while True:
            try:
                return change(*args, **kwargs)
            except Overtaken:
                if time.monotonic() > deadline:
                    raise

    return until_first
