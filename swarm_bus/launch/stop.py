"""Ending members' programs, and closing their tabs if swarm opened them and they are still its."""

import signal
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from swarm_bus import terminals
from swarm_bus.delivery import dispatch, probes
from swarm_bus.errors import Conflict, Invalid, NotFound, TransportError
from swarm_bus.identity.scope import Scope
from swarm_bus.launch import exits, standing
from swarm_bus.launch.tabs import open_for
from swarm_bus.members import life
from swarm_bus.model import Closed, Kept, State, Stopped, Swarm
from swarm_bus.model.agent import Agent, Mode, Pane
from swarm_bus.store import Database, agent_table, launch_table, swarm_table, team_table
from swarm_bus.system import locks, processes, tty
from swarm_bus.terminals import labels
from swarm_bus.terminals.base import ArrangesTabs
from swarm_bus.work import tasks
from swarm_bus.worktrees import Worktrees, removal

_EXIT_WAIT = 5.0
_UNSEEN = "it runs in another sandbox or container. Run this there"


class _Tab(NamedTuple):
    name: str
    process: str
    pane: Pane | None
    occupant: str
    """The agent's process or, in a tab that has outlasted it, the keeper's."""
    running: bool | None
    """Of the occupant. None where that cannot be told from here."""


def down(scope: Scope, *, clean: bool) -> Closed:
    """Close the swarm's tabs. The caller's own comes last, since that ends this process too."""
    db = scope.db
    swarm = scope.swarm()
    note_ended_turns(db, agent_table.members(db, swarm.id))
    with db.write():
        tabs = _tabs(db, swarm.id)
        seen = {tab.process for tab in tabs if tab.running is not None}
        members = agent_table.members(db, swarm.id)
        unseen = {tab.process for tab in tabs} - seen
        kept = [
            each for each in standing.members(db, swarm.id) if each.binding.process not in unseen
        ]
        leaving = [
            agent
            for agent in members
            if agent.binding.process in seen or agent.binding.starter or agent in kept
        ]
        for agent in leaving:
            life.remove(db, agent, "closed")
    running = [tab for tab in tabs if tab.running]
    own = {process.key for process in scope.caller.lineage}
    _close([tab for tab in running if tab.process not in own])
    _end_leftovers(db, agent_table.past_and_present(db, swarm.id), seen - own)
    for process in seen - own:  # only now, so that the next `down` finishes one that is cut short
        launch_table.remove_tab(db, process)
    _await_couriers(db, leaving)
    removed = _remove_worktrees(db, swarm) if clean else removal.Removed()
    _close([tab for tab in running if tab.process in own])
    standing.await_end(db, swarm.id)
    runners = {agent.binding.process for agent in kept}
    staying = (agent for agent in members if agent.binding.process in unseen)
    others = (other for other in swarm_table.every(db) if other.id != swarm.id)
    return Closed(
        swarm=swarm.name,
        tabs=tuple(tab.name for tab in running if tab.process not in runners),
        stopped=tuple(agent.name for agent in kept),
        tabs_kept=tuple(Kept(agent.name, _UNSEEN) for agent in staying),
        worktrees_removed=removed.worktrees,
        worktrees_kept=removed.kept,
        branches_deleted=removed.branches,
        caches_removed=removed.caches,
        still_up=tuple(other.name for other in others if open_for(db, other)),
    )


def stop(db: Database, agent: Agent) -> Stopped:
    """End one member's program. A tab of the user's stays open."""
    _require_stoppable(db, agent)
    note_ended_turns(db, [agent])
    with db.write():
        held = tuple(task.id for task in tasks.held_by(db, agent))
        if not life.remove_if_unchanged(db, agent, "stopped"):
            raise Conflict(f'"{agent.name}" has changed meanwhile. Run this again.')
    process = agent.binding.process
    opened = [tab for tab in _tabs(db, agent.swarm_id) if tab.process == process]
    if process and opened:
        _close(opened)
        _end_leftovers(db, [agent], {process})
        launch_table.remove_tab(db, process)
    elif process:
        labels.remove(agent)
        end_program(process)
    return Stopped(agent.name, agent.swarm, held)


def _end_leftovers(db: Database, agents: list[Agent], closed: set[str]) -> None:
    """Of those whose processes are among `closed`. Their keepers do this too, a moment later."""
    launches = (launch_table.find(db, agent) for agent in agents)
    exits.end_leftovers(last for last in launches if last and last.process in closed)


