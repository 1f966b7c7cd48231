"""Joining two boards that have grown apart. No effects, and every machine gets the same result.

A task's history tells which side has changed what. Where only one has, it wins, whatever the
clocks say. Where both have, the later change wins, and the other is kept as a comment.
"""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator
from graphlib import CycleError
from itertools import count, pairwise
from typing import Any

from swarm_bus.cluster.board import (
    Board,
    Pruned,
    Step,
    Task,
    Version,
    Vote,
    earliest_first,
    same_tasks,
)
from swarm_bus.cluster.team import shared_name
from swarm_bus.model import TaskState, VoteState
from swarm_bus.model.agent import HUMAN, names_person
from swarm_bus.store.task_table import COMMENTED, EDITED, REORDERED
from swarm_bus.util.limits import name_key
from swarm_bus.work.task_changes import FINISHED

_LOST = "Set aside for a change on another machine: "
_PROGRESS = "state", "owner", "commit", "branch", "uncommitted"
_WORDS = "title", "body"


def merge(
    teams: Board, offered: Board, sender: str, names: Collection[str]
) -> tuple[Board, list[str]]:
    """The team's board with what a machine offers, and a sentence for all that had to yield.

    `names` are the keys of the names that the machine holds. What the team has keeps its id. The
    sentences quote nobody's text, and so are fit for an alert.
    """
    merger = _Merger(teams, offered, sender, names)
    tasks, pruned = merger.tasks()
    notes, votes = merger.notes(), merger.votes()
    versions = sorted({*teams.pruned_versions, *offered.pruned_versions})
    # Each machine tells a log its own limits. Until then, the first to return stands in.
    limits = offered.limits if teams == Board() else teams.limits
    return Board(tasks, notes, votes, pruned, limits, versions), list(dict.fromkeys(merger.losses))


