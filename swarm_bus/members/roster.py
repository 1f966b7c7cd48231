"""Members as the API shows them."""

from collections.abc import Sequence
from datetime import datetime
from functools import cache

from swarm_bus import terminals
from swarm_bus.core.agent import Agent, Binding
from swarm_bus.delivery import elsewhere, liveness, mailbox, usage
from swarm_bus.model import Member, State, Usage, moment
from swarm_bus.store import Database, link_table, profile_table, task_table
from swarm_bus.system import checkouts, processes


def describe(db: Database, agents: Sequence[Agent], me: Agent | None) -> list[Member]:
    """Probe the members, and say how each stands."""
    states = liveness.states(db, agents)
    usages = usage.of_members(db, agents)
    swarm_ids = {agent.swarm_id for agent in agents}
    held = {each: task_table.ids_held_by(db, each) for each in swarm_ids}
    profiles = {each: profile_table.in_swarm(db, each) for each in swarm_ids}
    links = {each: link_table.find(db, each) for each in swarm_ids}
    machines = {each: link and link.machine for each, link in links.items()}
    branch_at = cache(checkouts.branch_at)
    members = [
        Member(
            name=agent.name,
            swarm=agent.swarm,
            transport=_transport(agent.binding),
            host=agent.binding.host,
            url=agent.binding.details.get("url"),
            state=state,
            status=agent.status,
            description=agent.description,
            unread=mailbox.count(db, agent),
            you=bool(me and me.id == agent.id),
            joined_at=moment(agent.joined_at),
            last_seen=moment(agent.heartbeat),
            cwd=agent.cwd,
            branch=branch_at(agent.cwd) if agent.cwd else None,
            pid=_pid(agent.binding, state),
            tasks=held[agent.swarm_id].get(agent.id, ()),
            since=_since(agent, state),
            usage=used,
            machine=machines[agent.swarm_id],
            **profiles[agent.swarm_id][agent.id]._asdict(),
        )
        for agent, state, used in zip(agents, states, usages, strict=True)
    ]
    return [
        _as_reported(db, agent, member) if agent.binding.machine else member
        for agent, member in zip(agents, members, strict=True)
    ]


def _as_reported(db: Database, agent: Agent, member: Member) -> Member:
    """A member on another machine, with what only that machine can know."""
    report = elsewhere.last_report(db, agent)
    since = None if member.state is State.UNKNOWN else report.get("since")
    return member._replace(
        machine=agent.binding.machine,
        host=report.get("host"),
        cwd=report.get("cwd"),
        branch=report.get("branch"),
        since=moment(since) if since else None,
        usage=Usage(*report["usage"]) if report.get("usage") else None,
    )


def _transport(binding: Binding) -> str:
    if binding.pane:
        return terminals.tag_of(binding.pane)
    if binding.machine:
        return "link"
    return "headless" if binding.is_local else "a2a"


def _pid(binding: Binding, state: State) -> int | None:
    """A dead member's number may be another process's by now."""
    if not binding.process or state is State.GONE:
        return None
    return processes.pid_of(binding.process)


def _since(agent: Agent, state: State) -> datetime | None:
    """Only hooks tell when a state begins. A member that none has told of is as it joined."""
    if state is agent.activity:
        return moment(agent.activity_since or agent.activity_at)
    if state is State.UNKNOWN and not agent.hooked:
        return moment(agent.joined_at)
    return None
