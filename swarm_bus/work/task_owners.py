"""What becomes of tasks when their owners go, stall or come back."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from swarm_bus import plugins
from swarm_bus.delivery import dispatch, mailbox
from swarm_bus.errors import Conflict
from swarm_bus.model import AlertKind, Stage, Task, TaskState
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, agent_table, alert_table, launch_table, task_table
from swarm_bus.store.launch_table import Dropped
from swarm_bus.work.task_changes import Change

# The alerts that let others take a member's tasks. Each completes "Dev …".
_TROUBLES = {
    AlertKind.STALLED: "has stalled",
    AlertKind.DIED: "is gone",
    AlertKind.FAILED: "has had a turn fail",
}


def held_by(db: Database, agent: Agent) -> list[Task]:
    """The tasks that a member has claimed or been assigned."""
    return task_table.held_by(db, agent.swarm_id, agent.id)


def dead_owners(db: Database, me: Agent, task_id: int | None) -> list[Agent]:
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


def steal(change: Change, task: Task, dead: Sequence[Agent]) -> None:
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
