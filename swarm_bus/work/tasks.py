"""The shared task list. Every change is one transaction, with its history and its notices."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from swarm_bus.core.agent import Agent
from swarm_bus.core.limits import from_now, name_key, valid_body, valid_label
from swarm_bus.delivery import dispatch, mailbox
from swarm_bus.errors import Conflict, Invalid, NotFound
from swarm_bus.identity.scope import Scope
from swarm_bus.model import Kind, Stage, Task, TaskState
from swarm_bus.store import Database, agent_table, event_table, launch_table, task_table
from swarm_bus.store.launch_table import Dropped

PRIORITIES = {"low": -1, "normal": 0, "medium": 0, "high": 1, "urgent": 2}


class Tasks:
    """`Bus.tasks`. Methods return the task as it now stands."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._db = scope.db

    def add(
        self,
        title: str,
        *,
        to: str | None = None,
        after: Sequence[int] = (),
        priority: int | str = 0,
        deadline: float | None = None,
    ) -> Task:
        """Add a task. A higher priority goes first, and `deadline` is in seconds from now."""
        if not valid_label(title, "title").strip():
            raise Invalid("The title is empty. Say what is to be done.")
        with self._change(self._scope.speaker()) as change:
            for earlier in after:
                change.get(earlier)
            task_id = task_table.add(
                self._db,
                change.me.swarm_id,
                title,
                priority=_rank(priority),
                deadline=None if deadline is None else from_now(deadline),
                creator=change.me.id,
            )
            for earlier in set(after):
                task_table.add_order(self._db, task_id, earlier)
            task = change.move(task_id, "added", TaskState.OPEN, None)
            return task if to is None else change.assign(task, self._worker(to))

    def list(self, *, finished: bool = True) -> Sequence[Task]:
        """The swarm's tasks: those that are not over first, the best first."""
        return task_table.in_swarm(self._db, self._scope.swarm().id, finished=finished)

    def show(self, task_id: int) -> Task:
        """One task, with its history."""
        return _get(self._db, self._scope.swarm().id, task_id)

    def claim(self, task_id: int | None = None) -> Task:
        """Take a task. With no id, the best ready one, and first any assigned to you."""
        self._reopen_orphans(task_id)
        with self._change(self._scope.me()) as change:
            task = change.unfinished(self._best(change.me) if task_id is None else task_id)
            if task.owner is not None:
                change.require_owner(task)
            _require_ready(task)
            if task.state is TaskState.CLAIMED:
                return task
            return change.move(task.id, "claimed", TaskState.CLAIMED, change.me)

    def done(self, task_id: int, *, note: str | None = None) -> Task:
        """Finish a task of yours. Its creator is told, and so is whoever waited for it."""
        with self._change(self._scope.me()) as change:
            task = change.owned(task_id)
            _require_ready(task)
            task = change.move(
                task.id, "done", TaskState.DONE, change.me, note and valid_body(note)
            )
            change.tell(task.creator, task, f"is done: {note}" if note else "is done.")
            for freed in change.followers(task):
                change.announce_if_ready(freed)
            return task

    def reject(self, task_id: int, reason: str) -> Task:
        """Turn down a task that was given to you. It reopens."""
        with self._change(self._scope.me()) as change:
            return change.reopen(change.owned(task_id), "rejected", valid_label(reason, "reason"))

    def release(self, task_id: int) -> Task:
        """Put a task of yours back on the list."""
        with self._change(self._scope.me()) as change:
            return change.reopen(change.owned(task_id), "released")

    def handoff(self, task_id: int, to: str) -> Task:
        """Pass a task that you own or made, or that is open, to a member. The person passes any."""
        self._reopen_orphans(task_id)
        with self._change(self._scope.speaker()) as change:
            task = change.unfinished(task_id)
            if task.owner and task.creator != change.me.name and not change.by_user:
                change.require_owner(task)
            worker = self._worker(to)
            if task.owner != worker.name:
                change.tell(task.owner, task, f"has passed to {worker.name}. Stop work on it.")
            return change.assign(task, worker)

    def cancel(self, task_id: int) -> Task:
        """Drop a task. What comes after it stays blocked, since its work was not done."""
        with self._change(self._scope.speaker()) as change:
            task = change.unfinished(task_id)
            for name in dict.fromkeys((task.owner, task.creator)):
                change.tell(name, task, "is cancelled.")
            for stuck in change.followers(task):
                way_out = f"To free it: swarm task after {stuck.id} {task.id} --drop"
                change.tell(stuck.creator, stuck, f"waits for a cancelled task. {way_out}")
            return change.move(task.id, "cancelled", TaskState.CANCELLED, None)

    def after(self, task_id: int, earlier_id: int, *, drop: bool = False) -> Task:
        """Make a task wait for another or, with `drop`, stop waiting for it."""
        with self._change(self._scope.speaker()) as change:
            task = change.unfinished(task_id)
            earlier = change.get(earlier_id)
            if drop:
                task_table.drop_order(self._db, task.id, earlier.id)
                if earlier_id in task.blocked_by:
                    change.announce_if_ready(change.get(task_id))
            elif task_table.comes_after(self._db, earlier_id, task_id):
                raise Conflict(f"That would be a cycle: task {task_id} would wait for itself.")
            else:
                task_table.add_order(self._db, task.id, earlier.id)
            return change.get(task_id)

    def _reopen_orphans(self, task_id: int | None) -> None:
        """If the owner of this task or, with no id, of any is dead, put its tasks back."""
        db = self._db
        me = self._scope.speaker()
        owner_ids = task_table.owner_ids(db, me.swarm_id, task_id) - {me.id}
        if not owner_ids:
            return
        from swarm_bus.delivery import liveness

        reopen_orphans(db, liveness.dead_among(db, agent_table.with_ids(db, owner_ids)))

    def _best(self, me: Agent) -> int:
        best = task_table.best_ready(self._db, me.swarm_id, me.id)
        if best is None:
            raise NotFound("No task is ready. `swarm task list` shows what they wait for.")
        return best

    def _worker(self, name: str) -> Agent:
        """The member with this name, if it is one that can hold a task."""
        agent = self._scope.member(name)
        if not agent.binding.is_local:
            raise Invalid(f'"{agent.name}" is an A2A member, and cannot claim tasks. Use ask.')
        return agent

    @contextmanager
    def _change(self, me: Agent) -> Iterator["_Change"]:
        """One transaction by the caller. Its notices go out once it is committed."""
        change = _Change(self._db, me, by_user=self._scope.is_user(me))
        with self._db.write():
            if not agent_table.reload(self._db, me.id).is_reachable:
                raise Conflict("You have just been removed from the swarm. Join it again.")
            yield change
        dispatch.now(self._db, change.told)


