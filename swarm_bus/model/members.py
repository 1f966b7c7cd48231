"""Members, where they are, and the person's answers to them."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from swarm_bus.model.mail import Alert, AlertKind, Availability, Message, State, Usage


class Member(NamedTuple):
    name: str
    swarm: str
    transport: str
    host: str | None
    url: str | None
    state: State
    status: str
    description: str
    unread: int
    you: bool
    joined_at: datetime
    last_seen: datetime
    cwd: str | None = None
    branch: str | None = None
    pid: int | None = None
    tasks: tuple[int, ...] = ()
    """The ids of those that it has claimed or been assigned."""
    since: datetime | None = None
    """When its present state began. Like the others, None where that is not known."""
    usage: Usage | None = None
    skills: tuple[str, ...] = ()
    capacity: int | None = None
    """The most ready tasks that it holds at once. None is no limit."""
    mode: Availability = Availability.AVAILABLE
    machine: str | None = None
    """In a linked swarm, the one that it is on."""
    remote: bool = False
    """That is another machine, which is not trusted."""


class Channel(NamedTuple):
    name: str
    subscribers: tuple[str, ...]
    last_post: datetime | None


class Card(NamedTuple):
    """What an A2A agent says of itself."""

    name: str
    description: str
    protocol: str
    url: str
    """Where swarm would call it: always on the origin that was asked."""
    skills: tuple[str, ...]
    deduplicates: bool


class Workspace(NamedTuple):
    """A terminal's group of tabs."""

    id: str
    title: str


class Machine(NamedTuple):
    """Another machine of a linked swarm."""

    name: str
    key: str
    present: bool
    last_seen: datetime
    members: tuple[str, ...]
    behind: bool = False
    """It is on an earlier release, and shares nothing until it is upgraded."""


class Link(NamedTuple):
    """How a swarm on this machine stands with its hub."""

    swarm: str
    url: str
    machine: str
    key: str
    """The public half of the one with which this machine signs."""
    trust: bool
    connected: bool
    trouble: str | None
    unsent: int
    """Records that the hub does not have yet."""
    unconfirmed: int
    """Records that are kept until every other machine has them."""
    dropped: int
    """Records that were forged, replayed, malformed or oversized."""
    machines: tuple[Machine, ...]


class Role(StrEnum):
    USER = "user"
    """Whatever the model was told: a prompt, mail or a briefing."""
    AGENT = "agent"
    TOOL = "tool"


class TranscriptEntry(NamedTuple):
    """One thing that a member was told, said or did."""

    at: datetime
    role: Role
    text: str
    """For a tool, its command line or its arguments, or else its result."""
    tool: str | None = None
    """As the host names it."""
    is_result: bool = False


class TranscriptPage(NamedTuple):
    entries: tuple[TranscriptEntry, ...]
    earlier: str | None
    """What to pass as `before` for the page before this one, if there is one."""


class MessagePage(NamedTuple):
    messages: tuple[Message, ...]
    earlier: int | None
    """As in `TranscriptPage`."""


class Choice(StrEnum):
    """A way to answer an alert."""

    ALLOW = "allow"
    ALWAYS = "always"
    DENY = "deny"
    REPLY = "reply"
    RESTART = "restart"


_CHOICES = {
    AlertKind.APPROVAL: (Choice.ALLOW, Choice.ALWAYS, Choice.DENY),
    AlertKind.QUESTION: (Choice.REPLY,),
    AlertKind.DIED: (Choice.RESTART,),
}


def choices_for(alert: Alert) -> tuple[Choice, ...]:
    """How such an alert is answered while it is open. Another machine's is answered there."""
    return () if alert.machine else _CHOICES.get(alert.kind, ())


class Offer(NamedTuple):
    """An alert, with all that the person needs to answer it."""

    alert: Alert
    request: str
    """What is asked or has happened, in full."""
    choices: tuple[Choice, ...]
    outcome: str | None
    """How and when it was answered or withdrawn, if it has been."""


class Answered(NamedTuple):
    alert: Alert
    text: str
    """What the answer has done."""
