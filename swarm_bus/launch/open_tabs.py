"""The tabs in which an agent that swarm started still runs. They outlast a reset or delete."""

import time
from collections.abc import Iterable
from contextlib import suppress

from swarm_bus.errors import Conflict, StorageError
from swarm_bus.launch.endings import Cause, cause_of
from swarm_bus.model import Swarm
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, backup_files, launch_table
from swarm_bus.store.launch_table import LastLaunch
from swarm_bus.system.processes import is_running
from swarm_bus.util.limits import name_key


def names(db: Database, swarm: Swarm) -> tuple[str, ...]:
    """The members that the swarm's open tabs were opened for."""
    return tuple(tab.name for tab in launch_table.tabs_in(db, swarm.id) if is_running(tab.process))


def reusable(last: LastLaunch) -> str | None:
    """The ticket file of a member's tab, if that tab would start another agent from it."""
    is_closing = last.status is not None and cause_of(last.status) is not Cause.CRASHED
    return last.ticket if is_running(last.keeper) and not is_closing else None


def last_word(db: Database, agent: Agent, patience: float) -> LastLaunch | None:
    """The launch of a dead member's program, once its tab has had time to record the ending."""
    deadline = time.monotonic() + patience
    while True:
        last = launch_table.find(db, agent)
        if not last or not last.process or agent.binding.process not in (None, last.process):
            return None
        if last.status is not None or time.monotonic() > deadline:
            return last
        if not is_running(last.keeper):
            return launch_table.find(db, agent)  # it may have written just before it ended
        time.sleep(0.02)


def end_leftovers(launches: Iterable[LastLaunch | None]) -> None:
    """End whatever these members' programs have left running, such as a server."""
    from swarm_bus.system import children  # which would delay every start

    started = [last for last in launches if last and last.ticket]
    worktrees = [last.folder or "" for last in started if last.recipe.order.get("worktree")]
    if started:
        children.end_marked([last.ticket or "" for last in started], list(filter(None, worktrees)))


def require_closed(db: Database, swarm: Swarm, name: str) -> None:
    """Refuse to start a second agent under a name, beside one that is no longer a member."""
    if name_key(name) in map(name_key, names(db, swarm)):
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