def held_by(db: Database, agent: Agent) -> list[Task]:
    """The tasks that a member has claimed or been assigned."""
    return task_table.held_by(db, agent.swarm_id, agent.id)


def reopen_all(db: Database, agent: Agent, why: str) -> list[int]:
    """Put back the tasks of a member who has gone, and return who was told."""
    change = _Change(db, agent)
    dropped = []
    for task in held_by(db, agent):
        change.reopen(task, "released", f"{agent.name} is gone ({why})")
        dropped.append(Dropped(task.id, task.state, change.notices.get(task.id)))
    launch_table.add_dropped(db, agent, dropped)
    return change.told


def reopen_orphans(db: Database, dead: Sequence[Agent]) -> None:
    """Put back the tasks of members whom a probe has shown dead, unless they have come back."""
    from swarm_bus.delivery import liveness

    for agent in dead:
        with db.write():
            unchanged = liveness.is_among(agent_table.reload(db, agent.id), [agent])
            told = reopen_all(db, agent, "its program has ended") if unchanged else []
        dispatch.now(db, told)


def give(db: Database, task_id: int, worker: Agent) -> None:
    """Assign a task in swarm's own name, unless it has stopped being open and ready."""
    task = task_table.find(db, worker.swarm_id, task_id)
    if not task or task.state is not TaskState.OPEN or task.blocked_by:
        return
    state = TaskState.ASSIGNED
    task_table.set_state(db, task.id, state, worker.id)
    task_table.add_step(db, task.id, "swarm", "assigned", f"to {worker.name}")
    event_table.record(db, worker.swarm_id, "task", task=task.id, state=state, name="swarm")
    text = f'Task {task.id} "{task.title}" is assigned to you. {_how_to_claim(task)}'
    mailbox.notify(db, worker, text)


def give_back(db: Database, agent: Agent, dropped: Sequence[Dropped]) -> None:
    """Return to a member who is back those of its tasks that nobody else has taken."""
    change = _Change(db, agent)
    for task_id, state, notice_id in dropped:
        task = task_table.find(db, agent.swarm_id, task_id)
        if not task or task.state is not TaskState.OPEN:
            continue
        change.move(task.id, "resumed", state, agent)
        creator = agent_table.by_name(db, agent.swarm_id, task.creator)
        unread = mailbox.among(db, creator, {notice_id}) if creator and notice_id else []
        if creator and unread:  # it would only send the creator after a task that has an owner
            mailbox.advance(db, creator, unread, Stage.FAILED, f"withdrawn: {agent.name} is back")
        else:
            change.tell(task.creator, task, f"is {agent.name}'s again.")


