"""What is known here of a swarm's members on other machines. Absent is unknown, and never dead."""

import time
from collections.abc import Sequence
from typing import Any

from swarm_bus.cluster import link_table, machine_table
from swarm_bus.cluster.machine_table import MachineRow
from swarm_bus.model import Member, State, Usage, moment
from swarm_bus.model.agent import Agent
from swarm_bus.plugins import Transport
from swarm_bus.store import Database

AWAY_AFTER = 15.0  # seconds with no heartbeat


class LinkTransport(Transport):
    """Their mail needs no courier: the link finds it among the swarm's events."""

    name = "link"

    def why_waiting(self, db: Database, agent: Agent) -> str:
        machine = agent.binding.machine
        reason = _last_report(db, agent).get("holdup")
        there = f"on {machine}: {reason}" if reason else f"going to {machine}"
        return _obstacle(db, agent) or there

    def states(self, db: Database, agents: Sequence[Agent]) -> list[State]:
        reports = ({} if self.is_away(db, each) else _last_report(db, each) for each in agents)
        return [State(report.get("state", State.UNKNOWN)) for report in reports]

    def is_away(self, db: Database, agent: Agent) -> bool:
        return bool(_obstacle(db, agent))

    def describe(self, db: Database, agent: Agent, member: Member) -> Member:
        report = _last_report(db, agent)
        since = None if member.state is State.UNKNOWN else report.get("since")
        tokens = report.get("usage")
        link = link_table.find(db, agent.swarm_id)
        return member._replace(
            machine=agent.binding.machine,
            remote=not (link and link.is_trusted),
            host=report.get("host"),
            cwd=report.get("cwd"),
            branch=report.get("branch"),
            since=moment(since) if since else None,
            usage=Usage(tokens[0], tokens[1], cached=None) if tokens else None,
        )


def is_present(peer: MachineRow) -> bool:
    return bool(peer.beat) and abs(time.time() - peer.seen_at) < AWAY_AFTER


def is_missed(peer: MachineRow) -> bool:
    return abs(time.time() - peer.seen_at) >= AWAY_AFTER


def _last_report(db: Database, agent: Agent) -> dict[str, Any]:
    """What its machine last said of a member. The keys are those of `records.MemberReport`."""
    return machine_table.report_on(db, agent.swarm_id, str(agent.binding.machine), agent.name)


def _obstacle(db: Database, agent: Agent) -> str | None:
    link = link_table.find(db, agent.swarm_id)
    if link and link_table.is_own_fault(link.trouble):
        return f"nothing is shared: {link.trouble}"
    if link and link.trouble == link_table.FULL:
        return "the hub is full: it goes when there is room"
    if not link or link.trouble:
        return "the hub is away: it goes when that is back"
    peer = machine_table.find(db, agent.swarm_id, str(agent.binding.machine))
    if peer and peer.is_behind:
        return f"{peer.name} is on an earlier release: it arrives when that is upgraded"
    if not peer or is_missed(peer):
        return f"{agent.binding.machine} is away: it arrives when that is back"
    return None
