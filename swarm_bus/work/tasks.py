"""The shared task list. A command makes a change, and `rule` judges it."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING

from swarm_bus import plugins
from swarm_bus.delivery import dispatch, mailbox
from swarm_bus.errors import Conflict, Invalid, WaitTimeout
from swarm_bus.identity.scope import Scope
from swarm_bus.model import AlertKind, Stage, Task, TaskState, Wording, changes
from swarm_bus.model.agent import Agent, valid_skill
from swarm_bus.model.changes import Change
from swarm_bus.store import Database, agent_table, task_table
from swarm_bus.util.limits import check_part, from_now
from swarm_bus.work import task_texts
from swarm_bus.work.task_changes import get

if TYPE_CHECKING:
    from swarm_bus.store.launch_table import Dropped

URGENT = 2
_PRIORITIES = {"low": -1, "normal": 0, "medium": 0, "high": 1, "urgent": URGENT}


class Tasks:
    """`Bus.tasks`. Methods return the task as it now stands."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._db = scope.db

    # Reading

    def list(
        self,
        *,
        finished: bool = True,
        mine: bool = False,
        state: str | Sequence[str] = (),
        limit: int | None = None,
        skip: int = 0,
    ) -> Sequence[Task]:
        """The swarm's tasks: those that are not over first, the best first.

        `mine` keeps those that you hold or did or, for the person, those that they added.
        `skip` leaves out so many from the start, and `limit` keeps so many of the rest.
        """
        check_part(limit, skip)
        me = self._scope.me_or_human() if mine else None
        return task_table.in_swarm(
            self._db,
            self._scope.swarm().id,
            finished=finished,
            states=_valid_states(state),
            owner_id=me.id if me and not me.left_at else None,
            creator_id=me.id if me and me.left_at else None,
            limit=limit,
            skip=skip,
        )

    def show(self, task_id: int) -> Task:
        """One task, with its body, comments and history."""
        swarm_id = self._scope.swarm().id
        return task_table.with_details(self._db, swarm_id, get(self._db, swarm_id, task_id))

    def history(self, task_id: int) -> Sequence[Wording]:
        """The titles and bodies that edits have replaced, the newest first."""
        swarm_id = self._scope.swarm().id
        task = get(self._db, swarm_id, task_id)
        return task_table.earlier_wordings(self._db, task_table.row_of(self._db, swarm_id, task.id))

    def wait(
        self, *task_ids: int, timeout: float | None = None, limit: int | None = None
    ) -> Sequence[Task]:
        """Wait until these tasks are done, and return them. A cancelled one raises `Conflict`.

        With no id, wait until no task is unfinished, and return them all, or the first `limit`.
        """
        check_part(limit, 0)
        swarm_id = self._scope.swarm().id
        dispatch.revive(self._db)  # the work may need a courier or a supervisor that has died
        for _ in self._db.changes(timeout):
            named = [get(self._db, swarm_id, task_id) for task_id in dict.fromkeys(task_ids)]
            for task in named:
                if task.state is TaskState.CANCELLED:
                    raise Conflict(f"Task {task.id} is cancelled, and will not be done.")
            if named:
                pending = [task.id for task in named if task.state is not TaskState.DONE]
            else:
                pending = task_table.unfinished_ids(self._db, swarm_id)
            if not pending:
                return [self.show(task.id) for task in named] or self.list(limit=limit)
        raise WaitTimeout(
            f"Time ran out waiting for task {task_texts.listed(pending)}. `swarm report` says why."
        )

    # Describing

    def add(
        self,
        title: str,
        *,
        body: str = "",
        to: str | None = None,
        after: Sequence[int] = (),
        priority: int | str = 0,
        deadline: float | None = None,
        skill: str | None = None,
    ) -> Task:
        """Add a task. A higher priority goes first, and `deadline` is in seconds from now.

        With a `skill`, it goes to a member who has that, once it is ready and one has room.
        """
        what = changes.Add(
            title,
            body,
            after=tuple(after),
            priority=_valid_priority(priority),
            deadline=None if deadline is None else from_now(deadline),
            skill=None if skill is None else valid_skill(skill),
        )
        changes.check(what)
        me = self._scope.me_or_human()
        return self._decide(me, what if to is None else what._replace(to=self._worker(to)))

    def edit(
        self,
        task_id: int,
        *,
        title: str | None = None,
        body: str | None = None,
        priority: int | str | None = None,
        deadline: float | None = None,
        no_deadline: bool = False,
    ) -> Task:
        """Change what is given of an unfinished task, and tell its owner."""
        rank = None if priority is None else _valid_priority(priority)
        due = None if deadline is None else from_now(deadline)
        what = changes.Edit(task_id, title, body, rank, due, no_deadline)
        return self._decide(self._scope.me_or_human(), what)

    def comment(self, task_id: int, text: str) -> Task:
        """Add to a task. Its owner and creator are told, and whoever has commented before."""
        return self._decide(self._scope.me_or_human(), changes.Comment(task_id, text))

    def after(self, task_id: int, earlier_id: int, *, drop: bool = False) -> Task:
        """Make a task wait for another or, with `drop`, stop waiting for it."""
        return self._decide(self._scope.me_or_human(), changes.Reorder(task_id, earlier_id, drop))

    # Taking, and giving up

    def claim(self, task_id: int | None = None, *, steal: bool = False) -> Task:
        """Take a task. With no id, the best ready one, and first any assigned to you.

        `steal` takes it from an owner who has stalled or is gone.
        """
        what = changes.Claim(task_id, steal)
        changes.check(what)
        db = self._db
        dead = _dead_owners(db, self._scope.me_or_human(), task_id)
        if task_id is None or not steal:
            reopen_orphans(db, _given_up(db, dead))
            return self._decide(self._scope.me(), what)
        me = self._scope.me()
        return self._decide(
            me, what, lambda: what._replace(trouble=_trouble(db, me.swarm_id, task_id, dead))
        )

    def reject(self, task_id: int, reason: str) -> Task:
        """Turn down a task that was given to you. It reopens."""
        return self._decide(self._scope.me(), changes.Release(task_id, reason))

    def release(self, task_id: int) -> Task:
        """Put a task of yours back on the list."""
        return self._decide(self._scope.me(), changes.Release(task_id))

    def handoff(self, task_id: int, to: str) -> Task:
        """Pass a task that you own or made, or that is open, to a member. The person passes any."""
        me = self._scope.me_or_human()
        reopen_orphans(self._db, _given_up(self._db, _dead_owners(self._db, me, task_id)))
        return self._decide(me, changes.Handoff(task_id, self._worker(to)))

    # Finishing, and undoing that

    def done(self, task_id: int, *, note: str | None = None) -> Task:
        """Finish a task of yours. Its creator is told, and so is whoever waited for it.

        In a repository, it records the commit and the branch around the current folder.
        """
        from swarm_bus.system import git

        me = self._scope.me()
        head = git.head_here(self._db.home.root)
        work = (head.commit, head.branch, head.uncommitted) if head else None
        return self._decide(me, changes.Finish(task_id, note, work))

    def cancel(self, task_id: int) -> Task:
        """Drop a task. What comes after it stays blocked, since its work was not done."""
        return self._decide(self._scope.me_or_human(), changes.Cancel(task_id))

    def reopen(self, task_id: int, reason: str = "") -> Task:
        """Undo `done` or `cancel`. The task goes back to whoever did it, if they are still there.

        What comes after it waits for it again, unless that is already claimed or done.
        """
        return self._decide(self._scope.me_or_human(), changes.Reopen(task_id, reason))

    def _worker(self, name: str) -> str:
        """The name of a member that can hold tasks, as the member spells it."""
        agent = self._scope.member(name)
        if agent.binding.is_endpoint:
            raise Invalid(f'"{agent.name}" is an A2A member, and cannot claim tasks. Use ask.')
        return agent.name

    def _decide(
        self,
        me: Agent,
        what: changes.TaskChange,
        completed: Callable[[], changes.TaskChange] | None = None,
    ) -> Task:
        """Have a change judged, and send its notices. `completed` runs under the write lock."""
        changes.check(what)
        db = self._db
        by_user = self._scope.is_user(me)
        needs_skill = getattr(what, "skill", None) or task_table.any_needs_skill(db, me.swarm_id)
        skilled = living_with_skills(db, me.swarm_id) if needs_skill else ()
        verdict = plugins.decider(db, me.swarm_id).decide(
            lambda: Change(
                me.name, time.time(), (completed and completed()) or what, by_user, skilled
            )
        )
        task = task_table.with_details(db, me.swarm_id, get(db, me.swarm_id, verdict.number))
        dispatch.now(db, verdict.told)
        return task


