"""Swarms, their mail and their alerts: all the records that `send` and the hooks load."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple


class State(StrEnum):
    """What a member is doing."""

    IDLE = "idle"
    BUSY = "busy"
    BLOCKED = "blocked"
    GONE = "gone"
    UNKNOWN = "unknown"
    FAILED = "failed"  # its last turn ended on an error, such as a rate limit


class Availability(StrEnum):
    AVAILABLE = "available"
    PAUSED = "paused"  # it gets no new task


class Stage(StrEnum):
    """How far a message has got towards one recipient."""

    QUEUED = "queued"
    SENDING = "sending"
    SENT = "sent"
    READ = "read"
    FAILED = "failed"


class Kind(StrEnum):
    MESSAGE = "message"
    BROADCAST = "broadcast"
    QUESTION = "question"
    NOTICE = "notice"


class Swarm(NamedTuple):
    id: int
    name: str
    root: str | None
    description: str
    created_at: datetime
    members: int


class Usage(NamedTuple):
    """Tokens, as a host has recorded them, and what they would cost."""

    input: int
    output: int
    cached: int | None = 0
    """The part of `input` that a cache supplied. Unknown for a member on another machine."""
    cost: float | None = None
    """An estimate in dollars at API prices, unless a model's price is unknown."""

    @property
    def tokens(self) -> int:
        return self.input + self.output


class Delivery(NamedTuple):
    """Where a message stands with one recipient."""

    to: str
    state: Stage
    reason: str | None
    sent_at: datetime | None
    read_at: datetime | None


class Attachment(NamedTuple):
    name: str
    size: int
    path: str
    """Of a read-only copy, which lasts as long as its message."""


class Message(NamedTuple):
    id: int
    uuid: str
    sender: str
    body: str
    kind: Kind
    reply_to: int | None
    remote: bool
    """Its text is an A2A agent's or an untrusted machine's, and so is never put into a prompt."""
    created_at: datetime
    repeat: bool = False
    """An earlier attempt may already have shown this body to the reader."""
    deliveries: tuple[Delivery, ...] = ()
    from_user: bool = False
    """The person wrote it, from outside every agent. A sender's name proves no such thing."""
    channel: str | None = None
    """Where it was posted, without the `#`."""
    attachments: tuple[Attachment, ...] = ()


class Receipt(NamedTuple):
    """A stored message, and where it stood with each recipient when the call returned."""

    id: int
    deliveries: tuple[Delivery, ...]


class Event(NamedTuple):
    """One entry in the stream that `watch` prints."""

    id: int
    type: str
    at: datetime
    data: dict[str, object]


class AlertKind(StrEnum):
    QUESTION = "question"
    APPROVAL = "approval"
    DIALOG = "dialog"
    DIED = "died"
    FAILED = "failed"
    STALLED = "stalled"
    OVERDUE = "overdue"
    BUDGET = "budget"
    LOOP = "loop"
    LINK = "link"
    FORGE = "forge"
    FINISHED = "finished"  # a run has ended. This is announced, and never stored.


class Alert(NamedTuple):
    """Something that needs a person. It clears by itself when its cause ends."""

    id: int
    swarm: str
    kind: AlertKind
    agent: str | None
    text: str
    since: datetime
    task: int | None
    message: int | None
    cleared_at: datetime | None
    machine: str | None = None
    """The other machine that has raised it, and on which it has to be dealt with."""
    options: tuple[str, ...] = ()
    """The answers that a question offers. Any other may be given too."""
