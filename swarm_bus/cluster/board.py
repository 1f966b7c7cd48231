"""The board as a value: all that a linked swarm's machines must agree on, apart from the roster.

Names are spelt as on every machine, so the person is Human@MACHINE. `merges.py` joins two boards.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from graphlib import CycleError, TopologicalSorter
from hashlib import sha256
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from swarm_bus.cluster import board_table
from swarm_bus.cluster.team import row_for, shared_name
from swarm_bus.delivery import mailbox
from swarm_bus.errors import Invalid
from swarm_bus.model import Kind, TaskState, VoteState, changes
from swarm_bus.model.agent import HUMAN, Limits, names_human
from swarm_bus.store import Database, agent_table, note_table, task_table, team_table, vote_table
from swarm_bus.store.task_table import Row
from swarm_bus.util.limits import (
    MAX_BODY_BYTES,
    name_key,
    valid_name,
    valid_note_key,
    valid_text,
)
from swarm_bus.work import task_changes, votes

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")
_ADAPTERS: "dict[object, TypeAdapter[Any]]" = {}
_AT_ONCE = 500
_MAX_NEWS = 50


class Step(NamedTuple):
    at: float
    by: str
    action: str
    note: str | None


class Wording(NamedTuple):
    replaced_at: float
    title: str
    body: str


class Task(NamedTuple):
    id: int
    title: str
    body: str
    priority: int
    deadline: float | None
    skill: str | None
    creator: str
    state: TaskState
    owner: str | None
    commit: str | None
    branch: str | None
    uncommitted: bool | None
    after: dict[int, bool]
    """By each earlier task's id, whether this one has overtaken it."""
    steps: list[Step]
    wordings: list[Wording]

    @property
    def added_at(self) -> float:
        """Tells it from another task that was given the same id elsewhere."""
        return self.steps[0].at


class Pruned(NamedTuple):
    id: int
    added_at: float
    seen: list[float]
    """The times of its steps. A copy with any other has been changed apart."""


class Version(NamedTuple):
    """Of a note."""

    number: int
    by: str
    at: float
    text: str | None
    replaced_at: float | None


class Vote(NamedTuple):
    id: int
    opener: str
    question: str
    options: list[str]
    quorum: int
    deadline: float
    state: VoteState
    winner: str | None
    ballots: dict[str, str | None]


@dataclass
class Board:
    """It refuses, as it is made, what no commands could have brought about."""

    tasks: list[Task] = field(default_factory=list)
    notes: dict[str, list[Version]] = field(default_factory=dict)
    """By key, each with its present version last."""
    votes: list[Vote] = field(default_factory=list)
    pruned: list[Pruned] = field(default_factory=list)
    limits: dict[str, Limits] = field(default_factory=dict)
    """By machine."""
    pruned_versions: list[float] = field(default_factory=list)
    """When the pruned versions of notes were written."""

    def __post_init__(self) -> None:
        _check_tasks(self.tasks)
        _check_notes(self.notes)
        _check_votes(self.votes)
        for each in self.pruned:
            changes.check_ids(each.id)
            changes.check_times(each.added_at, *each.seen)
        changes.check_times(*self.pruned_versions)
        for machine, limits in self.limits.items():
            changes.check_names(machine)
            changes.check(limits)


def encode(board: Board) -> bytes:
    return _adapter(Board).dump_json(board)


def decode(data: bytes) -> Board:
    """From bytes that anyone may have written."""
    try:
        return _adapter(Board).validate_json(data)
    except ValueError:
        raise Invalid("its tasks, notes or votes are malformed") from None


def _adapter(kind: type[T]) -> "TypeAdapter[T]":
    """Made late, since `swarm links` imports this module, and pydantic is slow to load."""
    from pydantic import TypeAdapter

    return _ADAPTERS.get(kind) or _ADAPTERS.setdefault(kind, TypeAdapter(kind))


def earliest_first(tasks: Sequence[Task]) -> list[int]:
    """Their ids, each after those that it waits for. Raises `CycleError`."""
    return list(TopologicalSorter({task.id: task.after for task in tasks}).static_order())


def same_tasks(these: Sequence[Task], those: Sequence[Task]) -> dict[int, Task]:
    """By the id of each of `these`, the same task among `those`, where it may have another id."""
    exact = {(task.id, task.added_at): task for task in those}
    found = {
        task.id: exact.pop((task.id, task.added_at))
        for task in these
        if (task.id, task.added_at) in exact
    }
    moved = {task.added_at: task for task in exact.values()}
    for task in these:
        if task.id not in found and task.added_at in moved:
            found[task.id] = moved.pop(task.added_at)
    return found


# From rows to a board


