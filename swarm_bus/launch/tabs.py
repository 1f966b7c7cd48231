"""Running members in the tabs of a terminal.

A tab's first process is `keeper`. When an agent has ended, that runs this module, with the start
file and the agent's exit status as its arguments.
"""

import os
import signal
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from swarm_bus import terminals
from swarm_bus.delivery import dispatch
from swarm_bus.errors import Conflict, StorageError, SwarmError
from swarm_bus.hosts import HOSTS
from swarm_bus.hosts.base.commands import Options
from swarm_bus.identity.scope import Scope
from swarm_bus.launch import exits, keeper
from swarm_bus.launch.launcher import FAILED, Launcher, StartFile, anonymous, home_of
from swarm_bus.members import panes
from swarm_bus.model import Swarm
from swarm_bus.model.agent import Agent, Pane
from swarm_bus.store import Database, backup_files, launch_table
from swarm_bus.store.launch_table import LastLaunch
from swarm_bus.system import log, programs
from swarm_bus.system.processes import is_running
from swarm_bus.terminals.base import Opened, OpensTabs, ReadsAndTypes, Tab
from swarm_bus.util.limits import name_key
from swarm_bus.util.secrets import without_forge
from swarm_bus.util.text import one_line

_POLL = 0.2
_LINGER = 5  # where nothing can be recorded, the tab stays for a moment, to be read


class Tabs(Launcher):
    """New tabs open `beside` a pane, if one is given. `env` is that of whoever asks for them."""

    def __init__(
        self, terminal: str, server: str, beside: Pane | None, env: Mapping[str, str]
    ) -> None:
        self.terminal = terminal
        self.server = server
        self._beside = beside
        self._env = env

    @classmethod
    def for_caller(cls, scope: Scope, terminal: str) -> "Tabs":
        """In the terminal that `--terminal` means for this caller."""
        server, beside = panes.server_for(scope, terminal)
        return cls(terminals.name_of(server), server.server, beside, scope.caller.env)

    def add_arguments(
        self, agent: Agent, start: StartFile, options: Callable[[], Options]
    ) -> StartFile:
        host = HOSTS.get(agent.binding.host or "")
        if not host:
            return start
        wanted = options()._replace(prompt=start.prompt, resume=start.session)
        line = host.commands.interactive(wanted)
        return start._replace(argv=[*start.argv, *line.arguments], env=line.added_to(start.env))

    def open(self, agent: Agent, path: str) -> Opened:
        env = without_forge(anonymous(self._env))
        env.pop(programs.MARK, None)  # or the tab would end with the member that asks for it
        command = programs.own(keeper.__name__, path)
        title = f"{agent.swarm}/{agent.name}"
        tab = Tab(command, title, self._beside, f"swarm-{agent.swarm}", env)
        return terminals.kind(self.terminal)(self.server).require(OpensTabs).open(tab)

    def can_wake_unprompted(self) -> bool:
        return issubclass(terminals.kind(self.terminal), ReadsAndTypes)

    def can_reuse(self, last: LastLaunch) -> bool:
        return last.settings.server == self.server


# The tabs in which an agent still runs. They outlast a reset or a delete.


def open_for(db: Database, swarm: Swarm) -> tuple[str, ...]:
    """The members that the swarm's open tabs were opened for."""
    return tuple(tab.name for tab in launch_table.tabs_in(db, swarm.id) if is_running(tab.process))


def require_closed(db: Database, swarm: Swarm, name: str) -> None:
    """Refuse to start a second agent under a name, beside one that is no longer a member."""
    if name_key(name) in map(name_key, open_for(db, swarm)):
        raise Conflict(
            f"{name}'s tab is still open. Close it, or run `swarm down --swarm {swarm.name}`. "
            f"If the swarm was reset, `swarm restore {swarm.name}` brings its members back."
        )
    for file in backup_files.of_swarm(db.home, swarm.name):
        if name_key(name) in map(name_key, _names_in_backup(file)):
            raise Conflict(
                f"{name}'s tab is still open, from before the swarm was deleted. Close it, or "
                f"bring its member back: swarm restore {file.name}"
            )


def _names_in_backup(file: backup_files.BackupFile) -> list[str]:
    from swarm_bus.store import backups

    with suppress(StorageError), backups.reading(file) as saved:  # a damaged one stops no team
        return [name for name, process in saved.tab_processes() if is_running(process)]
    return []


# What runs in a tab after its agent.


def main() -> None:
    path = sys.argv[1]
    status = int(sys.argv[2])
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    home = home_of(path)
    if not os.path.exists(home.database):
        return
    try:
        with Database(home) as db:
            _record_and_wait(db, path, status)
    except SwarmError as error:
        log.write(home, f"recording how an agent ended: {error}")
        time.sleep(_LINGER)


def _record_and_wait(db: Database, path: str, status: int) -> None:
    """After a crash, hold the tab open until the member is started again or is no longer one."""
    if status == FAILED and not exits.member_of(db, path):
        time.sleep(_LINGER)
        return
    agent = exits.record(db, path, status)
    if agent:
        dispatch.revive_supervisors_and_links(db)  # no other command or hook may come
        if exits.cause_of(status) is not exits.Cause.CRASHED:
            return
        how = exits.describe(status)
        _show(f"{agent.name} {how}. Run `swarm restart {agent.name}`, or Ctrl-C.")
    while not os.path.exists(path) and exits.member_of(db, path):
        time.sleep(_POLL)


def _show(notice: str) -> None:
    """Write over the bottom row, so that nothing else moves."""
    width = os.get_terminal_size().columns or 80
    print(f"\x1b[999H\x1b[2K\x1b[7m{one_line(notice)[: width - 1]}\x1b[m", end="", flush=True)


if __name__ == "__main__":
    main()
