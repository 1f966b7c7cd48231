"""The records that the API returns.

They are named tuples because importing `dataclasses` would use up a hook's whole time budget.
"""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple


class State(StrEnum):
    """What a member is doing."""

    IDLE = "idle"
    BUSY = "busy"
    BLOCKED = "blocked"
    GONE = "gone"
    UNKNOWN = "unknown"
    FAILED = "failed"  # its last turn ended on an error, such as a rate limit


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


class Availability(StrEnum):
    AVAILABLE = "available"
    PAUSED = "paused"  # it gets no new task


class Swarm(NamedTuple):
    id: int
    name: str
    root: str | None
    description: str
    created_at: datetime
    members: int


class Removal(NamedTuple):
    """What a reset or delete took from a swarm."""

    swarm: Swarm
    counts: dict[str, int]
    """Each kind of thing that it held, such as `members` and `messages`."""
    tokens: tuple[str, ...] = ()
    """The A2A members whose tokens went. No backup holds those."""
    backup: str | None = None
    """None in a dry run, and if there was nothing to keep."""
    expired: tuple[str, ...] = ()
    """Older backups that were deleted to make room."""
    open_tabs: tuple[str, ...] = ()
    """The members whose tabs swarm opened, and whose agents run on."""


class Backup(NamedTuple):
    name: str
    swarm: str
    saved_at: datetime
    counts: dict[str, int]
    error: str | None = None
    """Why it cannot be read, if so."""


class Restored(NamedTuple):
    backup: Backup
    replaced: Removal | None
    """What the swarm held until now, if anything."""
    tokenless: tuple[str, ...] = ()
    """A2A members that have to be registered again, with their tokens."""


class Usage(NamedTuple):
    """Tokens, as a host has recorded them. `input` includes those that a cache supplied."""

    input: int
    output: int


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
    created_at: datetime
    repeat: bool = False
    """An earlier attempt may already have shown this body to the reader."""
    deliveries: tuple[Delivery, ...] = ()
    from_user: bool = False
    """The person wrote it, from outside every agent. A sender's name proves no such thing."""
    channel: str | None = None
    """Where it was posted, without the `#`."""
    attachments: tuple[Attachment, ...] = ()


class Channel(NamedTuple):
    name: str
    subscribers: tuple[str, ...]
    last_post: datetime | None


class Receipt(NamedTuple):
    """A stored message, and where it stood with each recipient when the call returned."""

    id: int
    deliveries: tuple[Delivery, ...]


class TaskState(StrEnum):
    OPEN = "open"
    ASSIGNED = "assigned"
    CLAIMED = "claimed"
    DONE = "done"
    CANCELLED = "cancelled"


class Step(NamedTuple):
    """One entry in a task's history."""

    at: datetime
    by: str
    action: str
    note: str | None


class Comment(NamedTuple):
    at: datetime
    by: str
    text: str


class Outcome(NamedTuple):
    """What a done task has left for those that come after it."""

    id: int
    title: str
    by: str
    note: str | None
    """Its first 1,000 characters."""
    commit: str | None
    branch: str | None
    uncommitted: bool | None


class Task(NamedTuple):
    id: int
    title: str
    state: TaskState
    owner: str | None
    creator: str
    priority: int
    deadline: datetime | None
    overdue: bool
    after: tuple[int, ...]
    blocked_by: tuple[int, ...]
    """Those in `after` for which it waits."""
    history: tuple[Step, ...] = ()
    """Left out of lists, as are the next three."""
    body: str | None = None
    comments: tuple[Comment, ...] = ()
    builds_on: tuple[Outcome, ...] = ()
    """Those in `after` that are done."""
    commit: str | None = None
    """What its owner had checked out, if it was done in a repository."""
    branch: str | None = None
    uncommitted: bool | None = None
    """Whether that checkout also had changes that the commit lacks."""
    skill: str | None = None
    """What a member must have, to be given it unasked."""


class Note(NamedTuple):
    key: str
    text: str | None
    """Left out of lists."""
    version: int
    by: str
    at: datetime


class VoteState(StrEnum):
    OPEN = "open"
    DECIDED = "decided"
    UNDECIDED = "undecided"


class Vote(NamedTuple):
    id: int
    question: str
    state: VoteState
    tally: dict[str, int]
    """Every option, in the opener's order."""
    winner: str | None
    opener: str
    quorum: int
    deadline: datetime
    ballots: dict[str, str]
    """What each has chosen, by name."""
    waiting: tuple[str, ...]
    """The members whose ballots an open vote still awaits."""