def export(db: Database, swarm_id: int, here: str) -> Board:
    """The caller sees to it that no change is applied meanwhile."""
    tasks = _tasks(db, board_table.task_rows(db, swarm_id)).values()
    return Board(
        [_shared_task(task, here) for task in tasks],
        {key: _shared_note(each, here) for key, each in _notes(db, swarm_id).items()},
        [_shared_vote(vote, here) for vote in _votes(db, swarm_id)],
        [Pruned(id, at, json.loads(seen)) for id, at, seen in board_table.pruned(db, swarm_id)],
        team_table.shared_limits(db, swarm_id),
        note_table.pruned(db, swarm_id),
    )


def digest(db: Database, swarm_id: int, here: str) -> str:
    """The same on all machines whose rows agree. Only the tasks that have changed are read."""
    with db.write():
        _store_digests(db, here, board_table.without_digest(db, swarm_id))
        notes = [
            (name_key(key), last._replace(by=shared_name(last.by, here)))
            for key, [last] in _notes(db, swarm_id, with_earlier=False).items()
        ]
        ballots = [_comparable(_shared_vote(vote, here)) for vote in _votes(db, swarm_id)]
        limits = team_table.shared_limits(db, swarm_id)
        return _hash([board_table.summary(db, swarm_id), notes, ballots, limits])[:32]


def _store_digests(db: Database, here: str, rows: Sequence[Row]) -> None:
    for row, stored in _tasks(db, rows).items():
        task = _shared_task(stored, here)
        # Each machine spells a member's name as its last holder did, in any letter case.
        task = task._replace(creator=name_key(task.creator), owner=name_key(task.owner or ""))
        board_table.set_digest(db, row, int(_hash(task)[:10], 16))  # so that sums fit


def _comparable(vote: Vote) -> Vote:
    ballots = {name_key(name): choice for name, choice in vote.ballots.items()}
    return vote._replace(opener=name_key(vote.opener), ballots=ballots)


