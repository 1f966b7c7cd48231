"""The wake budget, which stops two polite agents from thanking each other all night."""

import time

from swarm_bus.core.agent import Agent
from swarm_bus.store import Database, wake_table
from swarm_bus.system import config


def standing(db: Database, agent: Agent) -> tuple[bool, float]:
    """Whether the agent's budget is spent, and how long ago it was last woken."""
    settings = config.load(db.home)
    now = time.time()
    wakes, last = wake_table.between(db, agent, now - settings.wake_period, now)
    since_last = now - last if last else float("inf")
    return wakes >= settings.wakes, since_last


def spend(db: Database, agent: Agent) -> None:
    """Count one wake against the agent's budget."""
    now = time.time()
    with db.write():
        wake_table.forget_before(db, agent, now - config.load(db.home).wake_period)
        wake_table.add(db, agent, now)
