"""A member as swarm knows it inside: where it runs, how to reach it, and what work it takes.

These records are no part of the API, which shows a `Member`.
"""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Literal, NamedTuple

from swarm_bus.errors import Invalid
from swarm_bus.model import Availability, State
from swarm_bus.util.limits import MAX_NAME, name_key

if TYPE_CHECKING:
    from swarm_bus.model import Task

HUMAN = "Human"
"""The person's name in every swarm. It needs no joining."""
MESH = "mesh"
STAR = "star"
HIERARCHICAL = "hierarchical"
"""The topologies, which say who in a team may write to whom."""
_SUMMARY = 160
_MAX_SKILLS = 50
_MAX_CAPACITY = 10_000


def names_human(name: str) -> bool:
    return name.strip().casefold() == HUMAN.casefold()


def names_person(name: str) -> bool:
    """Whether it is Human, or Human@MACHINE."""
    return names_human(name.partition("@")[0])


class Mode(StrEnum):
    """What kind of reader is behind a name."""

    AGENT = "agent"  # one of the hosts
    PUSH = "push"  # another program, which asked to be typed to
    PERSON = "person"  # a shell
    HEADLESS = "headless"  # joined with --headless: it asks for its mail, and is never woken
    A2A = "a2a"  # an endpoint that swarm calls
    CALLER = "caller"  # someone who has called `swarm serve`, and is no member
    LINKED = "linked"  # on another machine of the same swarm


class Pane(NamedTuple):
    """One pane of one terminal server."""

    terminal: str
    server: str
    id: str
    instance: str = ""
    """Tells one run of the server from the next, where pane ids get reused."""


_TOO_LONG = (
    "prompt is too long",
    "context window",
    "context length",
    "context_length_exceeded",
    "input token count",
    "prompt token count",
)
"""How hosts and their models' services say that a conversation no longer fits."""
_USAGE_LIMITS = ("usage limit", "usage_limit", "quota")
_LIMITS = ("rate limit", "rate_limit", "too many requests", *_USAGE_LIMITS)


class Failure(NamedTuple):
    """A turn that ended on an error, as every host and launcher reports it."""

    at: float
    text: str
    """In the host's own words."""
    is_final: bool
    """Trying again cannot help until a person has acted, as with a login or a bill."""
    resets_at: float | None = None
    """When a usage limit ends, if the host says."""

    @property
    def is_outgrown(self) -> bool:
        """Whether the conversation is too long for the model, so that only a new one helps."""
        text = self.text.lower()
        return any(words in text for words in _TOO_LONG)

    @property
    def is_limit(self) -> bool:
        """Whether the model's service wants it to wait."""
        text = self.text.lower()
        is_named = any(words in text for words in _LIMITS)
        return bool(self.resets_at) or (is_named and not self.is_final)

    @property
    def names_usage_limit(self) -> bool:
        """Whether it speaks of an allowance that is spent, and not only of going too fast."""
        return any(words in self.text.lower() for words in _USAGE_LIMITS)

    @property
    def needs_person(self) -> bool:
        """Whether neither another try nor a new conversation can help."""
        return self.is_final and not self.is_outgrown

    @property
    def summary(self) -> str:
        """The start of the text, fit to stand inside one of swarm's own lines."""
        from swarm_bus.util.text import one_line, unforged

        return unforged(one_line(self.text[:_SUMMARY])).rstrip(".") or "no reason given"


class LineStage(StrEnum):
    """How far the last line of mail has got on its way into a session."""

    PASTED = "pasted"  # into the input box
    ENTERED = "entered"  # Enter has been pressed
    ON_SOCKET = "posted"  # written to its host's message socket, with no key pressed
    SUBMITTED = "submitted"  # the prompt hook saw it, but one of the user's may yet block it
    SETTLED = ""  # what became of it is known, or there is no such line


OwedBriefing = Literal["resumed", "forgotten"]
"""Why an agent needs a full briefing: its conversation was resumed, or has been forgotten."""