class _Merger:
    def __init__(self, teams: Board, offered: Board, sender: str, names: Collection[str]) -> None:
        self._teams = teams
        self._offered = offered
        self._our_pruned = set(teams.pruned_versions)
        self._their_pruned = set(offered.pruned_versions)
        self._sender = sender
        self._person = shared_name(HUMAN, sender)
        self._names = names
        self.losses: list[str] = []

    # Tasks

    def tasks(self) -> tuple[list[Task], list[Pruned]]:
        teams, offered = self._teams, self._offered
        gone = {each.added_at: each for each in offered.pruned}
        for each in teams.pruned:
            seen = {*each.seen, *gone.get(each.added_at, each).seen}
            gone[each.added_at] = each._replace(seen=sorted(seen))
        same = same_tasks(offered.tasks, teams.tasks)
        fresh = [
            task for task in offered.tasks if task.id not in same and not _is_pruned(task, gone)
        ]
        taken = {each.id: each.added_at for each in teams.pruned}
        taken |= {task.id: task.added_at for task in teams.tasks}
        everything: list[Task | Pruned] = [*teams.tasks, *offered.tasks, *gone.values()]
        free = count(max((each.id for each in everything), default=0) + 1)
        ids = {task_id: task.id for task_id, task in same.items()}
        for task in fresh:
            is_free = taken.get(task.id, task.added_at) == task.added_at
            ids[task.id] = task.id if is_free else self._new_id("Task", task.id, free)
        ours = {task.id: task for task in teams.tasks}
        theirs = {ids[task.id]: _renumbered(task, ids) for task in offered.tasks if task.id in ids}
        both = ours.keys() & theirs.keys()
        merged = (
            ours
            | theirs
            | {each: self._task(ours[each], theirs[each], both) for each in sorted(both)}
        )
        left = {each: merged[each] for each in sorted(merged) if not _is_pruned(merged[each], gone)}
        unchanged = dict(zip(left, left, strict=True))
        tasks = {each: _renumbered(task, unchanged) for each, task in left.items()}
        agreed = {
            (each, earlier)
            for each in both
            for earlier in ours[each].after.keys() & theirs[each].after
        }
        self._break_cycles(tasks, agreed)
        own = [(task.id, task) for task in teams.tasks]
        for task_id, task in [*own, *((ids.get(each.id, 0), each) for each in offered.tasks)]:
            is_new = task_id in tasks and task_id not in both and task.state not in FINISHED
            if is_new and len(tasks[task_id].after) < len(task.after):
                self.losses.append(f"Task {task_id} waits no longer for one that has been pruned.")
        kept = [self._unpruned(task, gone.pop(task.added_at, None)) for task in tasks.values()]
        return kept, sorted(gone.values())

    def _new_id(self, kind: str, old: int, free: Iterator[int]) -> int:
        new = next(free)
        self.losses.append(f"{kind} {old} of {self._sender} is now {kind.lower()} {new}.")
        return new

    def _unpruned(self, task: Task, pruned: Pruned | None) -> Task:
        """It stays, though one side has pruned it. That side's last steps may have gone with it."""
        last = max(pruned.seen if pruned else (), default=task.added_at)
        if any(step.at == last for step in task.steps):
            return task
        self._report(task.id)
        comment = Step(last, "swarm", COMMENTED, f"{_LOST}finished, and then pruned")
        return task._replace(steps=[*task.steps, comment])

    def _task(self, ours: Task, theirs: Task, shared_ids: Collection[int]) -> Task:
        if ours == theirs:
            return ours
        our_news, their_news = _news(ours, theirs), _news(theirs, ours)
        if names_person(ours.creator) and ours.creator != self._person:  # only they may reword it
            their_news = [
                step for step in their_news if not any(_edits(step, each) for each in _WORDS)
            ]
        sides = _Side(ours, our_news), _Side(theirs, their_news)
        mover = self._progress(*sides)
        fields: dict[str, Any] = {name: getattr(mover.task, name) for name in _PROGRESS}
        for name in (*_WORDS, "priority", "deadline"):
            fields[name] = self._field(name, *sides)
        fields["after"] = self._order(mover, shared_ids, *sides)
        wordings = ours.wordings
        if any(_edits(step, each) for step in their_news for each in _WORDS):
            wordings = sorted({*ours.wordings, *theirs.wordings})
        return ours._replace(steps=_history(*sides), wordings=wordings, **fields)

    def _progress(self, ours: "_Side", theirs: "_Side") -> "_Side":
        """The side whose state and owner stand. The other's moves leave the history."""

        def weight(side: _Side) -> tuple[int, float]:
            other = theirs if side is ours else ours
            if side.has_taken_over and other.task.owner and side.task.state not in FINISHED:
                return -1, 0  # the owner was never gone
            return max(((_weight(step), step.at) for step in side.moves), default=(0, 0))

        winner, loser = (theirs, ours) if weight(theirs) > weight(ours) else (ours, theirs)
        lost = [step for step in loser.moves if _weight(step) > 1]
        for step in lost:
            work = (
                f" (commit {loser.task.commit})"
                if step.action == "done" and loser.task.commit
                else ""
            )
            self._lose(loser, step, " ".join(filter(None, [step.action + work, step.note])))
        loser.dropped.update(loser.moves)
        if winner.has_taken_over and loser.task.owner and not loser.moves:
            self.losses.append(
                f"Task {ours.task.id} was {loser.task.owner}'s, and has been taken over and "
                "finished on a machine that was not linked."
            )
        return winner

    def _field(self, name: str, ours: "_Side", theirs: "_Side") -> Any:
        winner, loser, lost = _later(ours, theirs, lambda step: _edits(step, name))
        value = getattr(loser.task, name)
        if lost and value != getattr(winner.task, name):
            self._lose(loser, lost, f"the {name} {value}")
        return getattr(winner.task, name)

    def _order(
        self, mover: "_Side", shared_ids: Collection[int], ours: "_Side", theirs: "_Side"
    ) -> dict[int, bool]:
        winner, loser, lost = _later(ours, theirs, lambda step: step.action == REORDERED)
        # A side has no say about a task that it does not have.
        unseen = {each: flag for each, flag in loser.task.after.items() if each not in shared_ids}
        after = winner.task.after | unseen
        if lost and after.keys() & shared_ids != loser.task.after.keys() & shared_ids:
            listed = ", ".join(map(str, loser.task.after))
            self._lose(loser, lost, f"to come after {f'task {listed}' if listed else 'no task'}")
        if any(step.action == REORDERED for step in winner.news):
            return after
        if mover.moves:
            return {each: mover.task.after.get(each, flag) for each, flag in after.items()}
        is_claimed = mover.task.state is TaskState.CLAIMED  # reopening another leaves no step here
        return {
            each: flag or (is_claimed and loser.task.after.get(each, False))
            for each, flag in after.items()
        }

    def _lose(self, side: "_Side", step: Step, what: str) -> None:
        side.comments.append(Step(step.at, step.by, COMMENTED, _LOST + what))
        self._report(side.task.id)

    def _report(self, task_id: int) -> None:
        self.losses.append(
            f"Task {task_id} was changed on two machines apart, and only one change stands. "
            f"`swarm task show {task_id}` has the other as a comment."
        )

    def _break_cycles(self, tasks: dict[int, Task], agreed: Collection[tuple[int, int]]) -> None:
        """In each, drop the oldest wait that only one side has."""

        def age(wait: tuple[int, int]) -> tuple[bool, float]:
            times = (step.at for step in tasks[wait[0]].steps if step.action == REORDERED)
            return wait in agreed, max(times, default=float("inf"))

        while True:
            try:
                earliest_first(list(tasks.values()))
                return
            except CycleError as error:
                waits = [(later, earlier) for earlier, later in pairwise(error.args[1])]
            later, earlier = min(sorted(waits), key=age)
            task = tasks[later]
            after = {each: flag for each, flag in task.after.items() if each != earlier}
            text = f"{_LOST}to come after task {earlier}, which would now be a cycle"
            comment = Step(task.steps[-1].at, "swarm", COMMENTED, text)
            tasks[later] = task._replace(after=after, steps=[*task.steps, comment])
            self._report(later)

    # Notes

    def notes(self) -> dict[str, list[Version]]:
        merged = {name_key(key): (key, versions) for key, versions in self._teams.notes.items()}
        for spelt, theirs in self._offered.notes.items():
            key, ours = merged.get(name_key(spelt), (spelt, []))
            merged[name_key(key)] = key, self._note(key, ours, theirs) if ours else theirs
        return dict(merged[key] for key in sorted(merged))

    def _note(self, key: str, ours: list[Version], theirs: list[Version]) -> list[Version]:
        def we_saw(version: Version) -> bool:
            return _has_seen(ours, self._our_pruned, version)

        def they_saw(version: Version) -> bool:
            return _has_seen(theirs, self._their_pruned, version)

        if we_saw(theirs[-1]):
            return ours
        is_conflict = not they_saw(ours[-1])
        loser, winner = ours, theirs
        if is_conflict:  # a deletion has no say about a text that it never saw
            loser, winner = sorted(
                (theirs, ours), key=lambda each: (each[-1].text is not None, each[-1].at)
            )
        last, lost = winner[-1], loser[-1]
        is_related = any(map(we_saw, theirs)) or any(map(they_saw, ours))
        if is_conflict and last.text != lost.text and (lost.text or is_related):
            self.losses.append(
                f"Note {key} was changed on two machines apart, and its latest text stands. "
                f"`swarm note history {key}` has the other."
            )
        earlier = {
            (each.at, each.text): each
            for each in [lost._replace(replaced_at=last.at), *loser[:-1], *winner[:-1]]
            if each.at not in self._our_pruned
        }
        # Whoever has read the losing text must not pass a check of its version.
        last = last._replace(number=max(last.number, lost.number + 1))
        return [*sorted(earlier.values(), key=lambda each: (each.number, each.at)), last]

    # Votes

    def votes(self) -> list[Vote]:
        teams, offered = self._teams.votes, self._offered.votes
        merged = {vote.id: vote for vote in teams}
        known = {(vote.deadline, vote.question): vote for vote in teams}
        free = count(max((vote.id for vote in [*teams, *offered]), default=0) + 1)
        for vote in offered:
            ours = known.get((vote.deadline, vote.question))
            if ours and ours.options == vote.options:
                merged[ours.id] = self._vote(ours, vote)
            else:
                vote_id = self._new_id("Vote", vote.id, free) if vote.id in merged else vote.id
                merged[vote_id] = vote._replace(id=vote_id)
        return [merged[each] for each in sorted(merged)]

    def _vote(self, ours: Vote, theirs: Vote) -> Vote:
        """An open vote gains the sender's own ballots. Only the rule closes it, when it is over."""
        cast, offered = _cast(ours), _cast(theirs)
        merged = ours
        if ours.state is VoteState.OPEN:
            own = {name_key(self._person), *self._names} - cast.keys()
            new = {
                name: choice
                for name, choice in theirs.ballots.items()
                if choice and name_key(name) in own
            }
            replaced = set(map(name_key, new))
            ballots = {
                name: choice
                for name, choice in ours.ballots.items()
                if name_key(name) not in replaced
            }
            merged = ours._replace(ballots=dict(sorted((ballots | new).items())))
            is_alike = all(merged.ballots.values()) and offered == _cast(merged)
        else:
            is_alike = theirs.winner == ours.winner
        is_overruled = theirs.state is not VoteState.OPEN and not is_alike
        if is_overruled or not offered.items() <= _cast(merged).items():
            self.losses.append(
                f"Vote {ours.id} went on apart on two machines, and some of the other's ballots or "
                f"its result do not count. `swarm vote show {ours.id}` has what stands."
            )
        return merged


