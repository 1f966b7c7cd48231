"""Every way in which tasks, notes and votes can change, as a value that `rule.apply` judges.

A change carries all that only its sender can know: the time, and whom it saw dead or in trouble.
Its names are spelt as on the sender's machine, so `Human` is the person there.
"""

import json
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

from swarm_bus.errors import Invalid
from swarm_bus.model import AlertKind, TaskState
from swarm_bus.model.agent import HIERARCHICAL, MESH, STAR, Limits, valid_skill
from swarm_bus.util.limits import name_key, valid_label, valid_name, valid_note_key, valid_text

if TYPE_CHECKING:
    from pydantic import TypeAdapter

MAX_OPTIONS = 20
TROUBLES = {
    AlertKind.STALLED: "has stalled",
    AlertKind.DIED: "is gone",
    AlertKind.FAILED: "has had a turn fail",
}
"""The alerts that let others take a member's tasks. Each completes "Dev …"."""
_MAX_TIME = 10**11  # well before the year 9999, which is the last that can be shown
_MAX_NUMBER = 2**63
_MAX_ID = 10**9  # a higher one could use up the ids of every swarm on the machine


# What members do to tasks


class Add(NamedTuple):
    title: str
    body: str = ""
    to: str | None = None
    after: tuple[int, ...] = ()
    priority: int = 0
    deadline: float | None = None
    skill: str | None = None


class Edit(NamedTuple):
    task: int
    title: str | None = None
    body: str | None = None
    priority: int | None = None
    deadline: float | None = None
    no_deadline: bool = False


class Comment(NamedTuple):
    task: int
    text: str


class Reorder(NamedTuple):
    task: int
    earlier: int
    drop: bool = False


class Claim(NamedTuple):
    task: int | None
    """None for the best one."""
    steal: bool = False
    trouble: tuple[str, AlertKind] | None = None
    """The owner that the sender saw, and what keeps it from its work."""


class Release(NamedTuple):
    task: int
    reason: str | None = None
    """With one, the task is rejected."""


class Handoff(NamedTuple):
    task: int
    to: str


class Finish(NamedTuple):
    task: int
    note: str | None = None
    work: tuple[str, str | None, bool | None] | None = None
    """The commit, the branch, and whether there were uncommitted changes."""


class Cancel(NamedTuple):
    task: int
    why: str | None = None
    """swarm gives a reason when it clears up after a run, and then nobody is told."""


class Reopen(NamedTuple):
    task: int
    reason: str = ""


# What swarm does to them


class Offer(NamedTuple):
    """Hand out the tasks that await a skill."""


class Give(NamedTuple):
    task: int
    to: str


class Abandon(NamedTuple):
    """Put back the tasks of a member who has gone."""

    owner: str
    tasks: tuple[int, ...]
    why: str


class Resume(NamedTuple):
    """Return a task to a member who is back, unless another has taken it."""

    task: int
    state: TaskState
    is_news: bool
    """Whether its creator may have heard that it was open."""


class Prune(NamedTuple):
    """Delete those of the tasks that are still spent."""

    tasks: tuple[int, ...]
    before: float


class PruneNotes(NamedTuple):
    """Delete the notes' versions that were replaced before a time."""

    before: float


# Notes and votes


class Write(NamedTuple):
    key: str
    text: str | None
    """None deletes the note."""
    if_version: int | None = None


class OpenVote(NamedTuple):
    question: str
    options: tuple[str, ...]
    quorum: int | None
    deadline: float
    voters: tuple[str, ...] = ()
    """The members that the sender saw alive."""


class Cast(NamedTuple):
    vote: int
    option: str


class CloseVote(NamedTuple):
    vote: int
    dead: tuple[str, ...] = ()
    at_once: bool = False
    """Also if it is not over."""


TaskChange = Add | Edit | Comment | Reorder | Claim | Release | Handoff | Finish | Cancel | Reopen
Upkeep = Offer | Give | Abandon | Resume | Prune | PruneNotes
What = TaskChange | Upkeep | Write | OpenVote | Cast | CloseVote | Limits


class Change(NamedTuple):
    by: str | None
    """None for swarm itself."""
    at: float
    what: What
    by_user: bool = False
    """The person made it, and no agent under their name."""
    skilled: tuple[str, ...] = ()
    """The members with skills that the sender saw alive, if a task may await one."""


class Verdict(NamedTuple):
    """What has come of a change that was not refused."""

    number: int = 0
    """The task's or the vote's id, the note's version, or how many rows were pruned."""
    told: tuple[int, ...] = ()
    """The ids, on this machine, of the members who have been sent a notice."""


def encode(change: Change) -> str:
    return json.dumps([type(change.what).__name__, *change], ensure_ascii=False)


def decode(text: str) -> Change | None:
    """From text that anyone may have written. None for a kind that this release does not know."""
    try:
        kind, *_ = json.loads(text)
        if kind not in _kinds():
            return None
        change = Change._make(_kinds()[kind].validate_json(text)[1:])
    except (ValueError, TypeError, RecursionError):
        raise Invalid("its change is malformed") from None
    check_times(change.at)
    check_names(change.by, *change.skilled)
    check(change.what)
    return change