def _hash(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


# These are spelt as in the rows, where Human is the person here, and is believed.


def _tasks(db: Database, rows: Sequence[Row]) -> dict[Row, Task]:
    return _adapter(dict[Row, Task]).validate_python(board_table.tasks(db, rows))


def _notes(db: Database, swarm_id: int, *, with_earlier: bool = True) -> dict[str, list[Version]]:
    stored = board_table.notes(db, swarm_id, with_earlier=with_earlier)
    return _adapter(dict[str, list[Version]]).validate_python(stored)


def _votes(db: Database, swarm_id: int) -> list[Vote]:
    return _adapter(list[Vote]).validate_python(board_table.votes(db, swarm_id))


def _shared_task(task: Task, here: str) -> Task:
    return task._replace(
        creator=shared_name(task.creator, here),
        owner=task.owner and shared_name(task.owner, here),
        steps=[
            Step(at, shared_name(by, here), action, note) for at, by, action, note in task.steps
        ],
    )


def _shared_note(versions: Sequence[Version], here: str) -> list[Version]:
    return [each._replace(by=shared_name(each.by, here)) for each in versions]


def _shared_vote(vote: Vote, here: str) -> Vote:
    ballots = {shared_name(name, here): choice for name, choice in vote.ballots.items()}
    return vote._replace(
        opener=shared_name(vote.opener, here), ballots=dict(sorted(ballots.items()))
    )


# From a board to rows


def load(db: Database, swarm_id: int, here: str, board: Board) -> Iterator[None]:
    """The steps, for `write_in_turns`, that make the rows hold just this. They can be repeated.

    Any machine may have written the board. So words count as those of the person here only where
    the rows already have them as that.
    """
    loader = _Loader(db, swarm_id, here)
    yield from loader.tasks(board.tasks)
    yield from loader.notes(board.notes)
    yield from loader.votes(board.votes)
    task_table.set_pruned(db, swarm_id, board.pruned)
    note_table.set_pruned(db, swarm_id, board.pruned_versions)
    team_table.drop_limits(db, swarm_id, None)
    for machine, limits in board.limits.items():
        team_table.share_limits(db, swarm_id, machine, limits)
    for some in _batches(board_table.task_rows(db, swarm_id)):
        yield
        _store_digests(db, here, some)


def _batches(rows: Sequence[Row]) -> Iterator[Sequence[Row]]:
    return (rows[start : start + _AT_ONCE] for start in range(0, len(rows), _AT_ONCE))


def _news(before: Sequence[Task], after: Sequence[Task]) -> Iterator[tuple[str | None, str]]:
    """Who has to hear what, when the tasks change from one state to another."""
    now, had = same_tasks(before, after), same_tasks(after, before)
    was_blocked, blocked = _blocked(before), _blocked(after)
    for old in before:
        if old.id not in now and old.state not in task_changes.FINISHED:
            for name in (old.owner, old.creator):
                yield name, f"What was task {old.id} is no longer there. Stop work on it."
    for task in after:
        was = had.get(task.id)
        is_live = task.state not in task_changes.FINISHED
        standing = f"Task {task.id} is {task.state}, and {task.owner or 'nobody'} has it."
        if not was:
            yield task.owner if is_live else None, standing
            continue
        if was.id != task.id:
            for name in (was.owner, task.creator):
                yield name, f"Task {was.id} is now task {task.id}."
        if (was.state, was.owner) != (task.state, task.owner):
            is_lost = was.owner != task.owner or not is_live
            for name in (was.owner, task.owner, task.creator):
                yield (
                    name,
                    standing + (" Stop work on it." if is_lost and name == was.owner else ""),
                )
        if is_live and was.id in was_blocked and task.id not in blocked:
            yield task.owner or task.creator, f"Task {task.id} is ready."


def _blocked(tasks: Sequence[Task]) -> set[int]:
    done = {task.id for task in tasks if task.state is TaskState.DONE}
    return {
        task.id
        for task in tasks
        if not all(overtaken or each in done for each, overtaken in task.after.items())
    }


class _Loader:
    def __init__(self, db: Database, swarm_id: int, here: str) -> None:
        self._db = db
        self._swarm_id = swarm_id
        self._here = here
        self._person = shared_name(HUMAN, here)
        self._id = cache(lambda name: row_for(db, swarm_id, name).id)

    def tasks(self, tasks: Sequence[Task]) -> Iterator[None]:
        db = self._db
        stored: dict[Row, Task] = {}
        for some in _batches(board_table.task_rows(db, self._swarm_id)):
            stored |= _tasks(db, some)
            yield
        had = same_tasks(tasks, list(stored.values()))
        by_old_id = {task.id: row for row, task in stored.items()}
        rows = {task_id: by_old_id[old.id] for task_id, old in had.items()}
        for row in stored.keys() - set(rows.values()):
            task_table.delete(db, row)
            yield
        moved = {rows[task_id]: task_id for task_id, old in had.items() if old.id != task_id}
        task_table.set_ids(db, moved)
        by_id = {task.id: task for task in tasks}
        for task_id in earliest_first(tasks):  # so no task is ever ready too soon
            yield
            task, old = by_id[task_id], had.get(task_id)
            if moved or not old or _shared_task(old, self._here) != task:
                self._store_task(task, old, rows)
        self._tell(_news([_shared_task(each, self._here) for each in stored.values()], tasks))

    def _tell(self, news: Iterator[tuple[str | None, str]]) -> None:
        """Each machine tells its own members, in one notice each, which quotes nobody's text."""
        lines: dict[str, list[str]] = {}
        for name, line in dict.fromkeys(news):
            if name:
                lines.setdefault(name, []).append(line)
        for name, told in lines.items():
            agent = agent_table.by_name(self._db, self._swarm_id, self._local(name))
            if agent and agent.is_reachable and not agent.binding.machine:
                rest = ["`swarm task list` has the rest."] if len(told) > _MAX_NEWS else []
                text = ["The tasks here were merged with the team's.", *told[:_MAX_NEWS], *rest]
                mailbox.add(self._db, None, [agent], "\n".join(text), kind=Kind.NOTICE)

    def _store_task(self, task: Task, old: Task | None, rows: dict[int, Row]) -> None:
        db, swarm_id = self._db, self._swarm_id
        is_own = (
            old and names_human(old.creator) and (old.title, old.body) == (task.title, task.body)
        )
        creator = self._id(self._local(task.creator) if is_own else task.creator)
        if not old:
            task_table.add(
                db, swarm_id, "", priority=0, deadline=None, creator=creator, task_id=task.id
            )
            rows[task.id] = task_table.row_of(db, swarm_id, task.id)
        row = rows[task.id]
        task_table.set_body(db, row, task.body)
        known = (
            dict(zip(_shared_task(old, self._here).steps, old.steps, strict=True)) if old else {}
        )
        order = {rows[earlier]: overtaken for earlier, overtaken in task.after.items()}
        steps = [known.get(step, step) for step in task.steps]
        task_table.overwrite(
            db,
            row,
            order,
            steps,
            task.wordings,
            title=task.title,
            priority=task.priority,
            deadline=task.deadline,
            skill=task.skill,
            creator_id=creator,
            state=task.state,
            owner_id=task.owner and self._id(self._local(task.owner)),
            commit_id=task.commit,
            branch=task.branch,
            uncommitted=task.uncommitted,
        )
        news = [step for step in task.steps if step not in known]
        if news:
            now = task_changes.get(db, swarm_id, task.id, with_history=False)
            task_changes.record_event(db, swarm_id, now, news[-1].by, news[-1].action)

    def notes(self, notes: dict[str, list[Version]]) -> Iterator[None]:
        db, swarm_id = self._db, self._swarm_id
        stored = _notes(db, swarm_id)
        for key in stored.keys() - notes.keys():
            note_table.overwrite(db, swarm_id, key, ())
        for key, versions in notes.items():
            yield
            old = stored.get(key, [])
            if _shared_note(old, self._here) != versions:
                own = {(each.at, each.text, self._person) for each in old if names_human(each.by)}
                new = [
                    each._replace(by=HUMAN) if (each.at, each.text, each.by) in own else each
                    for each in versions
                ]
                note_table.overwrite(db, swarm_id, key, new)

    def votes(self, wanted: Sequence[Vote]) -> Iterator[None]:
        db, swarm_id = self._db, self._swarm_id
        stored = _votes(db, swarm_id)
        by_id = {vote.id: _comparable(vote) for vote in wanted}
        kept = {
            old.id
            for old in stored
            if _comparable(_shared_vote(old, self._here)) == by_id.get(old.id)
        }
        own = [(old.question, old.options, old.deadline) for old in stored if old.opener == HUMAN]
        for old in stored:
            if old.id not in kept:
                vote_table.delete(db, swarm_id, old.id)
        for vote in wanted:
            if vote.id not in kept:
                is_own = (vote.question, vote.options, vote.deadline) in own
                self._store_vote(vote, self._local(vote.opener) if is_own else vote.opener)
                yield

    def _store_vote(self, vote: Vote, opener: str) -> None:
        db, swarm_id = self._db, self._swarm_id
        vote_table.add(
            db,
            row_for(db, swarm_id, opener),
            vote.question,
            vote.options,
            voters=[],
            quorum=vote.quorum,
            deadline=vote.deadline,
            vote_id=vote.id,
        )
        ballots = {self._id(self._local(name)): choice for name, choice in vote.ballots.items()}
        vote_table.set_ballots(db, swarm_id, vote.id, ballots)
        vote_table.set_outcome(db, swarm_id, vote.id, vote.state, vote.winner)
        now = vote_table.find(db, swarm_id, vote.id)
        assert now
        by, action = (opener, "opened") if vote.state is VoteState.OPEN else ("swarm", "closed")
        votes.record_event(db, swarm_id, now, by, action)

    def _local(self, name: str) -> str:
        """For words that the rows vouch for, or a name that lends no words any weight."""
        return HUMAN if name == self._person else name


# What a board must be like


def _check_tasks(tasks: Sequence[Task]) -> None:
    ids = {task.id for task in tasks}
    changes.check_ids(*(task.id for task in tasks))
    steps = [step for task in tasks for step in task.steps]
    _check_authors(*{step.by for step in steps})
    _check_authors(*{name for task in tasks for name in (task.creator, task.owner)})
    changes.check_times(*(step.at for step in steps))
    for action in {step.action for step in steps}:
        valid_name(action)
    if any(len(step.note or "") > 2 * MAX_BODY_BYTES for step in steps):  # a merge adds to a text
        raise Invalid("A task's comment is past the limit.")
    for task in tasks:
        changes.check(
            changes.Add(task.title, task.body, None, (), task.priority, task.deadline, task.skill)
        )
        changes.check(changes.Finish(task.id, None, (task.commit or "", task.branch, None)))
        for at, title, body in task.wordings:
            changes.check(changes.Add(title, body, deadline=at))
        if not task.steps or not ids.issuperset(task.after):
            raise Invalid("A task has no history, or comes after one that is not there.")
    try:
        earliest_first(tasks)
    except CycleError:
        raise Invalid("Tasks wait for each other.") from None


def _check_notes(notes: dict[str, list[Version]]) -> None:
    if len({name_key(valid_note_key(key)) for key in notes}) < len(notes):
        raise Invalid("A note is there twice.")
    for versions in notes.values():
        if not versions or any(each.replaced_at is None for each in versions[:-1]):
            raise Invalid("A note has no present version, or several.")
        for each in versions:
            changes.check_ids(each.number)
            _check_authors(each.by)
            changes.check_times(each.at, each.replaced_at)
            valid_text(each.text or "", "note")


def _check_votes(several: Sequence[Vote]) -> None:
    changes.check_ids(*(vote.id for vote in several))
    for vote in several:
        changes.check_ids(vote.quorum)
        _check_authors(vote.opener, *vote.ballots)
        changes.check(
            changes.OpenVote(vote.question, tuple(vote.options), vote.quorum, vote.deadline)
        )
        if {vote.winner, *vote.ballots.values()} - {None, *vote.options}:
            raise Invalid("A vote lacks an option that it needs.")


def _check_authors(*names: str | None) -> None:
    changes.check_names(*names)
    if any(name and names_human(name) for name in names):
        raise Invalid("The person is named without a machine.")