class Lease(NamedTuple):
    pattern: str
    holder: str
    reason: str
    expires_at: datetime
    warning: str | None = None
    """As it is taken: that another member has the same path in another worktree."""


class Workspace(NamedTuple):
    """A terminal's group of tabs."""

    id: str
    title: str


class Card(NamedTuple):
    """What an A2A agent says of itself."""

    name: str
    description: str
    protocol: str
    url: str
    """Where swarm would call it: always on the origin that was asked."""
    skills: tuple[str, ...]
    deduplicates: bool


class Launch(StrEnum):
    """How the start of a member has turned out."""

    JOINED = "joined"
    DIALOG = "dialog"
    STARTING = "starting"
    # Only from `up`:
    PRESENT = "present"
    REGISTERED = "registered"
    FAILED = "failed"


class Spawned(NamedTuple):
    name: str
    swarm: str
    state: Launch
    place: str | None = None
    attach: str | None = None
    """The command that shows the tab, for a caller outside its terminal."""
    cwd: str | None = None
    error: str | None = None
    resumed: bool = False
    """It goes on with the conversation that it had."""
    note: str | None = None
    """Why it does not, if it was to."""
    output: str | None = None
    """The end of what `setup` wrote, if that failed."""


class PlannedMember(NamedTuple):
    name: str
    agent: str
    """A host, "custom" or "a2a"."""
    persona: str | None = None
    read_only: bool = False
    worktree: bool = False
    model: str | None = None
    cwd: str | None = None
    prompt: str | None = None
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    allowed_tools: tuple[str, ...] = ()
    autonomous: bool = False
    endpoint: str | None = None


class Plan(NamedTuple):
    """What a team file would start."""

    name: str
    agents: tuple[PlannedMember, ...]
    entry: str | None
    setup: str | None
    check: str | None
    notes: tuple[str, ...]
    """What in the file has no effect."""


class Written(NamedTuple):
    """A new team file."""

    path: str
    notes: tuple[str, ...]
    """What in its origin it leaves out."""


class Stopped(NamedTuple):
    name: str
    swarm: str
    tasks: tuple[int, ...]
    """Those that it held, which are open again."""


class Kept(NamedTuple):
    """What was left in place, by its member's name."""

    name: str
    reason: str


class Closed(NamedTuple):
    """What `down` did, by members' names."""

    swarm: str
    tabs: tuple[str, ...]
    worktrees_removed: tuple[str, ...]
    worktrees_kept: tuple[Kept, ...]
    still_up: tuple[str, ...]
    """Other swarms, in which tabs that swarm opened still run."""
    branches_deleted: tuple[str, ...] = ()
    tabs_kept: tuple[Kept, ...] = ()


class Clash(NamedTuple):
    """A member's branch that could not be merged."""

    name: str
    branch: str
    against: tuple[str, ...]
    files: tuple[str, ...]
    commit: str = ""


class FailedCheck(NamedTuple):
    """A member's work that merged cleanly, and then failed the team's check."""

    name: str
    branch: str
    commit: str
    reason: str
    """Such as "`make test` exited with status 2"."""
    output: str
    """The end of it."""
    base_fails: bool
    """The check fails with nobody's work, too."""


class Merged(NamedTuple):
    """What `merge` did."""

    branch: str
    merged: tuple[str, ...]
    """The members whose work adds something to HEAD, and is on the branch."""
    conflicts: tuple[Clash, ...]
    uncommitted: tuple[str, ...]
    astray: tuple[str, ...]
    """Members whose worktree has commits that do not build on their branch. Those are left out."""
    other_branches: tuple[str, ...] = ()
    """Branches that are named like a member's, and are nobody's. Those are left out."""
    saved: str | None = None
    """A ref for what the branch held before, if some of that is on no other."""
    failed: tuple[FailedCheck, ...] = ()
    earlier_only: tuple[str, ...] = ()
    """Members of whom the branch has what was merged before, and not their latest work."""
    check: str | None = None
    """The command line that the branch has passed, if it has anyone's work."""
    base: str | None = None
    """The team file's, where that stands in for HEAD."""
    told: tuple[str, ...] = ()
    """The members who have had mail on why their work is left out."""


class Diff(NamedTuple):
    """What a member has changed since it parted from the base."""

    name: str
    branch: str
    commit: str
    files: tuple[str, ...]
    patch: str
    """Of the committed work, which is what `merge` takes."""
    uncommitted: str
    """A patch of the further changes in its worktree."""
    untracked: tuple[str, ...]


