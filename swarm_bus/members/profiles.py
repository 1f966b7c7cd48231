"""Changing what work a member takes."""

import time
from collections.abc import Sequence

from swarm_bus import plugins
from swarm_bus.delivery import dispatch
from swarm_bus.model import changes
from swarm_bus.model.agent import Agent, valid_capacity, valid_mode, valid_skills
from swarm_bus.store import Database, agent_table, task_table
from swarm_bus.work import tasks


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
        profile = agent_table.profile_of(db, agent)
        if skills is not None:
            profile = profile._replace(skills=valid_skills(skills))
        if capacity is not None:
            profile = profile._replace(capacity=valid_capacity(capacity))
        if mode is not None:
            profile = profile._replace(mode=valid_mode(mode))
        agent_table.save_profile(db, agent, profile)


def offer_work(db: Database, agent: Agent) -> None:
    """Hand out the tasks that have waited for a member such as this one."""
    skilled = tasks.living_with_skills(db, agent.swarm_id)
    with db.write():
        if not task_table.any_needs_skill(db, agent.swarm_id):
            return
        change = changes.Change(agent.name, time.time(), changes.Offer(), skilled=skilled)
        verdict = plugins.decider(db, agent.swarm_id).propose(change)
    dispatch.now(db, verdict.told if verdict else ())