# Checking what callers say of a task.


def _valid_priority(priority: int | str) -> int:
    """A priority, given as a word or a number, as the number that is stored."""
    text = str(priority).strip().lower()
    if text in _PRIORITIES:
        return _PRIORITIES[text]
    if text.removeprefix("-").isdecimal():
        return int(text[:30])  # enough digits for it to be refused as too large
    raise Invalid("A priority is low, normal, high, urgent, or a number (higher goes first).")


def _valid_states(names: str | Sequence[str]) -> set[TaskState]:
    """The states with these names, in any letter case."""
    several = [names] if isinstance(names, str) else names
    try:
        return {TaskState(name.strip().lower()) for name in several}
    except ValueError:
        raise Invalid(f"A task's state is one of: {', '.join(TaskState)}.") from None


def living_with_skills(db: Database, swarm_id: int) -> tuple[str, ...]:
    """Probe the members who have any skill. That must not be done under the write lock."""
    from swarm_bus.delivery import probes

    profiles = agent_table.profiles_in(db, swarm_id)
    members = [each for each in agent_table.members(db, swarm_id) if not each.binding.is_endpoint]
    skilled = [each for each in members if profiles[each.id].skills]
    dead = probes.dead_among(db, skilled)
    living = [each for each in skilled if not probes.is_among(each, dead)]
    return tuple(each.name for each in living if not probes.is_away(db, each))