class _Side:
    """One board's copy of a task."""

    def __init__(self, task: Task, news: list[Step]) -> None:
        self.task = task
        self.news = news
        """The steps that the other copy has not heard of."""
        self.moves = list(filter(_is_move, news))
        self.has_taken_over = bool(self.moves) and _weight(self.moves[0]) < 0
        """Whether its moves begin with the release that unlinking makes."""
        self.dropped: set[Step] = set()
        self.comments: list[Step] = []
        """On its changes that have lost."""


def _news(task: Task, other: Task) -> list[Step]:
    known = set(map(_identity, other.steps))
    set_aside = _set_aside(other)
    unknown = (step for step in task.steps if _identity(step) not in known)
    return [step for step in unknown if not (_is_move(step) and step.at in set_aside)]


def _set_aside(task: Task) -> set[float]:
    """The times of the changes that have lost in an earlier merge."""
    return {step.at for step in task.steps if (step.note or "").startswith(_LOST)}


def _history(ours: _Side, theirs: _Side) -> list[Step]:
    """What both have, and then what each has added, in the order of time."""
    shared = set(map(_identity, theirs.task.steps))
    own = set(ours.news) - ours.dropped
    steps = [step for step in ours.task.steps if _identity(step) in shared or step in own]
    end = max((place for place, step in enumerate(steps, 1) if step not in own), default=0)
    added = [step for step in theirs.news if step not in theirs.dropped]
    comments = sorted([*ours.comments, *theirs.comments])
    return [*steps[:end], *heapq.merge(steps[end:], added, comments, key=lambda step: step.at)]


