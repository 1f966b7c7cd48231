"""The four points at which A2A, the cluster, the forge and the phone plug into the bus.

    transport  reaches a member that is not on this machine   a2a/, cluster/
    decider    has the last word on what a swarm shares       cluster/
    jobs       are background processes that must be running  cluster/, forge/, phone/, web/
    announce   tells the person of an alert or a run's end     phone/

A plug-in is loaded only for a member or a swarm that needs it. Each base class does what the bus
does without one, so a plug-in overrides only what it does differently.
"""

import os
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Protocol

from swarm_bus.model import State
from swarm_bus.model.agent import Agent, Mode
from swarm_bus.store import Database, swarm_table
from swarm_bus.system.background import Job
from swarm_bus.system.paths import Home

if TYPE_CHECKING:
    from swarm_bus.model import Alert, Check, Member, Message
    from swarm_bus.model.changes import Change, Verdict

_TRANSPORTS: dict[str, tuple[str, str]] = {
    Mode.A2A: ("swarm_bus.a2a.transport", "EndpointTransport"),
    Mode.CALLER: ("swarm_bus.a2a.transport", "CallerTransport"),
    Mode.LINKED: ("swarm_bus.cluster.transport", "LinkTransport"),
}
PHONE_JOB = Job("phone", "swarm_bus.phone", 0)
FORGE_JOB = Job("forge", "swarm_bus.forge.job", 0)
WEB_JOB = Job("web", "swarm_bus.web", 0)
WEB_SETTINGS = ("web", "settings.json")  # in the state folder, while the page is on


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
    needed = [link_job(swarm_id) for swarm_id in swarm_table.linked(db)]
    if swarm_table.has_forge_work(db):
        needed.append(FORGE_JOB)
    if swarm_table.has_phone(db):
        needed.append(PHONE_JOB)
    if os.path.exists(db.home.file(*WEB_SETTINGS)):
        needed.append(WEB_JOB)
    return needed


def announce(db: Database, alert: "Alert", run_id: object) -> None:
    """Pass on an alert, or news that is never stored as one, such as the end of that run."""
    if swarm_table.has_phone(db):
        import_module("swarm_bus.phone.plugin").announce(db, alert, run_id)


def web_checks(home: Home) -> "list[Check]":
    """What `swarm doctor` says of the page."""
    return list(import_module("swarm_bus.web_access").check(home))


def phone_check(db: Database) -> "Check":
    """What `swarm doctor` says of the phone."""
    found: Check = import_module("swarm_bus.phone.plugin").check(db)
    return found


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

    def decide(self, make: "Callable[[], Change]") -> "Verdict":
        """Have a change to tasks, notes or votes judged, and raise the refusal if there is one.

        `make` is called once, under the write lock, which the caller must not hold.
        """
        with self.db.write():
            if self.swarm_id not in swarm_table.linked(self.db):  # it may have just been linked
                return self._apply(make())
        return decider(self.db, self.swarm_id).decide(make)

    def propose(self, change: "Change") -> "Verdict | None":
        """The same as a part of another transaction, which cannot wait for other machines.

        With no verdict, the change is judged later, and may come to nothing.
        """
        return self._apply(change)

    def _apply(self, change: "Change") -> "Verdict":
        verdict: Verdict = import_module("swarm_bus.work.rule").apply_here(
            self.db, self.swarm_id, change
        )
        return verdict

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
