"""The records of a swarm's log. Each refuses, as it is made, what no command would have accepted.

Members are named as on every machine, and the person as Human@MACHINE. A later release may add
fields that change no verdict, since a reader passes over those. At a kind that it does not know,
a reader stops.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, get_args
from uuid import UUID

from swarm_bus.errors import Invalid
from swarm_bus.model import AlertKind, Availability, Kind, Stage, State, changes
from swarm_bus.model.agent import names_human, valid_capacity, valid_skills
from swarm_bus.util import limits
from swarm_bus.util.limits import valid_channel, valid_label, valid_name

if TYPE_CHECKING:
    from pydantic import TypeAdapter

MAX_BYTES = 96 * 1024 * 1024
BATCH = 200  # records
SEPARATOR = b"\n\n"  # between the records of a batch
_MAX_NUMBER = 2**62
_MAX_SPENT = 10**15  # so that the sum over all machines can be stored


@dataclass
class Hello:
    """A machine's first record, which frees any other names that it has held."""

    members: list[str] = field(default_factory=list)


@dataclass
class Farewell:
    """Its last, which frees its members' names."""


@dataclass
class Member:
    """A claim to a name, which the first machine wins, and all that is lasting about its member."""

    name: str
    description: str
    is_endpoint: bool
    skills: list[str]
    capacity: int | None
    mode: Availability
    channels: list[str]

    def __post_init__(self) -> None:
        if names_human(self.name):
            raise Invalid("No machine can hold the person's name.")
        self.name = valid_name(self.name)
        valid_label(self.description, "description")
        self.skills = list(valid_skills(self.skills))
        self.capacity = valid_capacity(self.capacity or 0)
        self.channels = [valid_channel(each) for each in self.channels]


@dataclass
class Departure:
    name: str


@dataclass
class File:
    name: str
    base64: str


@dataclass
class Mail:
    uuid: str
    sender: str | None
    """None for swarm itself."""
    readers: dict[str, bool]
    """By each one's name, whether it is quiet for them."""
    body: str
    kind: Kind
    at: float
    reply_to: str | None = None
    channel: str | None = None
    is_outside_text: bool = False
    from_user: bool = False
    """Believed only by the machine that has written it."""
    files: list[File] = field(default_factory=list)

    def __post_init__(self) -> None:
        UUID(self.uuid)
        self.sender = None if self.sender is None else valid_name(self.sender)
        self.readers = {valid_name(name): quiet for name, quiet in self.readers.items()}
        self.channel = None if self.channel is None else valid_channel(self.channel)
        changes.check_times(self.at)
        if len(self.files) > limits.MAX_FILES or len(self.body) > 2 * 1024 * 1024:
            raise Invalid("The message is past the limits.")  # a notice adds to a full text


@dataclass
class Receipt:
    uuid: str
    reader: str
    stage: Stage
    reason: str | None

    def __post_init__(self) -> None:
        valid_label(self.reason or "", "reason")


@dataclass
class Change:
    """To the tasks, notes or votes. Every machine judges it by the rule in `work/`."""

    text: str


@dataclass
class Machine:
    """What is known of one."""

    name: str
    key: str
    heard: int
    has_left: bool
    members: list[Member]

    def __post_init__(self) -> None:
        self.name = limits.name_key(valid_name(self.name))
        if not (re.fullmatch("[0-9a-f]{64}", self.key) and 0 <= self.heard < _MAX_NUMBER):
            raise Invalid("A machine's key or number is malformed.")


@dataclass
class Merge:
    """What a machine brings to a log that may lack it."""

    board: str
    machines: list[Machine]
    """These count only while the log has nothing of their own, so that absent is not gone."""


Record = Hello | Farewell | Member | Departure | Mail | Receipt | Change | Merge


@dataclass
class Snapshot:
    """The shared state at one position of the log. It is kept in the hub's object store."""

    position: int
    anchor: str
    changed: int
    board: str
    machines: list[Machine]

    def __post_init__(self) -> None:
        if not 0 <= self.changed <= self.position < _MAX_NUMBER:
            raise Invalid("A position is out of range.")


@dataclass
class MemberReport:
    """How a member stands at the moment."""

    name: str
    state: State
    status: str
    since: float | None
    host: str | None
    cwd: str | None
    branch: str | None
    usage: tuple[int, int] | None
    holdup: str | None
    """What its mail waits for."""

    def __post_init__(self) -> None:
        changes.check_times(self.since)
        for text in (self.status, self.host, self.cwd, self.branch, self.holdup):
            valid_label(text or "", "text")


@dataclass
class Alert:
    id: int
    kind: AlertKind
    agent: str | None
    task: int | None
    text: str

    def __post_init__(self) -> None:
        changes.check_ids(self.task or 1)


@dataclass
class Heartbeat:
    """It is not in the log, since only the latest counts."""

    heard: dict[str, int]
    """By each machine's name, the number of its last record that has been taken."""
    members: list[MemberReport]
    alerts: list[Alert]
    log: str = ""
    """The identity of the log that it reads. The next two are as in `LinkRow`."""
    position: int = 0
    changed: int = 0
    digest: str = ""
    """Of its tasks, notes and votes at that position."""
    since: tuple[float, float] = (0, 0)
    """When its state folder came to be where it is, and when its process began."""
    spent: tuple[int, float] = (0, 0)
    """The tokens and the dollars that its members have used of the team's limits."""

    def __post_init__(self) -> None:
        if not all(0 <= each < _MAX_SPENT for each in self.spent):
            raise Invalid("An amount is out of range.")


def encode(record: Record | Heartbeat | Snapshot) -> bytes:
    """The name of its kind, and on the next line its fields."""
    fields = json.dumps(record, default=vars, ensure_ascii=False, separators=(",", ":"))
    return f"{type(record).__name__}\n{fields}".encode(errors="replace")


def decode(encoded: bytes) -> Record | Heartbeat | Snapshot:
    """From bytes that anyone may have written."""
    kind, _, fields = encoded.partition(b"\n")
    if kind not in _kinds():
        raise Invalid("it is of no known kind")
    try:
        record: Record | Heartbeat | Snapshot = _kinds()[kind].validate_json(fields)
    except (ValueError, Invalid):
        raise Invalid(f"its {kind.decode()} is malformed, or past a limit") from None
    return record


def kind_of(encoded: bytes) -> str:
    return encoded[:40].partition(b"\n")[0].decode(errors="replace")


def is_work(encoded: bytes) -> bool:
    return encoded.startswith((b"Change\n", b"Merge\n"))


def is_mail(encoded: bytes) -> bool:
    return encoded.startswith((b"Mail\n", b"Receipt\n"))


def is_of_later_release(encoded: bytes) -> bool:
    if encoded.startswith(b"Change\n"):
        with suppress(Invalid):
            change = decode(encoded)
            return isinstance(change, Change) and changes.decode(change.text) is None
    kind = re.match(rb"([A-Z][A-Za-z]{0,38})\n", encoded)
    return bool(kind and kind[1] not in _kinds())


@cache
def _kinds() -> "dict[bytes, TypeAdapter[Any]]":
    """Made late, since a command only writes records, and pydantic is slow to load."""
    from pydantic import TypeAdapter

    return {
        kind.__name__.encode(): TypeAdapter(kind)
        for kind in (*get_args(Record), Heartbeat, Snapshot)
    }
