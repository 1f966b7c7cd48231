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
    stored = {agent_id: _profile(*rest) for agent_id, *rest in db.rows(sql, swarm_id)}
    return defaultdict(Profile, stored)


def of(db: Database, agent: Agent) -> Profile:
    rows = db.rows("SELECT skills, capacity, mode FROM profiles WHERE agent_id = ?", agent.id)
    return _profile(*rows[0]) if rows else Profile()


def save(db: Database, agent: Agent, profile: Profile) -> None:
    with db.write():
        if profile == of(db, agent):
            return
        sql = "INSERT OR REPLACE INTO profiles VALUES (?, ?, ?, ?)"
        db.run(sql, agent.id, json.dumps(profile.skills), profile.capacity, profile.mode)
        event_table.record(db, agent.swarm_id, "profile", name=agent.name, **profile._asdict())


def _profile(skills: str, capacity: int | None, mode: str) -> Profile:
    return Profile(tuple(json.loads(skills)), capacity, Availability(mode))
