"""The shared task list. Every change is one transaction, with its history and its notices."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from swarm_bus import plugins
from swarm_bus.delivery import dispatch, mailbox
from swarm_bus.errors import Conflict, Invalid, NotFound, WaitTimeout
from swarm_bus.identity.scope import Scope
from swarm_bus.identity.topology import topology_of
from swarm_bus.model import AlertKind, Stage, Task, TaskState, Wording
from swarm_bus.model.agent import Agent, names_human, valid_skill
from swarm_bus.store import Database, agent_table, alert_table, launch_table, task_table, team_table
from swarm_bus.store.launch_table import Dropped
from swarm_bus.util.limits import from_now, valid_label, valid_text
from swarm_bus.util.text import plural
from swarm_bus.work import task_changes, task_texts
from swarm_bus.work.task_changes import FINISHED, Change, get, record_event

URGENT = 2
_PRIORITIES = {"low": -1, "normal": 0, "medium": 0, "high": 1, "urgent": URGENT}
# The alerts that let others take a member's tasks. Each completes "Dev …".
_TROUBLES = {
    AlertKind.STALLED: "has stalled",
    AlertKind.DIED: "is gone",
    AlertKind.FAILED: "has had a turn fail",
}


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
    ) -> Sequence[Task]:
        """The swarm's tasks: those that are not over first, the best first.

        `mine` keeps those that you hold or did or, for the person, those that they added.
        """
        me = self._scope.me_or_human() if mine else None
        return task_table.in_swarm(
            self._db,
            self._scope.swarm().id,
            finished=finished,
            states=_valid_states(state),
            owner_id=me.id if me and not me.left_at else None,
            creator_id=me.id if me and me.left_at else None,
            limit=limit,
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

    def wait(self, *task_ids: int, timeout: float | None = None) -> Sequence[Task]:
        """Wait until these tasks are done, and return them. A cancelled one raises `Conflict`.

        With no id, wait until no task is unfinished, and return them all.
        """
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
                return [self.show(task.id) for task in named] or self.list()
        raise WaitTimeout(
            f"Time ran out waiting for task {task_texts.listed(pending)}. `swarm report` says why."
        )

    # Describing

    @plugins.retried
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
        _valid_title(title)
        valid_text(body, "body")
        skill = None if skill is None else valid_skill(skill)
        with self._change(self._scope.me_or_human(), needs_skill=bool(skill)) as change:
            self._require_room(change.me.swarm_id)
            for earlier in after:
                change.get(earlier)
            task_id = task_table.add(
                self._db,
                change.me.swarm_id,
                title,
                priority=_valid_priority(priority),
                deadline=None if deadline is None else from_now(deadline),
                creator=change.me.id,
                skill=skill,
            )
            task_table.set_body(self._db, change.row(task_id), body)
            for earlier in set(after):
                task_table.add_order(self._db, change.row(task_id), change.row(earlier))
            task = change.step(task_id, "added")
            if to is not None:
                change.assign(task, self._worker(to, change.me, task))
            elif skill:
                task_changes.require_reach(self._db, change.me, skill, change.skilled)
            change.place_by_skill()
            return change.in_full(task_id)

    @plugins.retried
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
        if deadline is not None and no_deadline:
            raise Invalid("Give a deadline or take it away, not both.")
        title = None if title is None else _valid_title(title)
        body = None if body is None else valid_text(body, "body")
        rank = None if priority is None else _valid_priority(priority)
        with self._change(self._scope.me_or_human()) as change:
            old = change.in_full(change.unfinished(task_id).id)
            if title is not None or body is not None:
                _require_right_to_reword(old, change.me)
                new_body = (old.body or "") if body is None else body
                task_table.reword(self._db, change.row(task_id), title or old.title, new_body)
            if rank is not None:
                task_table.set_priority(self._db, change.row(task_id), rank)
            if deadline is not None:
                task_table.set_deadline(self._db, change.row(task_id), from_now(deadline))
            if no_deadline:
                task_table.set_deadline(self._db, change.row(task_id), None)
            changed = ", ".join(_differences(old, change.in_full(task_id)))
            if changed:
                task = change.step(task_id, "edited", changed)
                news = f"was edited ({changed}). See `swarm task show {task_id}`."
                change.tell(task, news, task.owner, quiet=bool(task.blocked_by))
            return change.in_full(task_id)

    @plugins.retried
    def comment(self, task_id: int, text: str) -> Task:
        """Add to a task. Its owner and creator are told, and whoever has commented before."""
        _valid_comment(text)
        with self._change(self._scope.me_or_human()) as change:
            change.step(change.get(task_id).id, task_table.COMMENTED, text)
            task = change.in_full(task_id)
            readers = [task.owner, task.creator, *(each.by for each in task.comments)]
            notice = f"Comment on task {task.id}: {task_texts.quote(task, text)}"
            change.post(task, notice, readers, are_own_words=True)
            return task

    @plugins.retried
    def after(self, task_id: int, earlier_id: int, *, drop: bool = False) -> Task:
        """Make a task wait for another or, with `drop`, stop waiting for it."""
        with self._change(self._scope.me_or_human()) as change:
            old = change.unfinished(task_id)
            change.get(earlier_id)
            if drop:
                task_table.drop_order(self._db, change.row(task_id), change.row(earlier_id))
            elif task_table.comes_after(self._db, change.row(earlier_id), change.row(task_id)):
                raise Conflict(f"That would be a cycle: task {task_id} would wait for itself.")
            else:
                task_table.add_order(self._db, change.row(task_id), change.row(earlier_id))
            task = change.in_full(task_id)
            if task.blocked_by != old.blocked_by:
                record_event(self._db, change.me.swarm_id, task, change.me.name, "reordered")
                change.announce_if_ready(task)
            return task

    # Taking, and giving up

    @plugins.retried
    def claim(self, task_id: int | None = None, *, steal: bool = False) -> Task:
        """Take a task. With no id, the best ready one, and first any assigned to you.

        `steal` takes it from an owner who has stalled or is gone.
        """
        if steal and task_id is None:
            raise Invalid("To steal a task, give its id.")
        dead = _dead_owners(self._db, self._scope.me_or_human(), task_id)
        if not steal:
            reopen_orphans(self._db, dead)
        with self._change(self._scope.me()) as change:
            task = change.unfinished(self._best(change.me) if task_id is None else task_id)
            if task.owner and not steal:
                change.require_owner(task)
            _require_ready(task)
            task_changes.require_room(self._db, change.me, task)
            if change.is_anothers(task):
                _steal(change, task, dead)
            elif task.state is not TaskState.CLAIMED:
                change.move(task.id, "claimed", TaskState.CLAIMED, change.me)
            return change.in_full(task.id)

    @plugins.retried
    def reject(self, task_id: int, reason: str) -> Task:
        """Turn down a task that was given to you. It reopens."""
        with self._change(self._scope.me()) as change:
            change.put_back(change.owned(task_id), "rejected", valid_label(reason, "reason"))
            return change.in_full(task_id)

    @plugins.retried
    def release(self, task_id: int) -> Task:
        """Put a task of yours back on the list."""
        with self._change(self._scope.me()) as change:
            change.put_back(change.owned(task_id), "released")
            return change.in_full(task_id)

    @plugins.retried
    def handoff(self, task_id: int, to: str) -> Task:
        """Pass a task that you own or made, or that is open, to a member. The person passes any."""
        me = self._scope.me_or_human()
        reopen_orphans(self._db, _dead_owners(self._db, me, task_id))
        with self._change(me) as change:
            task = change.unfinished(task_id)
            if task.owner and task.creator != me.name and not change.by_user:
                change.require_owner(task)
            worker = self._worker(to, me, task)
            if task.owner != worker.name:
                change.tell(task, f"has passed to {worker.name}. Stop work on it.", task.owner)
            change.assign(task, worker)
            return change.in_full(task_id)

    # Finishing, and undoing that

    @plugins.retried
    def done(self, task_id: int, *, note: str | None = None) -> Task:
        """Finish a task of yours. Its creator is told, and so is whoever waited for it.

        In a repository, it records the commit and the branch around the current folder.
        """
        from swarm_bus.system import git

        me = self._scope.me()
        head = git.head_here(self._db.home.root)
        with self._change(me) as change:
            task = change.owned(task_id)
            _require_ready(task)
            waiting = {later.id for later in change.followers(task) if task.id in later.blocked_by}
            if head:
                task_table.set_work(
                    self._db, change.row(task.id), head.commit, head.branch, head.uncommitted
                )
            task = change.move(
                task.id, "done", TaskState.DONE, me, note and valid_text(note, "note")
            )
            change.tell(task, task_texts.done(task, note), task.creator, has_reason=bool(note))
            for later in change.followers(task):
                if later.id in waiting:
                    change.announce_if_ready(later)
                else:
                    news = f"builds on task {task.id}, which is done again{task_texts.place(task)}."
                    change.tell(later, news, later.owner)
            return change.in_full(task_id)

    @plugins.retried
    def cancel(self, task_id: int) -> Task:
        """Drop a task. What comes after it stays blocked, since its work was not done."""
        with self._change(self._scope.me_or_human()) as change:
            task = change.unfinished(task_id)
            change.tell(task, "is cancelled.", task.owner, task.creator)
            for later in change.followers(task):
                if task.id in later.blocked_by:
                    way_out = f"To free it: swarm task after {later.id} {task.id} --drop"
                    change.tell(later, f"waits for a cancelled task. {way_out}", later.creator)
            change.move(task.id, "cancelled", TaskState.CANCELLED, None)
            return change.in_full(task_id)

    @plugins.retried
    def reopen(self, task_id: int, reason: str = "") -> Task:
        """Undo `done` or `cancel`. The task goes back to whoever did it, if they are still there.

        What comes after it waits for it again, unless that is already claimed or done.
        """
        valid_text(reason, "reason")
        with self._change(self._scope.me_or_human()) as change:
            task = change.get(task_id)
            if task.state not in FINISHED:
                raise Conflict(f"Task {task.id} is still {task.state}, so it cannot be reopened.")
            if task.state is TaskState.DONE:
                self._hold_back_followers(change, task)
            task_table.set_work(self._db, change.row(task.id), None, None, None)
            task_table.clear_overtaken(self._db, change.row(task.id))
            author = change.named(task.owner)
            owner = author if author and self._takes_back(author, task) else None
            state = TaskState.ASSIGNED if owner else TaskState.OPEN
            task = change.move(task.id, "reopened", state, owner, reason or None)
            why = f" Reason: {task_texts.quote(task, reason)}" if reason else ""
            yours = f"is reopened, and yours again. {task_texts.next_step(task)}"
            change.tell(
                task, yours + why, task.owner, has_reason=bool(reason), quiet=bool(task.blocked_by)
            )
            if task.creator != task.owner:
                news = f"is reopened, and {task.owner or 'nobody'} has it.{why}"
                change.tell(task, news, task.creator, has_reason=bool(reason))
            return change.in_full(task_id)

    def _hold_back_followers(self, change: Change, task: Task) -> None:
        """As a done task is reopened, deal with those that counted on it."""
        for later in change.followers(task):
            if later.state is TaskState.CLAIMED:
                task_table.set_overtaken(self._db, change.row(later.id), change.row(task.id))
                news = f"builds on task {task.id}, which is reopened. You may go on."
                change.tell(later, news, later.owner)
                continue
            task_table.add_order(self._db, change.row(later.id), change.row(task.id))
            if not later.blocked_by:
                news = f"waits for task {task.id} again; you will be told when it is ready."
                change.tell(later, news, later.owner or later.creator, quiet=True)

    def _takes_back(self, author: Agent, task: Task) -> bool:
        is_there = not author.left_at and not author.binding.is_endpoint
        return is_there and not task_changes.obstacle(self._db, author, task)

    def _best(self, me: Agent) -> int:
        skills = agent_table.profile_of(self._db, me).skills
        best = task_table.best_ready(self._db, me.swarm_id, me.id, skills)
        if best is None:
            raise NotFound("No task is ready. `swarm task list` shows what they wait for.")
        return best

    def _worker(self, name: str, me: Agent, task: Task) -> Agent:
        """The member with this name, if the caller may give it the task."""
        agent = self._scope.member(name)
        if agent.binding.is_endpoint:
            raise Invalid(f'"{agent.name}" is an A2A member, and cannot claim tasks. Use ask.')
        topology_of(self._db, me.swarm_id).require(me, agent)
        task_changes.require_room(self._db, agent, task)
        return agent

    def _require_room(self, swarm_id: int) -> None:
        limit = team_table.load(self._db, swarm_id).max_tasks
        if limit and len(task_table.unfinished_ids(self._db, swarm_id)) >= limit:
            raise Conflict(
                f"The team may have {plural(limit, 'unfinished task')} at once (max_tasks in its "
                "file). Finish or cancel one first."
            )

    @contextmanager
    def _change(self, me: Agent, *, needs_skill: bool = False) -> Iterator[Change]:
        """One transaction by the caller. Its notices go out once it is committed."""
        change = Change(self._db, me, by_user=self._scope.is_user(me))
        if needs_skill or task_table.any_needs_skill(self._db, me.swarm_id):
            change.skilled = task_changes.living_with_skills(self._db, me.swarm_id)
        with plugins.decider(self._db, me.swarm_id).change():
            if not agent_table.reload(self._db, me.id).is_reachable:
                raise Conflict("You have just been removed from the swarm. Join it again.")
            yield change
            change.place_by_skill()  # the change may have made room
        dispatch.now(self._db, change.told)


# Checking what callers say of a task.


def _valid_title(text: str) -> str:
    if not valid_label(text, "title").strip():
        raise Invalid("The title is empty. Say what is to be done.")
    return text


def _valid_comment(text: str) -> str:
    if not valid_text(text, "comment").strip():
        raise Invalid("The comment is empty. Give some text.")
    return text


def _valid_priority(priority: int | str) -> int:
    """A priority, given as a word or a number, as the number that is stored."""
    text = str(priority).strip().lower()
    if text in _PRIORITIES:
        return _PRIORITIES[text]
    if text.removeprefix("-").isdecimal():
        return int(text[:30])  # enough digits for the store to refuse it as too large
    raise Invalid("A priority is low, normal, high, urgent, or a number (higher goes first).")


def _valid_states(names: str | Sequence[str]) -> set[TaskState]:
    """The states with these names, in any letter case."""
    several = [names] if isinstance(names, str) else names
    try:
        return {TaskState(name.strip().lower()) for name in several}
    except ValueError:
        raise Invalid(f"A task's state is one of: {', '.join(TaskState)}.") from None


def _require_ready(task: Task) -> None:
    if task.blocked_by:
        raise Conflict(
            f"Task {task.id} waits for task {task_texts.listed(task.blocked_by)} to be done. "
            f"If it need not: swarm task after {task.id} {task.blocked_by[0]} --drop"
        )


def _require_right_to_reword(task: Task, me: Agent) -> None:
    """Whoever gets a task of the person's takes its words for theirs."""
    if names_human(task.creator.partition("@")[0]) and task.creator != me.name:
        raise Conflict(
            f"Task {task.id} is in the user's words, which only they may change. "
            f"Add yours with: swarm task comment {task.id} TEXT"
        )


