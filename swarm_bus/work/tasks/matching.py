"""Who has the skill and the room for a task."""

from collections.abc import Sequence

from swarm_bus.core.agent import Agent
from swarm_bus.core.text import plural
from swarm_bus.errors import Conflict
from swarm_bus.model import Availability, Task
from swarm_bus.store import Database, agent_table, profile_table, task_table, team_table


def living_with_skills(db: Database, swarm_id: int) -> list[Agent]:
    """Probe the members who have any skill. That must not be done under the write lock."""
    from swarm_bus.delivery import elsewhere, liveness

    profiles = profile_table.in_swarm(db, swarm_id)
    members = [each for each in agent_table.members(db, swarm_id) if not each.binding.is_endpoint]
    skilled = [each for each in members if profiles[each.id].skills]
    dead = liveness.dead_among(db, skilled)
    living = [each for each in skilled if not liveness.is_among(each, dead)]
    return [each for each in living if not elsewhere.is_away(db, each)]


def pair(db: Database, swarm_id: int, probed: Sequence[Agent]) -> list[tuple[Task, Agent]]:
    """For each ready task that awaits a skill, the least loaded member who can take it, if any."""
    members = agent_table.with_ids(db, [each.id for each in probed])
    if not members:
        return []
    profiles = profile_table.in_swarm(db, swarm_id)
    loads = task_table.loads(db, swarm_id)
    topology = team_table.topology(db, swarm_id)
    declined = task_table.declined(db, swarm_id)
    free = [each for each in members if profiles[each.id].has_room(loads[each.id])]
    skills = {skill for each in free for skill in profiles[each.id].skills}
    pairs = []
    for task in task_table.awaiting_skills(db, swarm_id, skills):
        fit = [
            each
            for each in free
            if profiles[each.id].suits(task)
            and profiles[each.id].has_room(loads[each.id])
            and topology.links(task.creator, each.name)
            and (task.id, each.name) not in declined
        ]
        if fit:
            # Whoever added it most likely meant it for another.
            chosen = min(fit, key=lambda each: (each.name == task.creator, loads[each.id]))
            loads[chosen.id] += 1
            pairs.append((task, chosen))
    return pairs


def obstacle(db: Database, worker: Agent, task: Task) -> str | None:
    """Why a member cannot be given a task. One that still waits for others takes up no room."""
    profile = profile_table.of(db, worker)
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
    profiles = profile_table.in_swarm(db, creator.swarm_id)
    able = [each for each in skilled if skill in profiles[each.id].skills]
    topology = team_table.topology(db, creator.swarm_id)
    if able and not any(topology.links(creator.name, each.name) for each in able):
        topology.require(creator, able[0])