# What becomes of tasks when their owners go, stall or come back.


def held_by(db: Database, agent: Agent) -> list[Task]:
    """The tasks that a member has claimed or been assigned."""
    return task_table.held_by(db, agent.swarm_id, agent.id)


def _dead_owners(db: Database, me: Agent, task_id: int | None) -> list[Agent]:
    """Probe the other members who hold this task or, with no id, any, and return the dead."""
    owner_ids = task_table.owner_ids(db, me.swarm_id, task_id) - {me.id}
    if not owner_ids:
        return []
    from swarm_bus.delivery import probes

    return probes.dead_among(db, agent_table.with_ids(db, owner_ids))


def _given_up(db: Database, dead: Sequence[Agent]) -> list[Agent]:
    """Without those that a supervisor, here or on their own machine, may yet start again.

    They would carry on with their tasks. It raises an alert about any whom it leaves dead.
    """
    if not dead:
        return []
    from swarm_bus.store import alert_table, launch_table

    alerts = alert_table.open_in(db, dead[0].swarm_id)
    reported = {alert.agent for alert in alerts if alert.kind is AlertKind.DIED}
    return [
        agent
        for agent in dead
        if agent.name in reported or not (agent.binding.machine or launch_table.find(db, agent))
    ]


def reopen_all(db: Database, agent: Agent, why: str) -> None:
    """Put back the tasks of a member who has gone. The caller holds the write lock."""
    held = tuple(task.id for task in held_by(db, agent))
    if held:
        change = Change(None, time.time(), changes.Abandon(agent.name, held, why))
        plugins.decider(db, agent.swarm_id).propose(change)


def departed_owners(db: Database, swarm_id: int) -> list[Agent]:
    """In a linked swarm, a member can leave while its tasks cannot be changed."""
    owners = (agent_table.reload(db, each) for each in task_table.owner_ids(db, swarm_id, None))
    return [owner for owner in owners if owner.left_at and not owner.is_human_elsewhere]


def reopen_orphans(db: Database, dead: Sequence[Agent]) -> None:
    """Put back the tasks of members whom a probe has shown dead, unless they have come back."""

    def abandoned(agent: Agent) -> Change:
        is_dead = _is_still_among(agent_table.reload(db, agent.id), [agent])
        held = tuple(task.id for task in held_by(db, agent) if is_dead)
        return Change(None, time.time(), changes.Abandon(agent.name, held, "its program has ended"))

    for agent in dead:
        verdict = plugins.decider(db, agent.swarm_id).decide(partial(abandoned, agent))
        dispatch.now(db, verdict.told)


@contextmanager
def giving_back(db: Database, agent: Agent, dropped: "Sequence[Dropped]") -> Iterator[None]:
    """Return to a member who is back those of its tasks that nobody else has taken.

    The block sees them as the member's, also in a linked swarm, and must write nothing.
    """
    decider = plugins.decider(db, agent.swarm_id)
    undecided = []
    for task_id, state, notice_id in dropped:
        task = task_table.find(db, agent.swarm_id, task_id, with_history=False)
        if task and task.state is TaskState.OPEN:
            what = changes.Resume(task_id, state, not _withdraw(db, agent, task, notice_id))
            if not decider.propose(Change(agent.name, time.time(), what)):
                undecided.append(what)
    with db.rehearsal() if undecided else nullcontext():
        for each in undecided:
            row = task_table.row_of(db, agent.swarm_id, each.task)
            task_table.set_state(db, row, each.state, agent.id)
        yield


def _withdraw(db: Database, agent: Agent, task: Task, notice_id: int | None) -> bool:
    """Take back an unread notice, which would send the creator after a task that has an owner."""
    creator = agent_table.by_name(db, agent.swarm_id, task.creator)
    unread = mailbox.among(db, creator, {notice_id}) if creator and notice_id else []
    if creator and unread:
        mailbox.advance(db, creator, unread, Stage.FAILED, f"withdrawn: {agent.name} is back")
    return bool(unread)


def _trouble(
    db: Database, swarm_id: int, task_id: int, dead: Sequence[Agent]
) -> tuple[str, AlertKind] | None:
    """A task's owner and what keeps it from its work, if anything is known to."""
    from swarm_bus.store import alert_table

    for owner_id in task_table.owner_ids(db, swarm_id, task_id):
        owner = agent_table.reload(db, owner_id)
        if _is_still_among(owner, dead):
            return owner.name, AlertKind.DIED
        for alert in alert_table.open_in(db, swarm_id):
            if alert.agent == owner.name and alert.kind in changes.TROUBLES:
                return owner.name, alert.kind
    return None


def _is_still_among(agent: Agent, dead: Sequence[Agent]) -> bool:
    from swarm_bus.delivery import probes

    return probes.is_among(agent, dead)