def _require_stoppable(db: Database, agent: Agent) -> None:
    """Refuse a member unless it has a process that is certainly its own, or needs none ended."""
    binding = agent.binding
    remove = f"To remove only the member: swarm reap --name {agent.name} --force"
    if not binding.host and binding.mode is not Mode.AGENT:
        raise Invalid(f'"{agent.name}" is not an agent on this machine. {remove}')
    if binding.process and processes.is_running(binding.process) is None:
        raise Conflict(f'"{agent.name}" cannot be stopped: {_UNSEEN}.')
    if not binding.process and binding.session and not probes.dead_among(db, [agent]):
        raise Conflict(
            f'"{agent.name}" shares its process with other sessions. End it in its window. {remove}'
        )


def end_program(process: str) -> None:
    """End an agent's program, and leave its tab open."""
    _close([_Tab("", process, None, occupant=process, running=True)])


def note_ended_turns(db: Database, agents: list[Agent]) -> None:
    """Record the end of turns that no hook has reported, so that a resume does not take them up."""
    in_turn = [agent for agent in agents if agent.hooked and agent.activity is not State.IDLE]
    for agent, state in zip(in_turn, probes.states(db, in_turn), strict=True):
        if state is State.IDLE:
            agent_table.set_activity(db, agent, State.IDLE)


def _await_couriers(db: Database, former_members: list[Agent]) -> None:
    """Each courier sees that its member has left, and frees its lock as it exits."""
    deadline = time.monotonic() + _EXIT_WAIT
    for agent in former_members:
        with locks.holding(dispatch.courier_lock(db.home, agent.id), deadline - time.monotonic()):
            pass


def _remove_worktrees(db: Database, swarm: Swarm) -> removal.Removed:
    try:
        trees = Worktrees.nearest(swarm, team_table.load(db, swarm.id).base)
    except (NotFound, Invalid):  # there is no repository, or it has no commit
        return removal.Removed()
    return clear_worktrees(db, swarm, trees)


def clear_worktrees(
    db: Database, swarm: Swarm, trees: Worktrees, *, only_landed: bool = False
) -> removal.Removed:
    """Remove those that no living member has, and that hold nothing of their own."""
    with trees.locked():  # a member who is spawned from now on waits for its worktree
        members = [agent for agent in agent_table.members(db, swarm.id) if agent.binding.is_local]
        dead = probes.dead_among(db, members)
        in_use = [agent.name for agent in members if agent not in dead]
        known = [
            tree.name for tree in trees.every() if agent_table.by_name(db, swarm.id, tree.name)
        ]
        return removal.remove_spent(trees, known=known, in_use=in_use, only_landed=only_landed)


def _tabs(db: Database, swarm_id: int) -> list[_Tab]:
    tabs = []
    for name, process, pane in launch_table.tabs_in(db, swarm_id):
        occupant = process
        if processes.is_running(process) is False:
            occupant = launch_table.keeper_of(db, process) or process
        tabs.append(_Tab(name, process, pane, occupant, processes.is_running(occupant)))
    return tabs


def _close(tabs: list[_Tab]) -> None:
    """Hang up on the agents, and end whatever of theirs outlasts that."""
    family: list[psutil.Process] = []
    for tab in tabs:
        with suppress(psutil.Error):
            agent = psutil.Process(processes.pid_of(tab.occupant))
            if not processes.is_running(tab.occupant):
                continue  # it has ended meanwhile, and the pid may be another's
            own = [agent, *filter(_is_the_agents_own, agent.children(recursive=True))]
            family += own
            if not _hang_up(tab.pane):
                _tidy_terminal(agent.pid)
                _signal(own, signal.SIGTERM)  # a script around the program may not pass it on
    deadline = time.monotonic() + _EXIT_WAIT
    while family and time.monotonic() < deadline:
        time.sleep(0.05)
        family = [each for each in family if each.is_running() and processes.look(each.pid)]
    _signal(family, signal.SIGKILL)


def _tidy_terminal(pid: int) -> None:
    """Undo an agent's modes, as not every host does on a signal, before a shell prints there."""
    with suppress(OSError):
        tty.write(processes.tty_path(pid) or "", tty.PLAIN_INPUT + tty.MAIN_SCREEN)


def _signal(family: list[psutil.Process], number: signal.Signals) -> None:
    for process in family:
        with suppress(psutil.Error):
            process.send_signal(number)


def _hang_up(pane: Pane | None) -> bool:
    """Close the pane, and return whether its terminal could."""
    if not pane:
        return False
    try:
        terminals.of(pane).require(ArrangesTabs).close(pane)
    except TransportError:
        return False
    return True


def _is_the_agents_own(child: psutil.Process) -> bool:
    """In a tab of the user's, what has a session of its own may be a daemon that serves others."""
    return processes.tty_path(child.pid) is not None
