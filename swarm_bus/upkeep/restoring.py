"""Bringing a backup back, in place of whatever its swarm holds now."""

import os

from swarm_bus.delivery import mailbox
from swarm_bus.errors import StorageError
from swarm_bus.members import life
from swarm_bus.model import Backup, Removal, Restored, Swarm
from swarm_bus.store import (
    Database,
    agent_table,
    backup_files,
    backups,
    event_table,
    markers,
    swarm_rows,
    swarm_table,
    tokens,
)
from swarm_bus.store.backup_files import BackupFile
from swarm_bus.upkeep import removing


def available(db: Database) -> list[Backup]:
    """The backups, the newest first. One that cannot be read hides no other."""
    found = []
    for file in backup_files.every(db.home):
        try:
            found.append(backups.describe(file))
        except StorageError as error:
            found.append(Backup(file.name, file.label, file.saved_at, {}, error=str(error)))
    return found


def preview(db: Database, file: BackupFile) -> Restored:
    """What `restore` would do."""
    backup = backups.describe(file)
    current = _swarm_in_the_way(db, file)
    if not current:
        return Restored(backup, None)
    replaced = removing.preview(db, current, whole=False)
    is_undoing = removing.unfinished_backup(db, current) == file
    if replaced.tokens or (removing.matters(replaced) and not is_undoing):
        return Restored(backup, replaced)
    return Restored(backup, None)


def restore(db: Database, file: BackupFile) -> Restored:
    """Put the backup's rows back, and delete its file."""
    current = _swarm_in_the_way(db, file)
    replaced = _make_way(db, current, file) if current else None
    backup = backups.describe(file)
    kept = f", and what it held is in {replaced.backup}" if replaced else ""
    state = f'Swarm "{backup.swarm}" is partly restored{kept}'
    advice = f"{state}. To finish: swarm restore {file.name}"
    with removing.noting(advice), backups.reading(file) as saved:
        db.write_in_turns(saved.put_back(db))
        tokenless = _revive(db, saved.swarm_id)
    os.unlink(file.path)
    if replaced:
        [replaced] = removing.expire_older(db.home, [replaced])
    return Restored(backup, replaced, tokenless)


def _swarm_in_the_way(db: Database, file: BackupFile) -> Swarm | None:
    """The swarm that now has the backup's name. A backup that cannot return is refused."""
    with backups.reading(file, upgrade=True) as saved:
        saved.count()  # finds damage before anything has made way
        current = swarm_table.find(db, saved.swarm_name)
        if current:
            removing.require_unlinked(db, current)
        saved.require_free_ids(db, current.id if current else None)
    return current


def _make_way(db: Database, current: Swarm, file: BackupFile) -> Removal | None:
    """Remove what the swarm holds, and return that if it went to a backup of its own.

    A swarm that was made anew under the name has another id, and so goes whole. Its tabs stay
    open, so their rows pass to the restored swarm, whose `down` can close them.
    """
    with backups.reading(file) as saved:
        restored_id = saved.swarm_id
    swarm_rows.pass_on_outliving(db, current.id, restored_id)
    removal = removing.remove(db, current, whole=current.id != restored_id)
    return None if removal.backup in (None, file.name) else removal


def _revive(db: Database, swarm_id: int) -> tuple[str, ...]:
    """Set restored members going, and name the endpoints that cannot go on without a token."""
    tokenless = []
    with db.write():
        for agent in agent_table.members(db, swarm_id):
            if agent.binding.details.get("token_file") and not tokens.load(db.home, agent):
                life.suspend(db, agent)
                tokenless.append(agent.name)
            elif agent.binding.process and mailbox.wants_waking(db, agent):
                agent_table.set_due(db, agent.id, True)
        markers.sync(db)
        markers.flag_leases(db)
        event_table.record(db, swarm_id, "restore")
    return tuple(tokenless)
