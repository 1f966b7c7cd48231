"""Telling how a member's program ended, and starting it again."""

from swarm_bus.delivery import probes
from swarm_bus.errors import Conflict, Invalid
from swarm_bus.launch import open_tabs, spawn, stop
from swarm_bus.launch.endings import Cause, Ending, cause_of, describe
from swarm_bus.launch.spec import MemberSpec, checked
from swarm_bus.members import life
from swarm_bus.model.agent import Agent, Pane
from swarm_bus.store import Database, agent_table, event_table, launch_table
from swarm_bus.store.launch_table import LastLaunch
from swarm_bus.system import processes

_RECORD_WAIT = 3.0


def ending(db: Database, agent: Agent) -> Ending:
    """How the program of a dead member ended. If it has only just, this waits a moment."""
    last = open_tabs.last_word(db, agent, _RECORD_WAIT)
    if not last:
        return Ending(Cause.UNKNOWN, "has ended")
    if last.status is None:
        if processes.is_running(last.keeper) is False:
            return Ending(Cause.CLOSED, "ended with its tab")
        return Ending(Cause.UNKNOWN, "has ended")
    if _was_declined(agent, last):
        return Ending(Cause.EXITED, "was refused at a dialog as it started", at=last.ended_at)
    cause = cause_of(last.status)
    should_restart = cause is Cause.CRASHED and MemberSpec(**last.recipe.order).restart
    return Ending(cause, describe(last.status), should_restart, last.ended_at)


def _was_declined(agent: Agent, last: LastLaunch) -> bool:
    """A host exits with an error when its user says no to a first-run dialog, as to trusting it."""
    never_ran = not agent.hooked and not agent.binding.session
    return last.status == 1 and never_ran and agent.binding.began_on_dialog


def restart(
    db: Database, agent: Agent, fresh: bool = False, own_pane: Pane | None = None
) -> spawn.Started:
    """Start a member again as swarm last did, ending its program first if that still runs.

    It starts in its own tab or, if that has gone, in a new one. `spawning.poll` can tell how it
    turns out. If nothing comes of it, the member is dead again.
    """
    last = _last_launch(db, agent)
    order = checked(MemberSpec(**last.recipe.order), last.recipe.variables)
    _require_own(db, agent, last)
    dead = probes.dead_among(db, agent_table.members(db, agent.swarm_id)) if agent.left_at else []
    stop.note_rests(db, [agent])
    binding = spawn.binding_for(order, last.recipe)
    with db.write():
        before = agent_table.reload(db, agent.id)
        if _identity(before) != _identity(agent):
            raise Conflict(f'"{agent.name}" has changed meanwhile. Run this again.')
        if before.left_at:
            spawn.require_room(db, agent.swarm_id, agent.swarm, dead)
            agent = life.reserve(db, agent.swarm_id, agent.name, binding, None)
        else:
            agent = life.renew(db, before, binding)
        opening = spawn.prepare(db, agent, last.recipe, before, fresh=fresh)
        event_table.record(
            db,
            agent.swarm_id,
            "restart",
            name=agent.name,
            resumed=bool(opening.session),
            status=last.status,
        )
    tab = None if before.left_at else open_tabs.reusable(last)
    try:
        beside = None if tab else _neighbour(db, agent, last, own_pane)
        started = spawn.launch(db, agent, last.recipe, opening, tab, beside)
    except BaseException:
        life.cancel_return(db, agent, before)
        raise
    if tab and before.binding.process:
        stop.end_program(before.binding.process)
    return started._replace(is_restart=True)


def _identity(agent: Agent) -> tuple[object, ...]:
    """What changes when a member leaves, or is given another program."""
    return agent.left_at, agent.reserved_at, agent.binding.process


def _neighbour(db: Database, agent: Agent, last: LastLaunch, own_pane: Pane | None) -> Pane | None:
    """Where a member's new tab goes: beside the caller or the team, if in the same terminal."""
    running = [
        member.binding.pane
        for member in agent_table.members(db, agent.swarm_id)
        if processes.is_running(member.binding.process)
    ]
    panes = filter(None, [own_pane, *running])
    return next((pane for pane in panes if pane.server == last.recipe.server), None)


def _last_launch(db: Database, agent: Agent) -> LastLaunch:
    last = launch_table.find(db, agent)
    if not last:
        raise Invalid(
            f'swarm does not know how "{agent.name}" was started. Start it again as you did then, '
            f"or have swarm start it: swarm spawn --name {agent.name}"
        )
    return last


def _require_own(db: Database, agent: Agent, last: LastLaunch) -> None:
    """Refuse while something has the name, or its conversation, that cannot be replaced."""
    binding = agent.binding
    if agent.left_at:
        if processes.is_running(binding.process):
            raise Conflict(f'"{agent.name}" has left, but its program still runs. End that first.')
        return
    is_in_its_tab = binding.process == last.process and open_tabs.reusable(last)
    if is_in_its_tab or probes.dead_among(db, [agent]):
        return
    if binding.is_reserved:
        raise Conflict(f'"{agent.name}" is already starting. Give it a moment.')
    raise Conflict(
        f'"{agent.name}" runs outside the tab that swarm opened for it. End it first: '
        f"swarm stop {agent.name}"
    )
