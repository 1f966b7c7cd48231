"""What a tab's keeper runs when its agent has ended: it records how, and keeps the last screen.

After a crash it holds the tab open, until the member is started again or is no longer one. Its
arguments are the tab's ticket file and the agent's status.
"""

import os
import signal
import sys
import time
from contextlib import suppress

from swarm_bus.delivery import dispatch
from swarm_bus.errors import SwarmError
from swarm_bus.launch import open_tabs, start
from swarm_bus.launch.endings import Cause, cause_of, describe
from swarm_bus.members import panes
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, agent_table, event_table, launch_table
from swarm_bus.system import log, processes
from swarm_bus.util.text import one_line

_KEPT_LINES = 200
_POLL = 0.2
_LINGER = 5  # where nothing can be recorded, the tab stays for a moment, to be read


def main() -> None:
    ticket = sys.argv[1]
    status = int(sys.argv[2])
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    home = start.home_of(ticket)
    keeper = processes.look(os.getppid())
    if not keeper or not os.path.exists(home.database):
        return
    try:
        with Database(home) as db:
            _see_out(db, keeper.key, ticket, status)
    except SwarmError as error:
        log.write(home, f"recording how an agent ended: {error}")
        time.sleep(_LINGER)


def _see_out(db: Database, keeper: str, ticket: str, status: int) -> None:
    agent = _member_in_tab(db, keeper)
    if not agent:
        if status == start.FAILED:
            time.sleep(_LINGER)
        return
    is_restart = agent.binding.is_reserved  # it was ended to be started again
    if not is_restart:
        _record(db, agent, keeper, status)
    open_tabs.end_leftovers([launch_table.find(db, agent)])
    if not is_restart:
        dispatch.revive_watchers(db)  # no other command or hook may come
        if cause_of(status) is not Cause.CRASHED:
            return
        _show(f"{agent.name} {describe(status)}. Run `swarm restart {agent.name}`, or Ctrl-C.")
    while not os.path.exists(ticket) and _member_in_tab(db, keeper):
        time.sleep(_POLL)


def _member_in_tab(db: Database, keeper: str) -> Agent | None:
    """The member that last ran in this tab, unless it has left or runs elsewhere now."""
    agent_id = launch_table.kept_by(db, keeper)
    agent = agent_table.by_id(db, agent_id) if agent_id else None
    last = launch_table.find(db, agent) if agent else None
    if not agent or not last or agent.left_at:
        return None
    return agent if agent.binding.is_reserved or agent.binding.process == last.process else None


def _record(db: Database, agent: Agent, keeper: str, status: int) -> None:
    screen = None
    with suppress(SwarmError):  # not every terminal can be read
        screen = panes.read_live(db, agent, _KEPT_LINES)
    with db.write():
        if _member_in_tab(db, keeper):
            launch_table.end(db, agent, status, screen)
            event_table.record(db, agent.swarm_id, "exit", name=agent.name, status=status)


def _show(notice: str) -> None:
    """Write over the bottom row, so that nothing else moves."""
    width = os.get_terminal_size().columns or 80
    print(f"\x1b[999H\x1b[2K\x1b[7m{one_line(notice)[: width - 1]}\x1b[m", end="", flush=True)


if __name__ == "__main__":
    main()
