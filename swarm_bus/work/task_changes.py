"""The steps of which every change to a task is made. The caller holds the write lock."""

from collections.abc import Collection, Iterable, Sequence

from swarm_bus.delivery import mailbox
from swarm_bus.errors import Conflict, NotFound
from swarm_bus.identity.topology import Topology
from swarm_bus.model import Availability, Kind, Task, TaskState
from swarm_bus.model.agent import Profile, names_person
from swarm_bus.model.changes import Change, Offer
from swarm_bus.store import Database, agent_table, event_table, task_table
from swarm_bus.util.text import plural
from swarm_bus.work import task_texts
from swarm_bus.work.team import Team

FINISHED = frozenset({TaskState.DONE, TaskState.CANCELLED})
_SWARM = "swarm"


class Editor:
    """Carries out one change to the tasks, and knows whom it has told."""

    def __init__(self, team: Team, me: str | None, change: Change) -> None:
        self.team = team
        self.db = team.db
        self.me = me or _SWARM
        self.at = change.at
        self.by_user = change.by_user and names_person(self.me)
        self.skilled = team.workers(change.skilled)
        self.told: list[int] = []
        """The ids of the members who have been sent a notice."""
        self.notices: dict[int, int] = {}
        """The id of the last notice about each task."""
        self._member = me

    # Looking

    def find(self, task_id: int) -> Task | None:
        return task_table.find(self.db, self.team.swarm_id, task_id, with_history=False)

    def get(self, task_id: int) -> Task:
        return get(self.db, self.team.swarm_id, task_id, with_history=False)

    def row(self, task_id: int) -> task_table.Row:
        return task_table.row_of(self.db, self.team.swarm_id, task_id)

    def is_me(self, name: str | None) -> bool:
        return self.team.is_same(name, self._member)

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
        if not self.is_me(task.owner):
            raise Conflict(f"Task {task.id} is {task.owner}'s. Ask them to hand it off.")

    def followers(self, task: Task) -> Sequence[Task]:
        """The unfinished tasks that come directly after this one."""
        return task_table.followers(self.db, self.team.swarm_id, self.row(task.id))

    def obstacle(self, name: str, task: Task) -> str | None:
        """Why a member cannot be given a task. One that still waits for others takes up no room."""
        profile = self.team.profile(name)
        if profile.mode is Availability.PAUSED:
            way_out = f"swarm profile --mode available --as {name}"
            return f"{name} is paused, and gets no new task. To change that: {way_out}"
        if task.blocked_by or not profile.capacity:
            return None
        if profile.has_room(task_table.loads(self.db, self.team.swarm_id)[self.team.row(name).id]):
            return None
        most = plural(profile.capacity, "task")
        return f"{name} takes only {most} at once (its capacity), and has to finish one first."

    def require_room(self, name: str, task: Task) -> None:
        """A member always has room for what is its own already."""
        why_not = None if self.team.is_same(task.owner, name) else self.obstacle(name, task)
        if why_not:
            raise Conflict(why_not)

    # Changing

    def step(self, task_id: int, action: str, note: str | None = None) -> Task:
        """Put what has just been done to a task into its history and the event stream."""
        task_table.add_step(self.db, self.row(task_id), self.me, action, note, self.at)
        task = self.get(task_id)
        self.record_event(task, self.me, action)
        return task

    def record_event(self, task: Task, by: str, action: str) -> None:
        record_event(self.db, self.team.swarm_id, task, by, action)

    def move(
        self,
        task_id: int,
        action: str,
        state: TaskState,
        owner: str | None,
        note: str | None = None,
    ) -> Task:
        """Set a task's state and owner, as one step."""
        owner_id = self.team.row(owner).id if owner else None
        task_table.set_state(self.db, self.row(task_id), state, owner_id)
        return self.step(task_id, action, note)

    def assign(self, task: Task, name: str) -> None:
        to = f"to {self.team.shared(name)}"
        task = self.move(task.id, "assigned", TaskState.ASSIGNED, name, to)
        # The user's word keeps its mark, and `claim` shows what the task builds on.
        is_plain = task.blocked_by or self.by_user
        earlier = [] if is_plain else self._builds_on(task)
        news = " ".join([task_texts.assigned(task), *earlier])
        self.tell(task, news, name, quiet=bool(task.blocked_by))

    def give(self, task_id: int, name: str) -> None:
        """Assign a task in swarm's own name, unless that has stopped being possible."""
        task, worker = self.find(task_id), self.team.worker(name)
        if not task or not worker or task.state is not TaskState.OPEN or task.blocked_by:
            return
        if not self.obstacle(name, task) and self.team.topology().allows(task.creator, name):
            swarm = Editor(self.team, None, Change(None, self.at, Offer()))
            swarm.assign(task, worker.name)
            self.told += swarm.told

    def place_by_skill(self) -> None:
        """Assign the ready tasks that await a skill, as far as anyone has it and the room."""
        for task, name in self._pairs() if self.skilled else ():
            if self.is_me(task.creator) and not self.is_me(name):
                self.assign(task, name)
            else:
                self.give(task.id, name)

    def put_back(self, task: Task, action: str, why: str | None = None) -> None:
        """Take an unfinished task from its owner."""
        cause = f"{action}, {why}" if why else f"{action}."
        task_table.clear_overtaken(self.db, self.row(task.id))
        self.move(task.id, action, TaskState.OPEN, None, why)
        self.place_by_skill()
        heir = self.get(task.id).owner
        news = f"has passed to {heir}" if heir else "is open again"
        self.tell(task, f"{news}: {cause}", task.creator, has_reason=action == "rejected")

    def _pairs(self) -> list[tuple[Task, str]]:
        """For each ready task that awaits a skill, the least loaded member who can take it."""
        db, team = self.db, self.team
        by_row = task_table.loads(db, team.swarm_id)
        loads = {each.name: by_row[team.row(each.name).id] for each in self.skilled}
        topology = team.topology()
        free = [each for each in self.skilled if each.profile.has_room(loads[each.name])]
        skills = {skill for each in free for skill in each.profile.skills}
        pairs = []
        waiting = task_table.awaiting_skills(db, team.swarm_id, skills)
        declined = task_table.declined(db, team.swarm_id, waiting)
        for task in waiting:
            fit = [
                name
                for name, profile in free
                if can_take(task, name, profile, loads[name], topology, declined)
            ]
            if fit:
                # Whoever added it most likely meant it for another.
                chosen = min(fit, key=lambda name: (team.is_same(name, task.creator), loads[name]))
                loads[chosen] += 1
                pairs.append((task, chosen))
        return pairs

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
        is_own_title = task.creator == self.me  # as it is spelt here, which bears the mark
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
        team = self.team
        from_user = self.by_user and are_own_words
        for name in dict.fromkeys(names) if team.makes_notices else ():
            agent = agent_table.by_name(self.db, team.swarm_id, name) if name else None
            if agent and not self.is_me(agent.name):
                self.notices[task.id] = mailbox.add(
                    self.db,
                    team.row(self._member) if self._member else None,
                    [agent],
                    text,
                    kind=Kind.NOTICE,
                    remote=not from_user and team.has_untrusted_text(),
                    from_user=from_user,
                    quiet=quiet,
                )
                self.told.append(agent.id)

    def _builds_on(self, task: Task) -> list[str]:
        return task_texts.builds_on(task_table.outcomes_before(self.db, self.row(task.id)))


def get(db: Database, swarm_id: int, task_id: int, *, with_history: bool = True) -> Task:
    task = task_table.find(db, swarm_id, task_id, with_history=with_history)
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
