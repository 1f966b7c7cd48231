"""The tabs in which an agent that swarm started still runs. They outlast a reset or delete."""

from contextlib import suppress

from swarm_bus.core.limits import name_key
from swarm_bus.errors import Conflict, StorageError
from swarm_bus.model import Swarm
from swarm_bus.store import Database, backup_files, tab_table
from swarm_bus.system import processes


def is_running(process: str) -> bool | None:
    """None where that cannot be told from here."""
    try:
        return processes.find(process) is not None
    except OSError:
        return None


def names(db: Database, swarm: Swarm) -> tuple[str, ...]:
    """The members that the swarm's open tabs were opened for."""
    return tuple(tab.name for tab in tab_table.in_swarm(db, swarm.id) if is_running(tab.process))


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
