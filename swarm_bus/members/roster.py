"""Members as the API shows them, and clearing away those that are dead.

Not knowing whether a member is alive is never grounds for removing it.
"""

import time
from collections.abc import Sequence
from datetime import datetime
from functools import cache

from swarm_bus import plugins, terminals
from swarm_bus.delivery import probes, usage
from swarm_bus.errors import Conflict, Invalid
from swarm_bus.identity.scope import Scope
from swarm_bus.members import life
from swarm_bus.model import Member, State, moment
from swarm_bus.model.agent import Agent, Binding, Mode
from swarm_bus.store import Database, agent_table, delivery_table, launch_table, task_table
from swarm_bus.system import checkouts, processes
from swarm_bus.terminals import labels

GRACE = 30 * 60


def describe(
    db: Database,
    agents: Sequence[Agent],
    me: Agent | None,
    *,
    with_cost: bool = False,
    unread_up_to: int | None = None,
) -> list[Member]:
    """Probe the members, and say how each stands."""
    states = probes.states(db, agents)
    usages = usage.of_members(db, agents, with_cost=with_cost)
    swarm_ids = {agent.swarm_id for agent in agents}
    held = {each: task_table.ids_held_by(db, each) for each in swarm_ids}
    profiles = {each: agent_table.profiles_in(db, each) for each in swarm_ids}
    machines = {each: plugins.decider(db, each).machine() for each in swarm_ids}
    branch_at = cache(checkouts.branch_at)
    members = [
        Member(
            name=agent.name,
            swarm=agent.swarm,
            transport=_transport(agent.binding),
            host=agent.binding.host,
            url=agent.binding.url,
            state=state,
            status=agent.status,
            description=agent.description,
            unread=delivery_table.count_unread(db, agent, unread_up_to),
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
    return [_completed(db, agent, member) for agent, member in zip(agents, members, strict=True)]


def survivors(
    db: Database,
    agents: Sequence[Agent],
    me: Agent | None,
    *,
    with_cost: bool,
    unread_up_to: int | None = None,
) -> list[Member]:
    """Describe members, clearing away those that are both dead and long silent."""
    kept = []
    members = describe(db, agents, me, with_cost=with_cost, unread_up_to=unread_up_to)
    for agent, member in zip(agents, members, strict=True):
        is_abandoned = member.state is State.GONE and _is_forgotten(db, agent)
        removed = _remove(db, agent) if is_abandoned else False
        if not removed:
            kept.append(member)
    return kept


def reap(scope: Scope, name: str | None, *, force: bool, every_swarm: bool) -> list[Member]:
    """Remove and return the dead members or, by force, a named one."""
    db = scope.db
    if force and name is None:
        raise Invalid("--force removes one member. Say which with --name.")
    if every_swarm:
        agents = agent_table.named(db, name) if name else agent_table.everyone(db)
    else:
        swarm_id = scope.swarm().id
        agents = agent_table.members(db, swarm_id) if name is None else [scope.member_here(name)]
    seen = describe(db, agents, None)
    reaped = []
    for agent, member in zip(agents, seen, strict=True):
        if not (force or member.state is State.GONE):
            continue
        if _remove(db, agent):
            reaped.append(member)
    if name is not None and seen and not reaped:
        raise Conflict(f'"{seen[0].name}" is not known to be dead. To remove it, add --force.')
    return reaped


def _completed(db: Database, agent: Agent, member: Member) -> Member:
    transport = plugins.transport(agent.binding.mode)
    return transport.describe(db, agent, member) if transport else member


def _transport(binding: Binding) -> str:
    if binding.pane:
        return terminals.tag_of(binding.pane)
    transport = plugins.transport(binding.mode)
    return transport.name if transport else "headless"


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


def _is_forgotten(db: Database, dead: Agent) -> bool:
    """Whether a dead member has long been silent, and is not the supervisor's to restart or report.

    One that was idle for hours before it crashed is silent from the first moment.
    """
    if time.time() - dead.heartbeat <= GRACE:
        return False
    if dead.binding.mode is not Mode.AGENT:
        return True
    last = launch_table.find(db, dead)
    if last and processes.is_running(last.keeper):
        return False
    return not task_table.held_by(db, dead.swarm_id, dead.id)


def _remove(db: Database, probed: Agent) -> bool:
    if probed.binding.machine:  # that is for its own machine to do
        return False
    removed = life.remove_if_unchanged(db, probed, "reaped")
    if removed:
        labels.remove(probed)
    return removed
