"""Holding a team to its `max_tokens`: who may start under it, and stopping a turn at it."""

import time

from swarm_bus.core.agent import Agent
from swarm_bus.delivery import mailbox
from swarm_bus.errors import SwarmError
from swarm_bus.model import State
from swarm_bus.store import Database, agent_table, launch_table
from swarm_bus.system import locks, log

_STOPPED = "Your last turn was stopped, as the team had used its max_tokens. Go on from there."
_STOP_WAIT = 10.0
_KEY_WAIT = 1.0  # for the host to take the key. It may end the turn only once its hook has ended.


def note_stop(db: Database, agent: Agent) -> None:
    """Leave the member the notice that has it go on once the limit is raised."""
    with db.write():
        if not was_stopped(db, agent):
            mailbox.notify(db, agent, _STOPPED)


def was_stopped(db: Database, agent: Agent) -> bool:
    """Whether the member's last turn was stopped at the limit."""
    return any(each.body == _STOPPED for each in mailbox.messages_of(mailbox.unread(db, agent)))


def stop_turn(db: Database, agent: Agent) -> None:
    """End a member's turn from outside its host. A runner sees the notice, and does that itself.

    Where no key can be pressed, a program that swarm has started is ended. It can be resumed.
    """
    note_stop(db, agent)
    if agent.binding.has_runner:
        return
    from swarm_bus.teams import closing, control

    # Two Escapes in a row mean something else, and calls that run side by side end together.
    with locks.holding(db.home.lock(f"stop-{agent.id}"), _STOP_WAIT) as held:
        try:
            if held and control.press_escape(db, agent):
                time.sleep(_KEY_WAIT)
                agent_table.set_activity(db, agent, State.IDLE)  # a host may run no hook for it
        except SwarmError as error:
            log.write(db.home, f"stopping {agent.name} at max_tokens: {error}")
            last = launch_table.find(db, agent)
            if last and last.process and last.process == agent.binding.process:
                closing.end_program(last.process)
