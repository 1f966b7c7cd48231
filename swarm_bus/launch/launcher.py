"""What every launcher does, and the start file that says what a member is to run.

Run as a program on a start file, this module becomes the agent. So it imports little.
"""

import json
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from swarm_bus.errors import SwarmError
from swarm_bus.hosts import AGENTS, HOSTS
from swarm_bus.hosts.base import Host
from swarm_bus.identity.caller import Caller, anonymous_session
from swarm_bus.members import life
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, agent_table, launch_table
from swarm_bus.store.launch_table import LastLaunch, OpenedTab
from swarm_bus.system import processes
from swarm_bus.system.paths import Home
from swarm_bus.util.secrets import without_forge

if TYPE_CHECKING:
    from swarm_bus.hosts.base.commands import Options
    from swarm_bus.terminals.base import Opened

FAILED = 125
"""The exit status of a process that could not start the agent."""
START_FILES = "tickets"
"""Where the start files are, in the state folder."""
_OWN_VARIABLES = ("SWARM_AGENT_NAME", "SWARM_ID", "SWARM_NAME")


class StartFile(NamedTuple):
    """What to run, where, and under which reservation of a name.

    It travels as a file, so that no name, folder or prompt passes through a shell or a terminal.
    """

    agent_id: int
    reserved_at: float
    argv: list[str]
    cwd: str
    env: dict[str, str]
    session: str | None
    """The conversation that it resumes."""
    prompt: str | None = None
    """The words of a turn that is to begin at once."""

    def for_runner(self, agent: Agent) -> "StartFile":
        """A runner makes its host's command line itself, when a turn first needs it."""
        return self._replace(env=self.env | {"SWARM_NAME": agent.swarm})

    def write(self, path: str) -> None:
        """A keeper that waits for this file never sees half of it."""
        with open(f"{path}.new", "w", encoding="utf-8") as file:
            json.dump(self._asdict(), file)
        os.rename(f"{path}.new", path)


class Launcher(ABC):
    """One way to run members' programs.

    It gives each member a keeper: a process that waits for the member's start file, starts a child
    that calls `become_member`, and passes the child's exit status to `exits.record`.
    """

    terminal = ""
    """The kind of terminal that its members are in, if any."""
    server = ""
    """Which of that terminal's servers."""

    @abstractmethod
    def add_arguments(
        self, agent: Agent, start: StartFile, options: Callable[[], "Options"]
    ) -> StartFile:
        """Add to a start file whatever this way of running the program needs."""

    @abstractmethod
    def open(self, agent: Agent, path: str) -> "Opened | None":
        """Give the member a keeper for this start file. Return the tab, if one was opened."""

    def path_for(self, home: Home, agent: Agent) -> str:
        """Where the member's start file goes."""
        return os.path.join(home.folder(START_FILES), f"{os.urandom(8).hex()}.json")

    def can_wake_unprompted(self) -> bool:
        """Whether mail can wake an agent that has had no turn yet, and so may have no session."""
        return True

    def can_reuse(self, last: LastLaunch) -> bool:
        """Whether the keeper of that start, if it still waits, may serve a new one."""
        return False


def home_of(path: str) -> Home:
    """The state folder that a start file is in."""
    return Home(os.path.dirname(os.path.dirname(path)))


def become_member(path: str) -> StartFile:
    """Use up a start file, and take the member's name, folder and variables for this process."""
    with open(path, "rb") as file:
        start = StartFile(**json.load(file))
    os.unlink(path)
    os.environ.update(start.env)
    host = AGENTS.get(_take_name(start, path).binding.host or "")
    os.chdir(start.cwd)
    if host and start.session:
        host.await_release(os.environ, start.session)
    return start._replace(env={**inherited(host), **start.env, "PWD": start.cwd})


def _take_name(start: StartFile, path: str) -> Agent:
    me = processes.look(os.getpid())
    keeper = processes.look(os.getppid())
    if not me or not keeper:
        raise SwarmError("Its own process cannot be seen from here.")
    pane = Caller(os.environ, os.getpid()).pane_of(me)
    with Database(home_of(path)) as db, db.write():
        agent = life.occupy(db, start.agent_id, start.reserved_at, me.key, pane, start.session)
        last = launch_table.find(db, agent)
        if last and last.process and last.keeper == keeper.key:
            launch_table.remove_tab(db, last.process)
        launch_table.add_tab(db, agent.swarm_id, OpenedTab(agent.name, me.key, pane))
        agent_table.set_cwd(db, agent, start.cwd)
        launch_table.occupy(db, agent, path, start.cwd, keeper.key)
    return agent


def inherited(host: Host | None) -> dict[str, str]:
    """What a member gets of this process's variables: no forge's token, no other host's key."""
    keys = {name for each in HOSTS.values() for name in each.key_variables}
    is_known = host and (host.command or not host.speaks_acp)  # any other may need any key
    foreign = keys - set(host.key_variables) if host and is_known else set()
    env = without_forge(anonymous(os.environ))
    return {name: value for name, value in env.items() if name not in foreign}


def anonymous(env: Mapping[str, str]) -> dict[str, str]:
    """An environment without what says which member or agent session it came from."""
    variables = anonymous_session(env).items()
    return {name: value for name, value in variables if name not in _OWN_VARIABLES}


def main() -> None:
    try:
        start = become_member(sys.argv[1])
        os.execve(start.argv[0], start.argv, start.env)
    except (SwarmError, OSError) as error:
        print(f"swarm could not start the agent: {error}", file=sys.stderr)
        sys.exit(FAILED)


if __name__ == "__main__":
    main()
