"""Dealing with one member's program, from wherever the caller is."""

import time
from collections.abc import Callable

from swarm_bus import terminals
from swarm_bus.delivery import dispatch, gate, mailbox, probes
from swarm_bus.errors import Conflict, Invalid, SwarmError, WaitTimeout
from swarm_bus.hosts import HOSTS
from swarm_bus.identity.scope import Scope
from swarm_bus.launch import spawn, stop, token_limit
from swarm_bus.launch.runner_files import RunnerFiles
from swarm_bus.members import approvals, panes
from swarm_bus.model import Spawned, State, Stopped
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, agent_table, launch_table, team_table
from swarm_bus.store.team_table import TeamSettings
from swarm_bus.system import locks, log
from swarm_bus.terminals.base import Focuses, ReadsAndTypes

_INTERRUPT_WAIT = 10.0
_STOP_WAIT = 10.0
_KEY_WAIT = 1.0  # for the host to take the key. It may end the turn only once its hook has ended.
_BETWEEN_ESCAPES = 0.3  # two that come together are read as one key


class Control:
    """`Bus.control`."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._db = scope.db

    def stop(self, name: str) -> Stopped:
        """End a member's program and its membership. A tab that swarm opened is closed."""
        self._scope.refuse_empty_names()
        return stop.stop(self._db, self._scope.member_here(name))

    def restart(self, name: str, *, fresh: bool = False) -> Spawned:
        """Start a member again as swarm last did, whether it is running, dead or stopped.

        It has its tasks and, unless `fresh` is set, its conversation.
        """
        self._scope.refuse_empty_names()
        agent = self._scope.member_or_former(name)
        own_pane = self._scope.caller.binding().pane
        return spawn.await_outcome(self._db, spawn.restart(self._db, agent, fresh, own_pane))

    def interrupt(self, name: str) -> bool:
        """End a member's turn, as Escape does. Returns False if it was in none.

        The member then stays stopped until it gets new mail or a prompt.
        """
        return interrupt(self._db, self._scope.member_here(name))

    def focus(self, name: str) -> str | None:
        """Bring a member's tab to the front. If no window shows it, returns a command that will."""
        agent = self._scope.member_here(name)
        pane = panes.pane_of(agent)
        attach = terminals.of(pane).require(Focuses).focus(pane)
        approvals.reveal_dialog(self._db, agent)
        return attach

    def set_max_tokens(self, limit: int) -> None:
        """Change the team's limit, until `up` next reads it from the team file."""
        if limit < 1:
            raise Invalid("max_tokens has to be above 0.")
        self._change_settings(lambda settings: settings._replace(max_tokens=limit))

    def set_max_cost(self, dollars: float) -> None:
        """Like `set_max_tokens`."""
        if not 0 < dollars < float("inf"):
            raise Invalid("max_cost has to be above 0.")
        self._change_settings(lambda settings: settings._replace(max_cost=dollars))

    def _change_settings(self, change: Callable[[TeamSettings], TeamSettings]) -> None:
        swarm_id = self._scope.swarm().id
        with self._db.write():
            team_table.save(self._db, swarm_id, change(team_table.load(self._db, swarm_id)))


def interrupt(db: Database, agent: Agent) -> bool:
    """Have the turn ended, and wait until it has. Returns False if the member was in none."""
    end_turn = _ask_runner if agent.binding.has_runner else press_escape
    with mailbox.locked(db, agent, _INTERRUPT_WAIT):
        was_in_turn = end_turn(db, agent)
        if was_in_turn:
            mailbox.keep_for_next_turn(db, agent)
    if was_in_turn:
        _await_rest(db, agent)
    return was_in_turn


def _ask_runner(db: Database, agent: Agent) -> bool:
    """A request for approval ends with the turn, unanswered. Returns False if there is no turn."""
    state = gate.state_of(probes.observe(db.home, agent).facts)
    if state is State.GONE:
        raise Conflict(f'"{agent.name}" is not running. See: swarm transcript {agent.name}')
    last = launch_table.find(db, agent)
    if state not in (State.BUSY, State.BLOCKED) or not last or not last.start_file:
        return False
    RunnerFiles(last.start_file).interrupt()
    return True


def stop_at_limit(db: Database, agent: Agent) -> None:
    """End a turn at the team's limit. A runner sees the notice, and does that itself.

    Where no key can be pressed, a program that swarm has started is ended. It can be resumed.
    """
    token_limit.note_stop(db, agent)
    if agent.binding.has_runner:
        return
    # Two Escapes in a row mean something else, and calls that run side by side end together.
    with locks.holding(db.home.lock(f"stop-{agent.id}"), _STOP_WAIT) as held:
        try:
            if held and press_escape(db, agent):
                time.sleep(_KEY_WAIT)
                agent_table.set_activity(db, agent, State.IDLE)  # a host may run no hook for it
        except SwarmError as error:
            log.write(db.home, f"stopping {agent.name} at the limit: {error}")
            last = launch_table.find(db, agent)
            if last and last.process and last.process == agent.binding.process:
                stop.end_program(last.process)


def press_escape(db: Database, agent: Agent) -> bool:
    """Press Escape in a member's turn. Returns False if it is in none."""
    binding, facts = probes.observe(db.home, agent)
    if not binding.host:
        raise Invalid(f'"{agent.name}" is not an agent, and has no turn to interrupt.')
    state = gate.state_of(facts)
    if state is State.GONE:
        raise Conflict(f'"{agent.name}" is not running. See: swarm read {agent.name}')
    if state is State.BLOCKED:
        raise Conflict(
            f'"{agent.name}" is waiting on a dialog, which Escape would answer. '
            f"See `swarm alerts`, or go there: swarm focus {agent.name}"
        )
    if state not in (State.BUSY, State.UNKNOWN):
        return False
    pane = panes.pane_of(agent)
    terminal = terminals.of(pane).require(ReadsAndTypes)
    obstacle = gate.escape_obstacle(facts)
    if obstacle:
        raise Conflict(f"No key was pressed: {obstacle}. Go there: swarm focus {agent.name}")
    terminal.escape(pane)
    for _ in range(1, HOSTS[binding.host].screens.escapes):
        time.sleep(_BETWEEN_ESCAPES)
        if not gate.escape_obstacle(probes.observe(db.home, agent).facts):
            terminal.escape(pane)
    return True


def _await_rest(db: Database, agent: Agent) -> None:
    """A host may run no hook when a turn is interrupted, so its end is recorded here."""
    deadline = time.monotonic() + _INTERRUPT_WAIT
    while not _has_left_turn(db, agent):
        if time.monotonic() > deadline:
            raise WaitTimeout(
                f'"{agent.name}" has not stopped. To end it for certain: swarm restart {agent.name}'
            )
        time.sleep(spawn.POLL)
    with db.write():
        now = agent_table.reload(db, agent.id)
        if now.hooked and now.activity_at == agent.activity_at:
            agent_table.set_activity(db, now, State.IDLE)
    dispatch.now(db, [agent.id])


def _has_left_turn(db: Database, agent: Agent) -> bool:
    """New mail may have begun its next turn already, of which its hooks then tell."""
    now = agent_table.reload(db, agent.id)
    if now.binding.has_runner:  # whose hooks may go on reporting until the turn has ended
        last = launch_table.find(db, now)
        return not (last and last.start_file and RunnerFiles(last.start_file).interruption.exists())
    if now.activity_at != agent.activity_at:
        return True
    facts = probes.observe(db.home, agent).facts
    return gate.state_of(facts._replace(hooked=None)) not in (State.BUSY, State.UNKNOWN)