def _differences(old: Task, new: Task) -> list[str]:
    fields = "title", "body", "priority", "deadline"
    return [field for field in fields if getattr(old, field) != getattr(new, field)]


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


def reopen_all(db: Database, agent: Agent, why: str) -> list[int]:
    """Put back the tasks of a member who has gone, and return who was told."""
    change = Change(db, agent)
    held = held_by(db, agent)
    if not held:
        return []
    with plugins.decider(db, agent.swarm_id).change_if_possible() as is_at_once:
        for task in held:
            change.put_back(task, "released", f"{agent.name} is gone ({why})")
    notices = change.notices if is_at_once else {}
    dropped = [Dropped(task.id, task.state, notices.get(task.id)) for task in held]
    launch_table.add_dropped(db, agent, dropped)
    return change.told


def departed_owners(db: Database, swarm_id: int) -> list[Agent]:
    """In a linked swarm, a member can leave while its tasks cannot be changed."""
    owners = (agent_table.reload(db, each) for each in task_table.owner_ids(db, swarm_id, None))
    return [owner for owner in owners if owner.left_at and not owner.is_human_elsewhere]


@plugins.retried
def reopen_orphans(db: Database, dead: Sequence[Agent]) -> None:
    """Put back the tasks of members whom a probe has shown dead, unless they have come back."""
    for agent in dead:
        with plugins.decider(db, agent.swarm_id).change():
            is_dead = _is_still_among(agent_table.reload(db, agent.id), [agent])
            told = reopen_all(db, agent, "its program has ended") if is_dead else []
        dispatch.now(db, told)


