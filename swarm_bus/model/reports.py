"""Reports and runs."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from swarm_bus.model.mail import Alert, Message, State, Usage
from swarm_bus.model.work import Task, TaskState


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
    """How many of its commits have not landed. Known only for a member's worktree."""
    uncommitted: bool | None = None
    base: str | None = None
    """The branch on which they are to land, if the team file names one."""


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


class Fallback(NamedTuple):
    """A member has gone on as another agent of its list."""

    name: str
    at: datetime
    previous: str
    agent: str
    reason: str
    """Why the previous agent could not go on."""
    done: tuple[int, ...]
    """The ids of the tasks that it had done."""
    tasks: tuple[int, ...]
    """Those that were taken over."""


class Standing(NamedTuple):
    """A member in a report. One that has left has no state."""

    name: str
    state: State | None
    unread: int | None
    usage: Usage | None
    machine: str | None = None


class Waiting(NamedTuple):
    """Another swarm that has something for the person."""

    swarm: str
    alerts: int
    messages: int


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
    git_error: str | None = None
    """Why the branches and commits are unknown, if git has failed."""
    runs: tuple["Run", ...] = ()
    """The newest first."""
    earlier_runs: int = 0
    """How many more there are."""
    elsewhere: tuple[Waiting, ...] = ()
    max_cost: float | None = None
    fallbacks: tuple[Fallback, ...] = ()
    earlier_done: int = 0
    """How many done tasks a brief report leaves out of `finished`."""
    earlier_cancelled: int = 0
    earlier_cleared: int = 0
    """How many alerts it leaves out of `cleared`."""
    notices: int = 0
    """How many of swarm's own messages the person has yet to read. They are not in `mail`."""
    notices_elsewhere: tuple[str, ...] = ()
    """The other swarms in which there are such notices."""


class Posted(NamedTuple):
    """A comment on a pull request."""

    url: str
    updated: bool
    """It was there already, and has new text."""


class RunState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"


class Contribution(NamedTuple):
    """One member's part in a run."""

    name: str
    result: str | None
    """Its last answer, if it has given one."""
    usage: Usage | None


class LeftOut(NamedTuple):
    """A member some of whose work is missing from a run's result."""

    name: str
    reason: str
    """One of `uncommitted`, `other_branch`, `no_worktree`, `outside_worktree`,
    `other_repository`, `conflict` and `check`."""


class Change(NamedTuple):
    """The size of what a run has merged."""

    files: int
    added: int
    """Lines, as are those `removed`."""
    removed: int
    landed: bool
    """The `base` has it by now, or with none the user's branch."""
    other_commits: int = 0
    """How many of those that it was built on that branch lacks."""
    base: str | None = None
    """The branch on which it is to land, if the team file names one."""
    on_branch: bool = True
    """The run's own branch has been neither moved nor deleted since."""


class ForgeItem(NamedTuple):
    """An issue or a pull request."""

    number: int
    url: str
    state: str
    """`open`, `closed` or, for a pull request, `merged`, as far as swarm has seen."""


class IssueState(StrEnum):
    OPENED = "opened"
    """Its run has opened a pull request."""
    FAILED = "failed"
    """Its run has ended, and no pull request will come of that."""
    UNPUBLISHED = "unpublished"
    """Its run has ended while the forge was out of reach. swarm keeps trying."""
    NOT_STARTED = "not_started"
    """An error has kept it from being taken."""
    PASSED_OVER = "passed_over"
    WOULD_TAKE = "would_take"
    RUNNING = "running"
    QUEUED = "queued"


class BacklogIssue(NamedTuple):
    """What has become of a labelled issue."""

    number: int
    url: str
    state: IssueState
    reason: str
    run: int | None = None
    pr: ForgeItem | None = None


class Backlog(NamedTuple):
    """A label whose issues are taken in the background."""

    repository: str
    label: str
    folder: str
    parallel: int
    max_runs: int | None
    taken: int
    error: str | None
    """What went wrong at the last look."""


class Run(NamedTuple):
    """One request to a team, from `run` or `up --prompt`."""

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
    commit: str | None = None
    """The full id of the commit that holds the work. Work in the team's own folder has none."""
    checked: bool = False
    """The check has passed on `commit`, or in the team's folder if the work is there."""
    left_out: tuple[LeftOut, ...] = ()
    base: str | None = None
    """The full id of the commit that it started from, if it is in a repository."""
    cost: float | None = None
    """An estimate in dollars, if the price of every model is known."""
    usage: Usage | None = None
    """The sum of what is known of its members. Left out of lists, as are the next two."""
    change: Change | None = None
    take: str | None = None
    """The command that takes the work of a run that is done, while there is any to take."""
    earlier_branch: str | None = None
    """What it had merged before, if it then went on and ended with no `branch`."""
    unchanged: bool = False
    """It is done, its team has no worktrees, and git saw no change in the checkout."""
    checkout_changes: tuple[str, ...] = ()
    """The files of the user's checkout that changed, by anyone's hand, outside its result."""
    issue: ForgeItem | None = None
    pr: ForgeItem | None = None
    forge_error: str | None = None
    """Why its work has not been pushed, or its pull request or issue not been written to."""
    fallbacks: tuple[Fallback, ...] = ()
    """Left out of lists."""
    read_only: bool = False
    """No member could write, so its answer is all of its work."""


class Activity(StrEnum):
    WORKING = "working"
    WAITING = "waiting"  # for the person
    LIMITED = "limited"  # by its model's service, or by the team's max_tokens or max_cost
    FAILED = "failed"


class Span(NamedTuple):
    activity: Activity
    start: datetime
    end: datetime
    detail: str
    """What it waited for, why it failed or, if it has had several agents, which one worked."""


class Lane(NamedTuple):
    """One member's time in a run. It was idle between its spans, which never overlap."""

    name: str
    spans: tuple[Span, ...]


class Timeline(NamedTuple):
    start: datetime
    end: datetime
    """The present, while the run goes on."""
    lanes: tuple[Lane, ...]


class ChangedFile(NamedTuple):
    path: str
    added: int | None
    """Lines, as are those `removed`. A binary file has None."""
    removed: int | None
    old_path: str | None = None
    """Where it was, if it has been moved."""


class PatchPage(NamedTuple):
    """A part of one file's diff."""

    path: str
    text: str
    page: int
    more: bool
    begins_in_line: bool = False
    """The previous page has ended within a very long line."""


class KnownTeam(NamedTuple):
    """A team that has been started on this machine."""

    swarm: str
    """The last one that it has had."""
    name: str
    folder: str
    file: str | None
    template: str | None
    read_only: bool