class _Change:
    """The steps of one member's change."""

    def __init__(self, db: Database, me: Agent, by_user: bool = False) -> None:
        self.db = db
        self.me = me
        self.by_user = by_user
        self.told: list[int] = []
        """The ids of the members who have been sent a notice."""
        self.notices: dict[int, int] = {}
        """The id of the last notice about each task."""

    def get(self, task_id: int) -> Task:
        return _get(self.db, self.me.swarm_id, task_id)

    def unfinished(self, task_id: int) -> Task:
        """The task, which must be neither done nor cancelled."""
        task = self.get(task_id)
        if task.state in (TaskState.DONE, TaskState.CANCELLED):
            raise Conflict(f"Task {task.id} is already {task.state}.")
        return task

    def owned(self, task_id: int) -> Task:
        """The task, which must be unfinished and this member's."""
        task = self.unfinished(task_id)
        self.require_owner(task)
        return task

    def require_owner(self, task: Task) -> None:
        if task.owner is None:
            raise Conflict(f"Task {task.id} is not yours. Claim it first.")
        if name_key(task.owner) != name_key(self.me.name):
            raise Conflict(f"Task {task.id} is {task.owner}'s. Ask them to hand it off.")

    def followers(self, task: Task) -> Sequence[Task]:
        """The unfinished tasks that come directly after this one."""
        return task_table.followers(self.db, self.me.swarm_id, task.id)

    def move(
        self,
        task_id: int,
        action: str,
        state: TaskState,
        owner: Agent | None,
        note: str | None = None,
    ) -> Task:
        """Set a task's state and owner, with a step in its history and an event."""
        task_table.set_state(self.db, task_id, state, owner.id if owner else None)
        task_table.add_step(self.db, task_id, self.me.name, action, note)
        event_table.record(
            self.db, self.me.swarm_id, "task", task=task_id, state=state, name=self.me.name
        )
        return self.get(task_id)

    def assign(self, task: Task, worker: Agent) -> Task:
        task = self.move(task.id, "assigned", TaskState.ASSIGNED, worker, f"to {worker.name}")
        claim = _how_to_claim(task)
        later = f"It waits for task {_listed(task.blocked_by)}; you will be told when it is ready."
        self.tell(worker.name, task, f"is assigned to you. {later if task.blocked_by else claim}")
        return task

    def reopen(self, task: Task, action: str, why: str | None = None) -> Task:
        cause = f"{action}, {why}" if why else f"{action}."
        self.tell(task.creator, task, f"is open again: {cause}")
        return self.move(task.id, action, TaskState.OPEN, None, why)

    def announce_if_ready(self, task: Task) -> None:
        if not task.blocked_by:
            self.tell(task.owner or task.creator, task, f"is ready: `swarm task claim {task.id}`.")

    def tell(self, name: str | None, task: Task, news: str) -> None:
        """Send a notice about a task, unless it would go to the one who makes the change."""
        agent = agent_table.by_name(self.db, self.me.swarm_id, name) if name else None
        if agent and agent.id != self.me.id:
            text = f'Task {task.id} "{task.title}" {news}'
            # Another's title must not pass for the user's words.
            from_user = self.by_user and task.creator == self.me.name
            self.notices[task.id] = mailbox.post(
                self.db, self.me, [agent], text, kind=Kind.NOTICE, from_user=from_user
            )
            self.told.append(agent.id)


def _get(db: Database, swarm_id: int, task_id: int) -> Task:
    task = task_table.find(db, swarm_id, task_id)
    if not task:
        raise NotFound(f"There is no task {task_id} in this swarm. `swarm task list` shows them.")
    return task


def _require_ready(task: Task) -> None:
    if task.blocked_by:
        raise Conflict(
            f"Task {task.id} waits for task {_listed(task.blocked_by)} to be done. "
            f"If it need not: swarm task after {task.id} {task.blocked_by[0]} --drop"
        )


def _how_to_claim(task: Task) -> str:
    return f"Run `swarm task claim {task.id}`, or `swarm task reject {task.id} 'why'`."


def _listed(ids: Sequence[int]) -> str:
    return ", ".join(map(str, ids))


def _rank(priority: int | str) -> int:
    """A priority, given as a word or a number, as the number that is stored."""
    text = str(priority).strip().lower()
    if text in PRIORITIES:
        return PRIORITIES[text]
    if text.removeprefix("-").isdecimal():
        return int(text[:30])  # enough digits for the store to refuse it as too large
    raise Invalid("A priority is low, normal, high, urgent, or a number (higher goes first).")
