"""The steps of which every change to a task is made. The caller holds the write lock."""

from collections.abc import Iterable, Sequence

from swarm_bus.core.agent import Agent
from swarm_bus.core.limits import name_key
from swarm_bus.delivery import mailbox
from swarm_bus.errors import Conflict, NotFound
from swarm_bus.model import Kind, Task, TaskState
from swarm_bus.store import Database, agent_table, event_table, task_table
from swarm_bus.work.tasks import matching, wording

FINISHED = frozenset({TaskState.DONE, TaskState.CANCELLED})


def get(db: Database, swarm_id: int, task_id: int) -> Task:
    task = task_table.find(db, swarm_id, task_id)
    if not task:
        raise NotFound(f"There is no task {task_id} in this swarm. `swarm task list` shows them.")
    return task


def record_event(db: Database, swarm_id: int, task: Task, by: str, action: str) -> None:
    """Put into the event stream how a task stands after a change."""
    event_table.record(
        db,
        swarm_id,
        "task",
        task=task.id,
        state=task.state,
        name=by,
        action=action,
        owner=task.owner,
        blocked_by=task.blocked_by,
    )


def give(db: Database, task_id: int, worker: Agent) -> None:
    """Assign a task in swarm's own name, unless that has stopped being possible."""
    task = task_table.find(db, worker.swarm_id, task_id)
    if not task or task.state is not TaskState.OPEN or task.blocked_by:
        return
    if matching.obstacle(db, worker, task):
        return
    row = task_table.row_of(db, worker.swarm_id, task.id)
    task_table.set_state(db, row, TaskState.ASSIGNED, worker.id)
    task_table.add_step(db, row, "swarm", "assigned", f"to {worker.name}")
    record_event(db, worker.swarm_id, get(db, worker.swarm_id, task.id), "swarm", "assigned")
    earlier = wording.builds_on(task_table.outcomes_before(db, row))
    text = wording.about(task, " ".join([wording.assigned(task), *earlier]))
    mailbox.post(db, None, [worker], text, kind=Kind.NOTICE)


class Change:
    """One member's change."""

    def __init__(self, db: Database, me: Agent, by_user: bool = False) -> None:
        self.db = db
        self.me = me
        self.by_user = by_user
        self.told: list[int] = []
        """The ids of the members who have been sent a notice."""
        self.notices: dict[int, int] = {}
        """The id of the last notice about each task."""
        self.skilled: Sequence[Agent] = ()
        """The living members who have skills, if a task may await one."""

    # Looking

    def get(self, task_id: int) -> Task:
        return get(self.db, self.me.swarm_id, task_id)

    def row(self, task_id: int) -> task_table.Row:
        return task_table.row_of(self.db, self.me.swarm_id, task_id)

    def in_full(self, task_id: int) -> Task:
        return task_table.with_details(self.db, self.me.swarm_id, self.get(task_id))

    def unfinished(self, task_id: int) -> Task:
        """The task, which must be neither done nor cancelled."""
        task = self.get(task_id)
        if task.state in FINISHED:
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
        if self.is_anothers(task):
            raise Conflict(f"Task {task.id} is {task.owner}'s. Ask them to hand it off.")

    def is_anothers(self, task: Task) -> bool:
        return task.owner is not None and name_key(task.owner) != name_key(self.me.name)

    def followers(self, task: Task) -> Sequence[Task]:
        """The unfinished tasks that come directly after this one."""
        return task_table.followers(self.db, self.me.swarm_id, self.row(task.id))

    def named(self, name: str | None) -> Agent | None:
        """Who has this name, or last had it."""
        return agent_table.by_name(self.db, self.me.swarm_id, name) if name else None

    # Changing

    def step(self, task_id: int, action: str, note: str | None = None) -> Task:
        """Put what has just been done to a task into its history and the event stream."""
        task_table.add_step(self.db, self.row(task_id), self.me.name, action, note)
        task = self.get(task_id)
        record_event(self.db, self.me.swarm_id, task, self.me.name, action)
        return task

    def move(
        self,
        task_id: int,
        action: str,
        state: TaskState,
        owner: Agent | None,
        note: str | None = None,
    ) -> Task:
        """Set a task's state and owner, as one step."""
        task_table.set_state(self.db, self.row(task_id), state, owner.id if owner else None)
        return self.step(task_id, action, note)

    def assign(self, task: Task, worker: Agent) -> None:
        task = self.move(task.id, "assigned", TaskState.ASSIGNED, worker, f"to {worker.name}")
        # The user's word keeps its mark, and `claim` shows what the task builds on.
        is_plain = task.blocked_by or self.by_user
        earlier = [] if is_plain else self._builds_on(task)
        self.tell(task, " ".join([wording.assigned(task), *earlier]), worker.name)

    def place_by_skill(self) -> None:
        """Assign the ready tasks that await a skill, as far as anyone has it and the room."""
        for task, worker in matching.pair(self.db, self.me.swarm_id, self.skilled):
            if task.creator == self.me.name != worker.name:
                self.assign(task, worker)
            else:
                give(self.db, task.id, worker)
                self.told.append(worker.id)

    def put_back(self, task: Task, action: str, why: str | None = None) -> None:
        """Take an unfinished task from its owner."""
        cause = f"{action}, {why}" if why else f"{action}."
        task_table.clear_overtaken(self.db, self.row(task.id))
        self.move(task.id, action, TaskState.OPEN, None, why)
        self.place_by_skill()
        heir = self.get(task.id).owner
        news = f"has passed to {heir}" if heir else "is open again"
        self.tell(task, f"{news}: {cause}", task.creator, has_reason=action == "rejected")

    # Telling

    def announce_if_ready(self, task: Task) -> None:
        if task.blocked_by:
            return
        if task.skill and not task.owner:
            self.place_by_skill()
            if self.get(task.id).owner:
                return
        earlier = self._builds_on(task)
        news = " ".join([f"is ready: `swarm task claim {task.id}`.", *earlier])
        self.tell(task, news, task.owner or task.creator, quotes_others=bool(earlier))

    def tell(
        self,
        task: Task,
        news: str,
        *names: str | None,
        quotes_others: bool = False,
        has_reason: bool = False,
    ) -> None:
        """Send news of a task. Another's title or note must not pass for the user's words.

        So where the news has the user's own reason or note, another's title is left out.
        """
        is_own_title = task.creator == self.me.name
        if self.by_user and has_reason and not is_own_title:
            self.post(task, f"Task {task.id} {news}", names, are_own_words=True)
            return
        are_own_words = is_own_title and not quotes_others
        self.post(task, wording.about(task, news), names, are_own_words=are_own_words)

    def post(
        self, task: Task, text: str, names: Iterable[str | None], *, are_own_words: bool
    ) -> None:
        """Send one notice to each of these, other than the member who makes the change."""
        from_user = self.by_user and are_own_words
        for agent in map(self.named, dict.fromkeys(names)):
            if agent and agent.id != self.me.id:
                self.notices[task.id] = mailbox.post(
                    self.db, self.me, [agent], text, kind=Kind.NOTICE, from_user=from_user
                )
                self.told.append(agent.id)

    def _builds_on(self, task: Task) -> list[str]:
        return wording.builds_on(task_table.outcomes_before(self.db, self.row(task.id)))
