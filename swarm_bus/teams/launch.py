"""What a spawned tab's keeper starts: it takes up the reserved name, and then becomes the agent.

Its one argument is a ticket file, so no name, folder or prompt passes through a shell or terminal.
"""

import json
import os
import sys
from collections.abc import Mapping
from typing import NamedTuple

from swarm_bus.errors import SwarmError
from swarm_bus.identity.caller import Caller, anonymous_session
from swarm_bus.members import life
from swarm_bus.store import Database, tab_table
from swarm_bus.store.tab_table import OpenedTab
from swarm_bus.system import processes
from swarm_bus.system.paths import Home

_OWN_VARIABLES = ("SWARM_AGENT_NAME", "SWARM_ID", "SWARM_NAME")


class Ticket(NamedTuple):
    """What to run, where, and under which reservation of a name."""

    agent_id: int
    joined_at: float
    argv: list[str]
    cwd: str
    env: dict[str, str]


def anonymous(env: Mapping[str, str]) -> dict[str, str]:
    """An environment without what says which member or agent session it came from."""
    variables = anonymous_session(env).items()
    return {name: value for name, value in variables if name not in _OWN_VARIABLES}


def _take_name(ticket: Ticket) -> None:
    me = processes.look(os.getpid())
    if not me:
        raise SwarmError("Its own process cannot be seen from here.")
    pane = Caller(os.environ, os.getpid()).pane_of(me)
    with Database(Home(ticket.env["SWARM_HOME"])) as db, db.write():
        agent = life.occupy(db, ticket.agent_id, ticket.joined_at, me.key, pane)
        tab_table.add(db, agent.swarm_id, OpenedTab(agent.name, me.key, pane))


def main() -> None:
    try:
        with open(sys.argv[1], "rb") as file:
            ticket = Ticket(**json.load(file))
        os.unlink(sys.argv[1])
        os.chdir(ticket.cwd)
        _take_name(ticket)
        env = {**anonymous(os.environ), **ticket.env, "PWD": ticket.cwd}
        os.execve(ticket.argv[0], ticket.argv, env)
    except (SwarmError, OSError) as error:
        sys.exit(f"swarm could not start the agent: {error}")


if __name__ == "__main__":
    main()
