"""The wake budget, which stops two polite agents from thanking each other all night."""

import time
from collections.abc import Sequence

from swarm_bus.model import AlertKind
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, agent_table, alert_table
from swarm_bus.system import config

_PERIODS_KEPT = 3  # two that are spent have to fit in, with any wait between them


def standing(db: Database, agent: Agent) -> tuple[bool, float]:
    """Whether the agent's budget is spent, and how long ago it was last woken."""
    settings = config.load(db.home)
    now = time.time()
    wakes, last = agent_table.wakes_between(db, agent, now - settings.wake_period, now)
    since_last = now - last if last else float("inf")
    return wakes >= settings.wakes, since_last


def spend(db: Database, agent: Agent) -> None:
    """Count one wake against the agent's budget."""
    now = time.time()
    with db.write():
        agent_table.forget_wakes_before(
            db, agent, now - _PERIODS_KEPT * config.load(db.home).wake_period
        )
        agent_table.add_wake(db, agent, now)


def has_spent_two(wakes: Sequence[float], settings: config.Config) -> bool:
    """Whether the last of these wakes have used up the budget twice over."""
    each = settings.wakes
    periods = wakes[-2 * each : -each], wakes[-each:]
    return all(
        len(times) == each and times[-1] - times[0] < settings.wake_period for times in periods
    )


def is_held(db: Database, agent: Agent) -> bool:
    """Whether the supervisor holds the agent's mail, as it keeps being woken in vain."""
    return (AlertKind.LOOP, str(agent.id)) in alert_table.open_causes(db, agent.swarm_id)
