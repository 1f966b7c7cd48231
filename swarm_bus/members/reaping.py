"""Removing members that are dead. Not knowing is never grounds for it."""

import time
from collections.abc import Sequence

from swarm_bus.core.agent import Agent, Mode
from swarm_bus.errors import Conflict, Invalid
from swarm_bus.identity.scope import Scope
from swarm_bus.members import life, roster
from swarm_bus.model import Member, State
from swarm_bus.store import Database, agent_table, launch_table, task_table
from swarm_bus.system import processes
from swarm_bus.terminals import labels

GRACE = 30 * 60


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
    seen = roster.describe(db, agents, None)
    reaped = []
    for agent, member in zip(agents, seen, strict=True):
        if not (force or member.state is State.GONE):
            continue
        if _remove(db, agent):
            reaped.append(member)
    if name is not None and seen and not reaped:
        raise Conflict(f'"{seen[0].name}" is not known to be dead. To remove it, add --force.')
    return reaped


def survivors(db: Database, agents: Sequence[Agent], me: Agent | None) -> list[Member]:
    """Describe members, clearing away those that are both dead and long silent."""
    kept = []
    for agent, member in zip(agents, roster.describe(db, agents, me), strict=True):
        is_abandoned = member.state is State.GONE and _is_forgotten(db, agent)
        removed = _remove(db, agent) if is_abandoned else False
        if not removed:
            kept.append(member)
    return kept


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