def _later(
    ours: _Side, theirs: _Side, counts: Callable[[Step], bool]
) -> tuple[_Side, _Side, Step | None]:
    """The side that has changed something last, the other, and that one's change if it has any."""
    our_last, their_last = _last(filter(counts, ours.news)), _last(filter(counts, theirs.news))
    if their_last and (not our_last or their_last.at > our_last.at):
        return theirs, ours, our_last
    return ours, theirs, their_last


def _last(steps: Iterable[Step]) -> Step | None:
    return max(steps, key=lambda step: step.at, default=None)


def _identity(step: Step) -> tuple[float, str, str | None]:
    """Without its author, since a machine may come back under another name."""
    return step.at, step.action, step.note


def _is_move(step: Step) -> bool:
    return step.action not in (COMMENTED, EDITED, REORDERED)


def _edits(step: Step, name: str) -> bool:
    return step.action == EDITED and name in (step.note or "").split(", ")


def _weight(move: Step) -> int:
    """swarm releases a task because its owner seems gone, and the owner's own work refutes that.

    On a machine that unlinks, all the others' members only seem so. No move at all weighs 0.
    """
    if move.action != "released" or " is gone (" not in (move.note or ""):
        return 2
    return -1 if (move.note or "").endswith("(unlinked)") else 1


def _is_pruned(task: Task, gone: dict[float, Pruned]) -> bool:
    """Whether a side has pruned it that had seen all of its steps."""
    pruned = gone.get(task.added_at)
    return bool(pruned and {step.at for step in task.steps if _weight(step) > 1} <= {*pruned.seen})


def _renumbered(task: Task, ids: dict[int, int]) -> Task:
    """It waits no longer for a task that gets no id."""
    after = {ids[each]: flag for each, flag in task.after.items() if each in ids}
    return task._replace(id=ids[task.id], after=dict(sorted(after.items())))


def _has_seen(versions: list[Version], pruned: Collection[float], other: Version) -> bool:
    """Whether a note is that version or comes from it."""
    first = versions[0]
    if not pruned and other.number < first.number and other.at < first.at:
        return True  # an earlier release kept no history
    had = ((each.at, each.text) for each in versions)
    return other.at in pruned or (other.at, other.text) in had


def _cast(vote: Vote) -> dict[str, str]:
    return {name_key(name): choice for name, choice in vote.ballots.items() if choice}
