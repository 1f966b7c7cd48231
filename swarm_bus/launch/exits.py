"""How a member's program ended. It is recorded and read here, whichever launcher ran it."""

import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple

from swarm_bus.errors import SwarmError
from swarm_bus.launch.spec import MemberSpec
from swarm_bus.members import panes
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, agent_table, event_table, launch_table, run_table
from swarm_bus.store.launch_table import LastLaunch
from swarm_bus.system import processes

_RECORD_WAIT = 3.0
_KEPT_LINES = 200
_SWAP = 8.0  # by then, a program that was told to end has made way for the next


class Cause(StrEnum):
    CRASHED = "crashed"
    EXITED = "exited"  # by itself, or on a person's Ctrl-C
    CLOSED = "closed"  # with its tab, its terminal or the machine
    UNKNOWN = "unknown"  # swarm did not start it, or it has not ended


class Ending(NamedTuple):
    cause: Cause
    detail: str
    """Completes a sentence that begins with the member's name."""
    should_restart: bool = False
    at: float | None = None


def record(db: Database, path: str, status: int, said: str | None = None) -> Agent | None:
    """For a keeper: the process that it started from this file has ended. Clear up after it.

    Returns the member, unless there is none to record it for, or it was ended for a restart.
    What a runner last `said` stands for its screen.
    """
    agent = member_of(db, path)
    if not agent:
        return None
    is_restart = agent.binding.is_reserved
    if not is_restart:
        screen = said or _last_screen(db, agent)
        with db.write():
            if member_of(db, path):
                launch_table.end(db, agent, status, screen)
                event_table.record(db, agent.swarm_id, "exit", name=agent.name, status=status)
    end_leftovers([launch_table.find(db, agent)])
    return None if is_restart else agent


def member_of(db: Database, path: str) -> Agent | None:
    """The member that last started from this file, unless it has left or runs elsewhere now."""
    agent_id = launch_table.started_from(db, path)
    agent = agent_table.by_id(db, agent_id) if agent_id else None
    last = launch_table.find(db, agent) if agent else None
    if not agent or not last or agent.left_at:
        return None
    return agent if agent.binding.is_reserved or agent.binding.process == last.process else None


def _last_screen(db: Database, agent: Agent) -> str | None:
    if not agent.binding.has_runner:
        with suppress(SwarmError):  # not every terminal can be read
            return panes.read_live(db, agent, _KEPT_LINES)
    return None


def end_leftovers(launches: Iterable[LastLaunch | None]) -> None:
    """End whatever these members' programs have left running, such as a server."""
    from swarm_bus.system import children  # which would delay every start

    started = [last for last in launches if last and last.start_file]
    worktrees = [last.folder or "" for last in started if last.settings.spec.get("worktree")]
    if started:
        children.end_marked(
            [last.start_file or "" for last in started], list(filter(None, worktrees))
        )


def of(db: Database, agent: Agent) -> Ending:
    """How the program of a dead member ended. If it has only just, this waits a moment."""
    last = launch_table.find(db, agent)
    if last and was_cut_short(agent, last):
        return Ending(Cause.CRASHED, "was being started again", True, agent.reserved_at + _SWAP)
    last = await_status(db, agent)
    if not last:
        return Ending(Cause.UNKNOWN, "has ended")
    may_restart = MemberSpec(**last.settings.spec).restart
    is_needed = may_restart and is_in_run_in_tabs(db, agent)
    if last.status is None:
        if last.settings.is_standing:  # the next keeper starts it again
            return Ending(Cause.UNKNOWN, "ended with its keeper", should_restart=True)
        if processes.is_running(last.keeper) is False:
            return Ending(Cause.CLOSED, "ended with its tab", is_needed)
        return Ending(Cause.UNKNOWN, "has ended")
    if _was_declined(agent, last):
        return Ending(Cause.EXITED, "was refused at a dialog as it started", at=last.ended_at)
    cause = cause_of(last.status)
    should_restart = {Cause.CRASHED: may_restart, Cause.CLOSED: is_needed}.get(cause, False)
    return Ending(cause, describe(last.status), should_restart, last.ended_at)


def was_cut_short(agent: Agent, last: LastLaunch) -> bool:
    """Of a dead member: whether whoever was replacing its program has died before that was done."""
    return agent.binding.is_reserved and last.status is None and bool(waiting_file(last))


def is_in_run_in_tabs(db: Database, agent: Agent) -> bool:
    """Such a run outlasts its tabs and its terminal."""
    run = run_table.running_in(db, agent.swarm_id)
    if not run or run.request.place is not run_table.Place.TABS:
        return False
    return agent.name in run_table.answers(db, run.id)


def _was_declined(agent: Agent, last: LastLaunch) -> bool:
    """A host exits with an error when its user says no to a first-run dialog, as to trusting it."""
    never_ran = not agent.hooked and not agent.binding.session
    return last.status == 1 and never_ran and agent.binding.began_on_dialog


def await_status(db: Database, agent: Agent) -> LastLaunch | None:
    """The launch of a dead member's program, once its keeper has had time to record the ending."""
    deadline = time.monotonic() + _RECORD_WAIT
    while True:
        last = launch_table.find(db, agent)
        if not last or not last.process or agent.binding.process not in (None, last.process):
            return None
        if last.status is not None or time.monotonic() > deadline:
            return last
        if not processes.is_running(last.keeper):
            return launch_table.find(db, agent)  # it may have written just before it ended
        time.sleep(0.02)


def waiting_file(last: LastLaunch) -> str | None:
    """A member's start file, if its keeper would start another process from it."""
    if last.settings.is_standing:  # any command starts that keeper again
        return last.start_file
    is_closing = last.status is not None and cause_of(last.status) is not Cause.CRASHED
    return last.start_file if processes.is_running(last.keeper) and not is_closing else None


def cause_of(status: int) -> Cause:
    """What an exit status, or a negated signal, means. A shell adds 128 to a signal."""
    if status in (0, -signal.SIGINT, 128 + signal.SIGINT):
        return Cause.EXITED
    if status in (-signal.SIGHUP, 128 + signal.SIGHUP):
        return Cause.CLOSED
    return Cause.CRASHED


def describe(status: int) -> str:
    if status < 0:
        return f"was killed by signal {-status}"
    return f"exited with status {status}" if status else "exited"
