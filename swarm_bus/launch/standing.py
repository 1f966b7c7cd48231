"""The launcher for members of a standing team who have no tab.

Each has a runner, and one background process for the swarm is their keeper (`runner_keeper`). It is
wanted for as long as the person's variables are kept for it. Run as a program, this becomes it.
"""

import os
import time
from collections.abc import Callable, Mapping
from hashlib import sha256
from typing import TYPE_CHECKING

from swarm_bus import terminals
from swarm_bus.delivery import dispatch
from swarm_bus.errors import NotFound
from swarm_bus.identity.scope import Scope
from swarm_bus.launch import deputy
from swarm_bus.launch.launcher import START_FILES, Launcher, StartFile
from swarm_bus.launch.spec import MemberSpec, needs_runner
from swarm_bus.launch.tabs import Tabs
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, agent_table, launch_table
from swarm_bus.system import background, locks, programs
from swarm_bus.system.paths import Home
from swarm_bus.util.limits import name_key
from swarm_bus.util.secrets import without_forge

if TYPE_CHECKING:
    from swarm_bus.hosts.base.commands import Options

_EXIT_WAIT = 10.0
_POLL = 0.05


class Standing(Launcher):
    """`env` is that of whoever asks. The team gets it only if it has none yet."""

    terminal = launch_table.STANDING

    def __init__(self, db: Database, env: Mapping[str, str]) -> None:
        self._db = db
        self._env = env

    def add_arguments(
        self, agent: Agent, start: StartFile, options: Callable[[], "Options"]
    ) -> StartFile:
        return start.for_runner(agent)

    def path_for(self, home: Home, agent: Agent) -> str:
        return start_file_of(home, agent)

    def open(self, agent: Agent, path: str) -> None:
        db = self._db
        job = dispatch.keeper_for(agent.swarm_id)
        with db.write():
            if deputy.variables(db.home, job) is None:
                _keep_variables(db, agent.swarm_id, self._env)
        background.ensure(db.home, job)


def launcher_for(scope: Scope, spec: MemberSpec, terminal: str) -> Launcher:
    """Where `--terminal` puts this member. Unless it says, one with no terminal stays so."""
    db = scope.db
    terminal = terminal.lower()
    holder = agent_table.find(db, scope.swarm_name(), spec.name) if spec.name else None
    is_standing = holder and not holder.left_at and launch_table.is_standing(db, holder)
    if terminal == terminals.NONE or (terminal == "auto" and is_standing) or needs_runner(spec):
        return Standing(db, scope.caller.env)
    try:
        return Tabs.for_caller(scope, terminal)
    except NotFound as error:
        raise NotFound(f"{error} To do without a terminal, add --terminal none.") from None


def members(db: Database, swarm_id: int) -> list[Agent]:
    """Those whom the swarm's keeper looks after, dead or alive."""
    agents = agent_table.members(db, swarm_id)
    return [agent for agent in agents if launch_table.is_standing(db, agent)]


def start_file_of(home: Home, agent: Agent) -> str:
    """It is always the same, so that a new keeper knows where to look."""
    return f"{start_files_of(home, agent.swarm_id)}{agent.id}.json"


def start_files_of(home: Home, swarm_id: int) -> str:
    """How the paths of a swarm's start files begin."""
    return os.path.join(home.folder(START_FILES), f"standing-{swarm_id}-")


def up_lock(home: Home, swarm: str) -> str:
    """The path of the lock that is held by whoever starts a team's missing members."""
    digest = sha256(os.fsencode(name_key(swarm))).hexdigest()  # a name may be too long for a file
    return home.lock(f"up-{digest[:16]}")


def renew_variables(scope: Scope, swarm_id: int) -> None:
    """If the person calls, give their variables to the members that start from now on."""
    db = scope.db
    job = dispatch.keeper_for(swarm_id)
    if deputy.variables(db.home, job) is not None and not scope.sign_of_agent():
        with db.write():
            _keep_variables(db, swarm_id, scope.caller.env)


def _keep_variables(db: Database, swarm_id: int, env: Mapping[str, str]) -> None:
    kept = without_forge(env)
    kept.pop(programs.MARK, None)  # or the keeper would end with the member that asked for it
    deputy.keep_variables(db.home, dispatch.keeper_for(swarm_id), kept)


def await_end(db: Database, swarm_id: int) -> None:
    """Once the keeper has no member, wait until it has cleared up, even if it had been killed."""
    job = dispatch.keeper_for(swarm_id)
    deadline = time.monotonic() + _EXIT_WAIT
    while deputy.variables(db.home, job) is not None or locks.is_held(job.lock(db.home)):
        if members(db, swarm_id) or time.monotonic() > deadline:
            return
        dispatch.revive_keepers(db.home)
        time.sleep(_POLL)


if __name__ == "__main__":
    background.serve(
        dispatch.keeper_for, lambda worker: deputy.become(worker, "swarm_bus.launch.runner_keeper")
    )
