"""The steps of which every change to a task is made. The caller holds the write lock."""

from collections.abc import Collection, Iterable, Sequence

from swarm_bus.delivery import mailbox
from swarm_bus.errors import Conflict, NotFound
from swarm_bus.identity.topology import Topology, topology_of
from swarm_bus.model import Availability, Kind, Task, TaskState
from swarm_bus.model.agent import Agent, Profile
from swarm_bus.store import Database, agent_table, event_table, task_table
from swarm_bus.util.limits import name_key
from swarm_bus.util.text import plural
from swarm_bus.work import task_texts

FINISHED = frozenset({TaskState.DONE, TaskState.CANCELLED})


class Change:
    """One member's change to the tasks, and whom it has told."""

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
        news = " ".join([task_texts.assigned(task), *earlier])
        self.tell(task, news, worker.name, quiet=bool(task.blocked_by))

    def place_by_skill(self) -> None:
        """Assign the ready tasks that await a skill, as far as anyone has it and the room."""
        for task, worker in pair(self.db, self.me.swarm_id, self.skilled):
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
        quiet: bool = False,
    ) -> None:
        """Send news of a task. Another's title or note must not pass for the user's words.

        So where the news has the user's own reason or note, another's title is left out.
        News that a member has to wait is `quiet`: it is not worth a turn.
        """
        is_own_title = task.creator == self.me.name
        if self.by_user and has_reason and not is_own_title:
            self.post(task, f"Task {task.id} {news}", names, are_own_words=True, quiet=quiet)
            return
        are_own_words = is_own_title and not quotes_others
        self.post(
            task, task_texts.about(task, news), names, are_own_words=are_own_words, quiet=quiet
        )

    def post(
        self,
        task: Task,
        text: str,
        names: Iterable[str | None],
        *,
        are_own_words: bool,
        quiet: bool = False,
    ) -> None:
        """Send one notice to each of these, other than the member who makes the change."""
        from_user = self.by_user and are_own_words
        for agent in map(self.named, dict.fromkeys(names)):
            if agent and agent.id != self.me.id:
                self.notices[task.id] = mailbox.add(
                    self.db,
                    self.me,
                    [agent],
                    text,
                    kind=Kind.NOTICE,
                    from_user=from_user,
                    quiet=quiet,
                )
                self.told.append(agent.id)

    def _builds_on(self, task: Task) -> list[str]:
        return task_texts.builds_on(task_table.outcomes_before(self.db, self.row(task.id)))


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
    if obstacle(db, worker, task):
        return
    row = task_table.row_of(db, worker.swarm_id, task.id)
    task_table.set_state(db, row, TaskState.ASSIGNED, worker.id)
    task_table.add_step(db, row, "swarm", "assigned", f"to {worker.name}")
    record_event(db, worker.swarm_id, get(db, worker.swarm_id, task.id), "swarm", "assigned")
    earlier = task_texts.builds_on(task_table.outcomes_before(db, row))
    text = task_texts.about(task, " ".join([task_texts.assigned(task), *earlier]))
    mailbox.add(db, None, [worker], text, kind=Kind.NOTICE)


# Who has the skill and the room for a task.


def living_with_skills(db: Database, swarm_id: int) -> list[Agent]:
    """Probe the members who have any skill. That must not be done under the write lock."""
    from swarm_bus.delivery import probes

    profiles = agent_table.profiles_in(db, swarm_id)
    members = [each for each in agent_table.members(db, swarm_id) if not each.binding.is_endpoint]
    skilled = [each for each in members if profiles[each.id].skills]
    dead = probes.dead_among(db, skilled)
    living = [each for each in skilled if not probes.is_among(each, dead)]
    return [each for each in living if not probes.is_away(db, each)]


def pair(db: Database, swarm_id: int, probed: Sequence[Agent]) -> list[tuple[Task, Agent]]:
    """For each ready task that awaits a skill, the least loaded member who can take it, if any."""
    members = agent_table.with_ids(db, [each.id for each in probed])
    if not members:
        return []
    profiles = agent_table.profiles_in(db, swarm_id)
    loads = task_table.loads(db, swarm_id)
    topology = topology_of(db, swarm_id)
    free = [each for each in members if profiles[each.id].has_room(loads[each.id])]
    skills = {skill for each in free for skill in profiles[each.id].skills}
    pairs = []
    waiting = task_table.awaiting_skills(db, swarm_id, skills)
    declined = task_table.declined(db, swarm_id, waiting)
    for task in waiting:
        fit = [
            each
            for each in free
            if can_take(task, each.name, profiles[each.id], loads[each.id], topology, declined)
        ]
        if fit:
            # Whoever added it most likely meant it for another.
            chosen = min(fit, key=lambda each: (each.name == task.creator, loads[each.id]))
            loads[chosen.id] += 1
            pairs.append((task, chosen))
    return pairs


def can_take(
    task: Task,
    name: str,
    profile: Profile,
    load: int,
    topology: Topology,
    declined: Collection[tuple[int, str]],
) -> bool:
    """Whether a member that holds `load` ready tasks may be given this one unasked."""
    return (
        profile.suits(task)
        and profile.has_room(load)
        and topology.allows(task.creator, name)
        and (task.id, name) not in declined
    )


def obstacle(db: Database, worker: Agent, task: Task) -> str | None:
    """Why a member cannot be given a task. One that still waits for others takes up no room."""
    profile = agent_table.profile_of(db, worker)
    if profile.mode is Availability.PAUSED:
        way_out = f"swarm profile --mode available --as {worker.name}"
        return f"{worker.name} is paused, and gets no new task. To change that: {way_out}"
    if task.blocked_by or not profile.capacity:
        return None
    if profile.has_room(task_table.loads(db, worker.swarm_id)[worker.id]):
        return None
    most = plural(profile.capacity, "task")
    return f"{worker.name} takes only {most} at once (its capacity), and has to finish one first."


def require_room(db: Database, worker: Agent, task: Task) -> None:
    """A member always has room for what is its own already."""
    why_not = None if task.owner == worker.name else obstacle(db, worker, task)
    if why_not:
        raise Conflict(why_not)


def require_reach(db: Database, creator: Agent, skill: str, skilled: Sequence[Agent]) -> None:
    """Refuse a task that only members beyond its creator's reach could be given."""
    profiles = agent_table.profiles_in(db, creator.swarm_id)
    able = [each for each in skilled if skill in profiles[each.id].skills]
    topology = topology_of(db, creator.swarm_id)
    if able and not any(topology.allows(creator.name, each.name) for each in able):
        topology.require(creator, able[0])
