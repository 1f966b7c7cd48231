"""Tasks, notes, votes and leases."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple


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


class Wording(NamedTuple):
    """The title and the body that a task had before an edit."""

    title: str
    body: str
    replaced_at: datetime
    remote: bool = False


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
    remote: bool = False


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
    remote: bool = False
    """Some of its text is from a machine that is not trusted."""


class Note(NamedTuple):
    key: str
    text: str | None
    """Left out of lists."""
    version: int
    by: str
    at: datetime
    remote: bool = False
    """It was written on a machine that is not trusted."""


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
    remote: bool = False
    """It was opened on a machine that is not trusted."""


class Lease(NamedTuple):
    pattern: str
    holder: str
    reason: str
    expires_at: datetime
    warning: str | None = None
    """As it is taken: that another member has the same path in another worktree."""
