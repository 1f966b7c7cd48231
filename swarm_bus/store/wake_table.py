"""The `wakes` table: when each member was lately made to start a turn."""

from swarm_bus.core.agent import Agent
from swarm_bus.store import Database


def between(db: Database, agent: Agent, start: float, end: float) -> tuple[int, float | None]:
    """How often the agent was woken in this time, and when last."""
    sql = "SELECT count(*), max(at) FROM wakes WHERE agent_id = ? AND at BETWEEN ? AND ?"
    count, last = db.row(sql, agent.id, start, end)
    return count, last


def add(db: Database, agent: Agent, at: float) -> None:
    db.insert("wakes", agent_id=agent.id, at=at)


def forget_before(db: Database, agent: Agent, oldest: float) -> None:
    db.run("DELETE FROM wakes WHERE agent_id = ? AND at < ?", agent.id, oldest)


def in_swarm(db: Database, swarm_id: int) -> dict[int, list[float]]:
    """The times of each member's wakes, oldest first, by its id."""
    sql = """SELECT agent_id, at FROM agents JOIN wakes ON agent_id = agents.id
             WHERE swarm_id = ? AND left_at IS NULL ORDER BY at"""
    times: dict[int, list[float]] = {}
    for agent_id, at in db.rows(sql, swarm_id):
        times.setdefault(agent_id, []).append(at)
    return times