@cache
def _kinds() -> "dict[str, TypeAdapter[Any]]":
    """Made late, since a command only makes changes, and pydantic is slow to load."""
    from pydantic import TypeAdapter

    shape: Any = tuple
    return {
        kind.__name__: TypeAdapter(shape[str, str | None, float, kind, bool, tuple[str, ...]])
        for kind in get_args(What)
    }


# What is wrong with a change whatever the rows hold. Commands and other machines get one check.


def check(what: What) -> None:
    match what:
        case Add() | Edit():
            _check_description(what)
        case Comment(_, text):
            if not valid_text(text, "comment").strip():
                raise Invalid("The comment is empty. Give some text.")
        case Claim():
            _check_claim(what)
        case Release(_, reason) | Cancel(_, reason):
            valid_label(reason or "", "reason")
        case Reopen(_, reason):
            valid_text(reason, "reason")
        case Handoff(_, name) | Give(_, name):
            check_names(name)
        case Finish(_, note, work):
            valid_text(note or "", "note")
            for label in work[:2] if work else ():
                valid_label(label or "", "commit or branch")
        case Abandon(owner, _, why):
            check_names(owner)
            valid_label(why, "reason")
        case Resume(_, state) if state not in (TaskState.ASSIGNED, TaskState.CLAIMED):
            raise Invalid("A task that is given back is assigned or claimed.")
        case Prune(_, before) | PruneNotes(before) if before != before:
            raise Invalid("A time is not a number.")
        case Write(key, text):
            valid_note_key(key)
            if text is not None and not valid_text(text, "note").strip():
                raise Invalid("The note is empty. Give some text, or use `swarm note delete`.")
        case OpenVote():
            _check_vote(what)
        case CloseVote(_, dead):
            check_names(*dead)
        case Limits():
            _check_limits(what)


def check_names(*names: str | None) -> None:
    """Each is a name as it is stored, which may be NAME@MACHINE."""
    for name in names:
        if name is not None and any(valid_name(part) != part for part in name.split("@", 1)):
            raise Invalid("A name is not spelt as it would be stored.")


def check_ids(*ids: int) -> None:
    if len(set(ids)) < len(ids) or not all(0 < each < _MAX_ID for each in ids):
        raise Invalid("A number is out of range, or is there twice.")


def check_times(*times: float | None) -> None:
    if not all(at is None or -_MAX_TIME / 10 < at < _MAX_TIME for at in times):
        raise Invalid("A time is out of range.")


def _check_description(what: Add | Edit) -> None:
    if what.title is not None and not valid_label(what.title, "title").strip():
        raise Invalid("The title is empty. Say what is to be done.")
    valid_text(what.body or "", "body")
    check_times(what.deadline)
    if not -_MAX_NUMBER <= (what.priority or 0) < _MAX_NUMBER:
        raise Invalid("That number is too large.")
    if isinstance(what, Add):
        check_names(what.to)
        if what.skill is not None and valid_skill(what.skill) != what.skill:
            raise Invalid("A skill is not spelt as it would be stored.")
    elif what.deadline is not None and what.no_deadline:
        raise Invalid("Give a deadline or take it away, not both.")


def _check_claim(claim: Claim) -> None:
    if claim.steal and claim.task is None:
        raise Invalid("To steal a task, give its id.")
    if claim.trouble:
        check_names(claim.trouble[0])
        if claim.trouble[1] not in TROUBLES:
            raise Invalid("That is no reason to take a member's task.")


def _check_vote(vote: OpenVote) -> None:
    if not valid_label(vote.question, "question").strip():
        raise Invalid("The question is empty. Say what is to be decided.")
    if not 2 <= len(vote.options) <= MAX_OPTIONS:
        raise Invalid(f"Give from 2 to {MAX_OPTIONS} options.")
    keys = {name_key(valid_label(option, "option")) for option in vote.options}
    if "" in keys or len(keys) < len(vote.options):
        raise Invalid("An option is empty, or is there twice. Make each one differ.")
    if vote.quorum is not None and vote.quorum < 1:
        raise Invalid("Make the quorum 1 or more, or leave it out.")
    check_times(vote.deadline)
    check_names(*vote.voters)


def _check_limits(limits: Limits) -> None:
    from graphlib import CycleError, TopologicalSorter

    amounts = limits.max_tokens, limits.max_cost, limits.max_tasks
    if not all(each is None or 0 < each < _MAX_NUMBER for each in amounts):
        raise Invalid("A limit is out of range.")
    if limits.topology not in (MESH, STAR, HIERARCHICAL):
        raise Invalid("There is no such topology.")
    check_names(*limits.leads.values(), None if limits.topology == MESH else limits.head)
    try:
        TopologicalSorter({key: [name_key(lead)] for key, lead in limits.leads.items()}).prepare()
    except CycleError:
        raise Invalid("Members report to each other in a circle.") from None
