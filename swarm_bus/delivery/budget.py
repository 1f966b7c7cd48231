"""The wake budget, which stops two polite agents from thanking each other all night."""

import time

from swarm_bus.core.agent import Agent
from swarm_bus.store import Database
from swarm_bus.system import config


def standing(db: Database, agent: Agent) -> tuple[bool, float]:
    """Whether the agent's budget is spent, and how long ago it was last woken."""
    settings, now = config.load(db.home), time.time()
    wakes, last = db.row(
        "SELECT count(*), max(at) FROM wakes WHERE agent_id = ? AND at BETWEEN ? AND ?",
        agent.id,
        now - settings.wake_period,
        now,
    )
    return wakes >= settings.wakes, now - last if last else float("inf")


def spend(db: Database, agent: Agent) -> None:
    now = time.time()
    with db.write():
        oldest = now - config.load(db.home).wake_period
        db.run("DELETE FROM wakes WHERE agent_id = ? AND at < ?", agent.id, oldest)
        db.insert("wakes", agent_id=agent.id, at=now)
