"""The records of a swarm's log. Each refuses, as it is made, what no command would have accepted.

Members are named as on every machine, and the person as Human@MACHINE. A later release may add
fields and kinds, since a reader passes over those that it does not know.
"""

import json
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, get_args
from uuid import UUID

from swarm_bus.errors import Invalid
from swarm_bus.model import AlertKind, Availability, Kind, Stage, State, TaskState, VoteState
from swarm_bus.model.agent import names_human, valid_capacity, valid_skill, valid_skills
from swarm_bus.util import limits
from swarm_bus.util.limits import valid_channel, valid_label, valid_name, valid_note_key, valid_text

if TYPE_CHECKING:
    from pydantic import TypeAdapter

MAX_BYTES = 96 * 1024 * 1024
_MAX_ID = 10**9  # a higher one could use up the ids of every swarm on the machine
_MAX_TIME = 10**11  # well before the year 9999, which is the last that can be shown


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
        self.name = _members_name(self.name)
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
        _check_time(self.at)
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
class TaskStep:
    at: float
    by: str
    action: str
    note: str | None

    def __post_init__(self) -> None:
        _check_time(self.at)
        _check_author(self.by)
        valid_name(self.action)
        valid_text(self.note or "", "note")


@dataclass
class Task:
    id: int
    title: str
    body: str
    state: TaskState
    owner: str | None
    creator: str
    priority: int
    deadline: float | None
    skill: str | None
    commit: str | None
    branch: str | None
    uncommitted: bool | None
    after: dict[int, bool]
    """By each earlier task's id, whether this one has overtaken it."""
    steps: list[TaskStep]

    def __post_init__(self) -> None:
        _check_ids(self.id, *self.after)
        _check_time(self.deadline)
        _check_author(self.creator)
        for text in (self.title, self.commit, self.branch):
            valid_label(text or "", "title, commit or branch")
        valid_text(self.body, "body")
        _check_author(self.owner or self.creator)
        self.skill = None if self.skill is None else valid_skill(self.skill)
        if not self.steps:
            raise Invalid("The task has no history.")


@dataclass
class Note:
    key: str
    text: str | None
    version: int
    by: str
    at: float

    def __post_init__(self) -> None:
        valid_note_key(self.key)
        valid_text(self.text or "", "note")
        _check_ids(self.version)
        _check_author(self.by)
        _check_time(self.at)


@dataclass
class Vote:
    id: int
    opener: str
    question: str
    options: list[str]
    quorum: int
    deadline: float
    state: VoteState
    winner: str | None
    ballots: dict[str, str | None]

    def __post_init__(self) -> None:
        _check_ids(self.id, self.quorum)
        _check_time(self.deadline)
        for name in (self.opener, *self.ballots):
            _check_author(name)
        for text in (self.question, *self.options):
            valid_label(text, "question or option")
        if not self.options or {self.winner, *self.ballots.values()} - {None, *self.options}:
            raise Invalid("The vote lacks an option that it needs.")


@dataclass
class Board:
    """The tasks, notes and votes that a change touches, as it leaves them, and its notices.

    Of those with the same version, the first in the log takes effect.
    """

    version: int
    tasks: list[Task]
    notes: list[Note]
    votes: list[Vote]
    notices: list[Mail]
    is_whole: bool = False
    """It has all that its machine has."""

    def __post_init__(self) -> None:
        _check_ids(self.version)


Record = Hello | Farewell | Member | Departure | Mail | Receipt | Board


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
        _check_time(self.since)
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
        _check_ids(self.task or 1)


@dataclass
class Heartbeat:
    """It is not in the log, since only the latest counts."""

    heard: dict[str, int]
    """By each machine's name, the number of its last frame that has been taken."""
    members: list[MemberReport]
    alerts: list[Alert]


def encode(record: Record | Heartbeat) -> bytes:
    """The name of its kind, and on the next line its fields."""
    fields = json.dumps(asdict(record), ensure_ascii=False, separators=(",", ":"))
    return f"{type(record).__name__}\n{fields}".encode(errors="replace")


def decode(encoded: bytes) -> Record | Heartbeat | None:
    """From bytes that anyone may have written. None for a kind that this release does not know."""
    from pydantic import ValidationError

    kind, _, fields = encoded.partition(b"\n")
    if kind not in _kinds():
        return None
    try:
        record: Record | Heartbeat = _kinds()[kind].validate_json(fields)
    except (ValidationError, Invalid):
        raise Invalid(f"its {kind.decode()} is malformed, or past a limit") from None
    return record


@cache
def _kinds() -> "dict[bytes, TypeAdapter[Any]]":
    """Made late, since a command only writes records, and pydantic is slow to load."""
    from pydantic import TypeAdapter

    return {kind.__name__.encode(): TypeAdapter(kind) for kind in (*get_args(Record), Heartbeat)}


def _members_name(name: str) -> str:
    if names_human(name):
        raise Invalid("No machine can hold the person's name.")
    return valid_name(name)


def _check_author(name: str) -> None:
    for part in name.split("@", 1):
        if valid_name(part) != part:
            raise Invalid("A name is not spelt as it would be stored.")


def _check_ids(*ids: int) -> None:
    if not all(0 < each < _MAX_ID for each in ids):
        raise Invalid("A number is out of range.")


def _check_time(at: float | None) -> None:
    if at is not None and not -_MAX_TIME / 10 < at < _MAX_TIME:
        raise Invalid("A time is out of range.")
