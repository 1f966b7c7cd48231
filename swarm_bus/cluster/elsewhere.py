"""What is known here of a swarm's members on other machines. Absent is unknown, and never dead."""

import time
from typing import Any

from swarm_bus.cluster import link_table, machine_table
from swarm_bus.cluster.machine_table import Peer
from swarm_bus.model import State
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database

AWAY_AFTER = 15.0  # seconds with no heartbeat


def is_present(peer: Peer) -> bool:
    return bool(peer.beat) and abs(time.time() - peer.seen_at) < AWAY_AFTER


def is_away(db: Database, agent: Agent) -> bool:
    return bool(agent.binding.machine and _obstacle(db, agent))


def last_report(db: Database, agent: Agent) -> dict[str, Any]:
    """What its machine last said of a member. The keys are those of `records.Standing`."""
    return machine_table.report_on(db, agent.swarm_id, str(agent.binding.machine), agent.name)


def state_of(db: Database, agent: Agent) -> State:
    if is_away(db, agent):
        return State.UNKNOWN
    return State(last_report(db, agent).get("state", State.UNKNOWN))


def why_waiting(db: Database, agent: Agent) -> str:
    """What the member's queued mail waits for."""
    machine = agent.binding.machine
    reason = last_report(db, agent).get("holdup")
    there = f"on {machine}: {reason}" if reason else f"going to {machine}"
    return _obstacle(db, agent) or there


def doubts_board(db: Database, swarm_id: int) -> bool:
    """Whether a task's title may be text from a machine that is not trusted."""
    link = link_table.find(db, swarm_id)
    return bool(link and link.has_their_text and not link.is_trusted)


def _obstacle(db: Database, agent: Agent) -> str | None:
    link = link_table.find(db, agent.swarm_id)
    if not link or link.trouble:
        return "the hub is away: it goes when that is back"
    peer = machine_table.find(db, agent.swarm_id, str(agent.binding.machine))
    if not peer or abs(time.time() - peer.seen_at) >= AWAY_AFTER:
        return f"{agent.binding.machine} is away: it arrives when that is back"
    return None
