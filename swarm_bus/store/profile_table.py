"""The `profiles` table."""

import json
from collections import defaultdict

from swarm_bus.core.agent import Agent
from swarm_bus.core.profile import Profile
from swarm_bus.model import Availability
from swarm_bus.store import Database, event_table


def in_swarm(db: Database, swarm_id: int) -> defaultdict[int, Profile]:
    """By the member's id. One that has set nothing has the default."""
    sql = """SELECT agent_id, skills, capacity, profiles.mode
             FROM profiles JOIN agents ON id = agent_id WHERE swarm_id = ?"""
    stored = {
        agent_id: Profile(tuple(json.loads(skills)), capacity, Availability(mode))
        for agent_id, skills, capacity, mode in db.rows(sql, swarm_id)
    }
    return defaultdict(Profile, stored)


def of(db: Database, agent: Agent) -> Profile:
    return in_swarm(db, agent.swarm_id)[agent.id]


def save(db: Database, agent: Agent, profile: Profile) -> None:
    with db.write():
        if profile == of(db, agent):
            return
        sql = "INSERT OR REPLACE INTO profiles VALUES (?, ?, ?, ?)"
        db.run(sql, agent.id, json.dumps(profile.skills), profile.capacity, profile.mode)
        event_table.record(db, agent.swarm_id, "profile", name=agent.name, **profile._asdict())
