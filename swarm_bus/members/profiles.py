"""Changing what work a member takes."""

from collections.abc import Sequence

from swarm_bus.core.agent import Agent
from swarm_bus.core.profile import valid_capacity, valid_mode, valid_skills
from swarm_bus.delivery import dispatch
from swarm_bus.sharing import board
from swarm_bus.store import Database, profile_table
from swarm_bus.work.tasks import matching
from swarm_bus.work.tasks.change import Change


def revise(
    db: Database,
    agent: Agent,
    *,
    skills: str | Sequence[str] | None,
    capacity: int | None,
    mode: str | None = None,
) -> None:
    """Replace the parts of its profile that are given."""
    with db.write():
        profile = profile_table.of(db, agent)
        if skills is not None:
            profile = profile._replace(skills=valid_skills(skills))
        if capacity is not None:
            profile = profile._replace(capacity=valid_capacity(capacity))
        if mode is not None:
            profile = profile._replace(mode=valid_mode(mode))
        profile_table.save(db, agent, profile)


def offer_work(db: Database, agent: Agent) -> None:
    """Hand out the tasks that have waited for a member such as this one."""
    change = Change(db, agent)
    change.skilled = matching.living_with_skills(db, agent.swarm_id)
    with db.write(), board.changing_if_possible(db, agent.swarm_id):
        change.place_by_skill()
    dispatch.now(db, change.told)