def _steal(change: Change, task: Task, dead: Sequence[Agent]) -> None:
    """Claim another's task, if that member is one of the `dead` or has an alert to its name."""
    trouble = _trouble_of(change, task.owner, dead)
    if not trouble:
        raise Conflict(
            f"Task {task.id} is {task.owner}'s, who has neither stalled nor gone. "
            f"They or its creator can pass it on: swarm task handoff {task.id} {change.me.name}"
        )
    how = f"from {task.owner}, who {trouble}"
    change.move(task.id, "claimed", TaskState.CLAIMED, change.me, how)
    change.tell(task, f"has passed to {change.me.name}. Stop work on it.", task.owner)
    if task.creator != task.owner:
        change.tell(task, f"was taken by {change.me.name} {how}.", task.creator)


@contextmanager
def giving_back(db: Database, agent: Agent, dropped: Sequence[Dropped]) -> Iterator[None]:
    """Return to a member who is back those of its tasks that nobody else has taken.

    The block sees them as the member's, also in a linked swarm, and must write nothing.
    """
    with plugins.decider(db, agent.swarm_id).change_if_possible():
        _give_back(db, agent, dropped)
        yield


def _give_back(db: Database, agent: Agent, dropped: Sequence[Dropped]) -> None:
    change = Change(db, agent)
    for task_id, state, notice_id in dropped:
        task = task_table.find(db, agent.swarm_id, task_id)
        if not task or task.state is not TaskState.OPEN:
            continue
        change.move(task.id, "resumed", state, agent)
        creator = change.named(task.creator)
        unread = mailbox.among(db, creator, {notice_id}) if creator and notice_id else []
        if creator and unread:  # it would only send the creator after a task that has an owner
            mailbox.advance(db, creator, unread, Stage.FAILED, f"withdrawn: {agent.name} is back")
        else:
            change.tell(task, f"is {agent.name}'s again.", task.creator)


def _trouble_of(change: Change, name: str | None, dead: Sequence[Agent]) -> str | None:
    """What keeps a member from its work, if anything is known to."""
    member = change.named(name)
    if member and _is_still_among(member, dead):
        return _TROUBLES[AlertKind.DIED]
    for alert in alert_table.open_in(change.db, change.me.swarm_id):
        if alert.agent == name and alert.kind in _TROUBLES:
            return _TROUBLES[alert.kind]
    return None


def _is_still_among(agent: Agent, dead: Sequence[Agent]) -> bool:
    from swarm_bus.delivery import probes

    return probes.is_among(agent, dead)