class Binding(NamedTuple):
    """What ties a name to a running program, and what swarm has learned about that program.

    Each field is a column of `agents`. A new program gets a new binding, and so starts afresh.
    """

    mode: Mode
    host: str | None = None
    session: str | None = None
    process: str | None = None
    login: str | None = None
    """The first process on the member's tty, which is usually its login shell."""
    pane: Pane | None = None
    details: dict[str, str] = {}  # noqa: RUF012
    """What the host's adapter keeps for itself, to find and wake this session. Never a secret."""

    # A reader that is not a program on this machine
    url: str | None = None
    """Where swarm calls an A2A endpoint."""
    token_file: str = ""
    """The name of the file that has the endpoint's token, if it has one."""
    machine: str | None = None
    """Where the reader is, if that is another machine of the swarm."""
    is_endpoint_elsewhere: bool = False
    """That machine calls it over A2A."""
    is_imported: bool = False
    """The name came from the Node tool, and waits for its agent to join again."""

    # A program that swarm has started
    has_runner: bool = False
    """Its process is swarm's runner, which starts the agent anew for each turn."""
    reserved_at: float | None = None
    starter: str | None = None
    """The process that has reserved the name, until the program starts."""
    was_resumed: bool = False
    """It was started on an earlier conversation, so its session was known before it opened."""
    began_on_dialog: bool = False

    # What its hooks have reported
    permissions: str | None = None
    """The host's name for its permission mode."""
    continuations: int = 0
    """How many times in a row the stop hook has made the present turn go on."""
    failure: Failure | None = None
    """The last error on which a turn ended. It is current while the activity is `failed`."""

    # How delivery stands with it
    owed_briefing: OwedBriefing | None = None
    line_stage: LineStage = LineStage.SETTLED
    was_posted: bool = False
    """The last line went to its host's message socket, and was not typed."""
    deaf_process: str | None = None
    """A process that has ignored a line on its message socket, which is not tried again."""
    typing_paused_until: float = 0
    attached_at: float = 0
    """When a hook added mail to a user's prompt that the model may not have got, or 0."""
    outage_at: float | None = None
    """When a turn failed, in `outage_session`. Read it through `outage_since`."""
    outage_session: str | None = None
    retry_id: int | None = None
    """The id of the notice that asks it to continue after the outage."""

    @property
    def is_local(self) -> bool:
        """The reader is on this machine."""
        return self.mode not in (Mode.A2A, Mode.CALLER, Mode.LINKED)

    @property
    def is_endpoint(self) -> bool:
        """The reader speaks A2A, and so has no turns and takes no part in tasks or votes."""
        return self.mode in (Mode.A2A, Mode.CALLER) or self.is_endpoint_elsewhere

    @property
    def is_reserved(self) -> bool:
        """The name is held for a spawned agent whose tab has yet to start."""
        return self.mode is Mode.AGENT and not self.process and not self.session

    @property
    def outage_since(self) -> float | None:
        """When a turn of this session failed, if its model has not answered since."""
        return self.outage_at if self.outage_session == self.session else None

    @property
    def let_through(self) -> set[int] | None:
        """In an outage, the ids of the only mail that may be handed over. Otherwise None."""
        if not self.outage_since:
            return None
        return {self.retry_id} if self.retry_id else set()

    def is_shared_with(self, new: "Binding") -> bool:
        """Whether `new` is the same program's, or the same tty's with no agent to tell apart."""
        if self.host and new.host:
            same_session = self.session and self.session == new.session
            same_process = self.process and self.process == new.process
            return bool(same_session or same_process)
        if self.host or (new.host and not new.pane):
            return False
        return bool(self.login and self.login == new.login)


