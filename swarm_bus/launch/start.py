"""What a spawned tab's keeper starts: it takes up the reserved name, and then becomes the agent.

Its one argument is a ticket file, so no name, folder or prompt passes through a shell or terminal.
"""

import json
import os
import sys
from collections.abc import Mapping
from typing import NamedTuple

from swarm_bus.errors import SwarmError
from swarm_bus.hosts import HOSTS
from swarm_bus.hosts.base import Host
from swarm_bus.identity.caller import Caller, anonymous_session
from swarm_bus.members import life
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, agent_table, launch_table
from swarm_bus.store.launch_table import OpenedTab
from swarm_bus.system import processes
from swarm_bus.system.paths import Home

FAILED = 125
"""Its exit status when the agent could not be started."""
_OWN_VARIABLES = ("SWARM_AGENT_NAME", "SWARM_ID", "SWARM_NAME")


class Ticket(NamedTuple):
    """What to run, where, and under which reservation of a name."""

    agent_id: int
    reserved_at: float
    argv: list[str]
    cwd: str
    env: dict[str, str]
    session: str | None
    """The conversation that it resumes."""
    prompt: str | None = None
    """For a runner, which has no `argv`: the words of a turn that is to begin at once."""

    def write(self, path: str) -> None:
        """A tab that waits for this file never sees half of it."""
        with open(f"{path}.new", "w", encoding="utf-8") as file:
            json.dump(self._asdict(), file)
        os.rename(f"{path}.new", path)


def new_ticket_file(home: Home) -> str:
    return os.path.join(home.folder("tickets"), f"{os.urandom(8).hex()}.json")


def home_of(ticket_file: str) -> Home:
    return Home(os.path.dirname(os.path.dirname(ticket_file)))


def anonymous(env: Mapping[str, str]) -> dict[str, str]:
    """An environment without what says which member or agent session it came from."""
    variables = anonymous_session(env).items()
    return {name: value for name, value in variables if name not in _OWN_VARIABLES}


def redeem(path: str) -> Ticket:
    """Use up a ticket: this process becomes the member, in its folder and with its variables."""
    with open(path, "rb") as file:
        ticket = Ticket(**json.load(file))
    os.unlink(path)
    os.environ.update(ticket.env)
    host = HOSTS.get(_take_name(ticket, path).binding.host or "")
    os.chdir(ticket.cwd)
    return ticket._replace(env={**inherited(host), **ticket.env, "PWD": ticket.cwd})


def inherited(host: Host | None) -> dict[str, str]:
    """What a member gets of this process's variables. A host gets no other host's key."""
    keys = {name for each in HOSTS.values() for name in each.key_variables}
    foreign = keys - set(host.key_variables) if host else set()
    return {name: value for name, value in anonymous(os.environ).items() if name not in foreign}


def _take_name(ticket: Ticket, path: str) -> Agent:
    me = processes.look(os.getpid())
    keeper = processes.look(os.getppid())
    if not me or not keeper:
        raise SwarmError("Its own process cannot be seen from here.")
    pane = Caller(os.environ, os.getpid()).pane_of(me)
    with Database(home_of(path)) as db, db.write():
        agent = life.occupy(db, ticket.agent_id, ticket.reserved_at, me.key, pane, ticket.session)
        last = launch_table.find(db, agent)
        if last and last.process and last.keeper == keeper.key:
            launch_table.remove_tab(db, last.process)
        launch_table.add_tab(db, agent.swarm_id, OpenedTab(agent.name, me.key, pane))
        agent_table.set_cwd(db, agent, ticket.cwd)
        launch_table.occupy(db, agent, path, ticket.cwd, keeper.key)
    return agent


def main() -> None:
    try:
        ticket = redeem(sys.argv[1])
        os.execve(ticket.argv[0], ticket.argv, ticket.env)
    except (SwarmError, OSError) as error:
        print(f"swarm could not start the agent: {error}", file=sys.stderr)
        sys.exit(FAILED)


if __name__ == "__main__":
    main()