class AlertKind(StrEnum):
    QUESTION = "question"
    APPROVAL = "approval"
    DIALOG = "dialog"
    DIED = "died"
    FAILED = "failed"
    STALLED = "stalled"
    OVERDUE = "overdue"
    BUDGET = "budget"
    LINK = "link"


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


class Machine(NamedTuple):
    """Another machine of a linked swarm."""

    name: str
    key: str
    present: bool
    last_seen: datetime
    members: tuple[str, ...]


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


class Commit(NamedTuple):
    id: str
    subject: str
    at: datetime


class Branch(NamedTuple):
    """Where members have committed."""

    name: str
    members: tuple[str, ...]
    commits: tuple[Commit, ...]
    unmerged: int | None = None
    """How many of its commits the user's branch lacks. Known only for a member's worktree."""
    uncommitted: bool | None = None


class Finished(NamedTuple):
    """A task that is done or cancelled."""

    id: int
    title: str
    state: TaskState
    by: str
    at: datetime
    begun_at: datetime | None
    note: str | None
    commits: tuple[Commit, ...] = ()
    commit: str | None = None
    """Like `branch`, as in `Task`."""
    branch: str | None = None
    uncommitted: bool | None = None


class Unfinished(NamedTuple):
    """A task, with the reason why it is not done."""

    id: int
    title: str
    owner: str | None
    why: str
    overdue: bool


class Restart(NamedTuple):
    name: str
    at: datetime
    cause: str | None
    """How its program had ended, unless that was still running."""
    resumed: bool


class Standing(NamedTuple):
    """A member in a report. One that has left has no state."""

    name: str
    state: State | None
    unread: int | None
    usage: Usage | None
    machine: str | None = None


class Report(NamedTuple):
    """How a swarm stands, and what it has done."""

    swarm: str
    at: datetime
    since: datetime | None
    alerts: tuple[Alert, ...]
    mail: tuple[Message, ...]
    """What members have written to the person, and is unread."""
    stuck: tuple[Unfinished, ...]
    under_way: tuple[Unfinished, ...]
    finished: tuple[Finished, ...]
    branches: tuple[Branch, ...]
    restarts: tuple[Restart, ...]
    cleared: tuple[Alert, ...]
    members: tuple[Standing, ...]
    usage: Usage | None
    """The sum of what is known, whatever `since` is."""
    max_tokens: int | None


class Posted(NamedTuple):
    """A comment on a pull request."""

    url: str
    updated: bool
    """It was there already, and has new text."""


class RunState(StrEnum):
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    TIMEOUT = "timeout"


class Contribution(NamedTuple):
    """One member's part in a run."""

    name: str
    result: str | None
    """Its last answer, if it has given one."""
    usage: Usage | None


class Run(NamedTuple):
    """One job that a team was given by `run`."""

    id: int
    swarm: str
    state: RunState
    error: str | None
    """Why it has failed or timed out."""
    prompt: str | None
    entry: str
    result: str | None
    """The entry member's last answer."""
    started_at: datetime
    ended_at: datetime | None
    branch: str | None = None
    """Where the members' work was gathered."""
    check: str | None = None
    """The command line that the work has passed."""
    agents: tuple[Contribution, ...] = ()
    """Left out of lists, as are the tasks."""
    tasks: tuple[Task, ...] = ()


class Event(NamedTuple):
    """One entry in the stream that `watch` prints."""

    id: int
    type: str
    at: datetime
    data: dict[str, object]


class Imported(NamedTuple):
    """How much an import added."""

    swarms: int
    members: int
    messages: int
    unread: int


class SetUp(NamedTuple):
    """What installing or uninstalling did for one host."""

    host: str
    changes: tuple[str, ...]
    notes: tuple[str, ...]
    error: str | None


class Health(StrEnum):
    OK = "ok"
    WARN = "warn"
    FAIL = "fail"


class Check(NamedTuple):
    """One finding of `doctor`."""

    name: str
    health: Health
    detail: str
    fix: str | None = None


def moment(timestamp: float) -> datetime:
    """A stored time, as records give it."""
    return datetime.fromtimestamp(timestamp, UTC)


def to_json(value: Any) -> Any:
    """A record, or a list of records, in the shape that `--json` prints."""
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    if hasattr(value, "_asdict"):
        fields = value._asdict().items()
        return {"from" if name == "sender" else name: to_json(item) for name, item in fields}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    return value