class Agent(NamedTuple):
    """A name in a swarm with its holder, or with its last one if `left_at` is set."""

    id: int
    swarm_id: int
    swarm: str
    name: str
    description: str
    status: str
    joined_at: float
    left_at: float | None
    heartbeat: float
    activity: State | None
    """What its hooks last reported; None until a hook has run."""
    activity_at: float
    wakers_tried: int
    """How many of its host's ways of waking it have been tried, with no answer since."""
    typed: str | None
    """The last line of mail that was typed or sent to its host. See `Binding.line_stage`."""
    cwd: str | None
    """Where it joined or was started, or where its hooks last said that it works."""
    activity_since: float | None
    binding: Binding

    @property
    def is_human(self) -> bool:
        """Its mailbox is the person's. A program that has joined under that name keeps its own."""
        is_program = self.binding.mode not in (Mode.PERSON, Mode.HEADLESS)
        return names_human(self.name) and (self.left_at is not None or not is_program)

    @property
    def is_human_elsewhere(self) -> bool:
        """It is Human@MACHINE, which writes from there, and is never taken for the user here."""
        return self.binding.mode is Mode.LINKED and names_human(self.name.partition("@")[0])

    @property
    def is_stranger_elsewhere(self) -> bool:
        """It is NAME@MACHINE, which has written under a name that its machine does not hold."""
        return self.binding.mode is Mode.LINKED and "@" in self.name and not self.is_human_elsewhere

    def name_in(self, swarm_id: int) -> str:
        """What members of a swarm call it: NAME in its own, and NAME@SWARM in any other."""
        return self.name if swarm_id == self.swarm_id else f"{self.name}@{self.swarm}"

    @property
    def is_reachable(self) -> bool:
        """Somebody is there to read its mail: a member, or the person."""
        return self.left_at is None or self.is_human

    @property
    def hooked(self) -> bool:
        """swarm's hooks are known to run in its session."""
        return self.activity is not None

    @property
    def reserved_at(self) -> float:
        """When a name that is only reserved became so. A restart is no new joining."""
        return self.binding.reserved_at or self.joined_at


class Profile(NamedTuple):
    """What work a member takes."""

    skills: tuple[str, ...] = ()
    capacity: int | None = None
    """The most ready tasks that it holds at once."""
    mode: Availability = Availability.AVAILABLE

    def has_room(self, load: int) -> bool:
        """Whether a member that holds so many ready tasks takes another."""
        is_full = self.capacity is not None and load >= self.capacity
        return self.mode is Availability.AVAILABLE and not is_full

    def suits(self, task: "Task") -> bool:
        return task.skill is None or task.skill in self.skills


class Limits(NamedTuple):
    """The settings that hold on every machine of a linked team."""

    max_tokens: int | None = None
    max_cost: float | None = None
    max_tasks: int | None = None
    topology: str = MESH
    head: str = ""
    leads: Mapping[str, str] = {}

    @property
    def limit(self) -> str | None:
        """The key of a limit on what the team may use, if it has any."""
        if self.max_tokens is not None:
            return "max_tokens"
        return None if self.max_cost is None else "max_cost"


def valid_skill(text: str) -> str:
    """A skill in the one spelling in which it is stored and compared."""
    skill = name_key(" ".join(text.split()))
    if not (0 < len(skill) <= MAX_NAME and skill.isprintable()) or "," in skill:
        raise Invalid(f"{text[:80]!r} is no skill. Use 1 to {MAX_NAME} characters, and no comma.")
    return skill


def valid_skills(skills: str | Sequence[str]) -> tuple[str, ...]:
    """From a list, or from one text with commas."""
    listed = skills.split(",") if isinstance(skills, str) else skills
    distinct = dict.fromkeys(valid_skill(each) for each in listed if each.strip())
    if len(distinct) > _MAX_SKILLS:
        raise Invalid(f"That is {len(distinct)} skills. Keep to {_MAX_SKILLS}.")
    return tuple(distinct)


def valid_capacity(capacity: int) -> int | None:
    """0 stands for no limit."""
    if not 0 <= capacity <= _MAX_CAPACITY:
        raise Invalid(f"A capacity is from 1 to {_MAX_CAPACITY:,} tasks, or 0 for no limit.")
    return capacity or None


def valid_mode(mode: str) -> Availability:
    try:
        return Availability(mode.strip().lower())
    except ValueError:
        raise Invalid(f"A mode is {' or '.join(Availability)}.") from None
