"""Moving what a swarm holds to a backup, and bringing a backup back in its place.

A `whole` removal takes the swarm itself too. The caller holds the history lock.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager

from swarm_bus.delivery import mailbox
from swarm_bus.errors import Conflict, StorageError
from swarm_bus.launch.tabs import open_for
from swarm_bus.members import life
from swarm_bus.model import Backup, Removal, Restored, Swarm
from swarm_bus.store import (
    Database,
    agent_table,
    backup_files,
    backups,
    event_table,
    markers,
    secrets,
    swarm_table,
    tokens,
)
from swarm_bus.store.backup_files import BackupFile
from swarm_bus.system.paths import Home
from swarm_bus.terminals import labels


def preview_removal(db: Database, swarm: Swarm, *, whole: bool) -> Removal:
    """What `remove_each` would take."""
    _require_unlinked(db, swarm)
    counts = backups.count_rows(db, swarm.id, whole=whole)
    return Removal(swarm, counts, _token_holders(db, swarm), open_tabs=_lasting_tabs(db, swarm))


def remove_each(db: Database, swarms: Sequence[Swarm], *, whole: bool) -> list[Removal]:
    """Remove one after the other, and then make room for their backups."""
    for swarm in swarms:
        _require_unlinked(db, swarm)
    removals = []
    with ExitStack() as done:
        for swarm in swarms:
            removal = _remove(db, swarm, whole=whole)
            removals.append(removal)
            if removal.backup:
                done.enter_context(_naming_backup(swarm, removal.backup))
    return _expire_older(db.home, removals)


def every_backup(db: Database) -> list[Backup]:
    """The backups, the newest first. One that cannot be read hides no other."""
    found = []
    for file in backup_files.every(db.home):
        try:
            found.append(backups.describe(file))
        except StorageError as error:
            found.append(Backup(file.name, file.label, file.saved_at, {}, error=str(error)))
    return found


def preview_restore(db: Database, file: BackupFile) -> Restored:
    """What `restore` would do."""
    backup = backups.describe(file)
    current = _swarm_in_the_way(db, file)
    if not current:
        return Restored(backup, None)
    replaced = preview_removal(db, current, whole=False)
    is_undoing = _unfinished_backup(db, current) == file
    if replaced.tokens or (_is_worth_keeping(replaced) and not is_undoing):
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
    with _advising(advice), backups.reading(file) as saved:
        db.write_in_turns(saved.put_back(db))
        tokenless = _revive(db, saved.swarm_id)
    os.unlink(file.path)
    if replaced:
        [replaced] = _expire_older(db.home, [replaced])
    return Restored(backup, replaced, tokenless)


def _remove(db: Database, swarm: Swarm, *, whole: bool) -> Removal:
    """Move a swarm's rows to a backup. Its members work on until the last step.

    A removal that was cut short goes on into the same backup, so that one holds everything.
    """
    from swarm_bus.runs import records
    from swarm_bus.runs.removal import announce_cut_short

    _require_unlinked(db, swarm)
    unfinished = _unfinished_backup(db, swarm)
    file = unfinished or backup_files.next_file(db, swarm.name)
    token_holders = _token_holders(db, swarm)
    tabs = _lasting_tabs(db, swarm)
    with backups.writing(db, file, swarm.id) as backup, _naming_backup(swarm, file.name):
        older = backup.older_rows()
        if older:
            event_table.record(db, swarm.id, event_table.REMOVING, backup=file.name)
            db.write_in_turns(backup.move(older))
        with db.write():
            backup.save(whole=whole)
            members = agent_table.members(db, swarm.id)
            cut_short = records.unfinished(db, swarm.id)
            if whole:
                backups.delete_outliving(db, swarm.id)
                swarm_table.delete(db, swarm)
            else:
                swarm_table.empty(db, swarm)
        for run in cut_short:
            announce_cut_short(db, run)
        secrets.forget_unused_variables(db)
        for agent in members:
            labels.remove(agent)
        counts = backups.describe(file).counts
    removal = Removal(swarm, counts, token_holders, open_tabs=tabs)
    if unfinished or _is_worth_keeping(removal) or (whole and (swarm.root or swarm.description)):
        backup_files.use_up_number(db, file)
        return removal._replace(backup=file.name)
    os.unlink(file.path)  # or a second reset would hide the backup that the first one made
    return removal


def _lasting_tabs(db: Database, swarm: Swarm) -> tuple[str, ...]:
    """A member with no terminal ends with its run."""
    ending = {each.name for each in agent_table.members(db, swarm.id) if each.binding.has_runner}
    return tuple(name for name in open_for(db, swarm) if name not in ending)


def _require_unlinked(db: Database, swarm: Swarm) -> None:
    if swarm.id in swarm_table.linked(db):
        raise Conflict(
            f'Swarm "{swarm.name}" is shared with other machines, and nothing was changed. '
            f"First run: swarm unlink --swarm {swarm.name}"
        )


def _unfinished_backup(db: Database, swarm: Swarm) -> BackupFile | None:
    """The backup to which some of the swarm's rows had gone when a removal was cut short."""
    events = event_table.data_of_type(db, swarm.id, event_table.REMOVING)
    begun = {data["backup"] for data in events}
    files = backup_files.of_swarm(db.home, swarm.name)
    return next((file for file in files if file.name in begun), None)


def _is_worth_keeping(removal: Removal) -> bool:
    """Whether anything worth keeping goes. Events alone are only the record of the last reset."""
    return bool(set(removal.counts) - {"events"})


def _expire_older(home: Home, removals: list[Removal]) -> list[Removal]:
    """Make room for these backups. The last removal tells which older ones went."""
    if not removals:
        return []
    expired = backup_files.expire(home, spared=[removal.backup for removal in removals])
    return [*removals[:-1], removals[-1]._replace(expired=expired)]


def _naming_backup(swarm: Swarm, backup: str) -> AbstractContextManager[None]:
    """Have a failure in the block say where the swarm's rows are."""
    return _advising(
        f'Swarm "{swarm.name}" is partly or fully removed. To undo: swarm restore {backup}'
    )


@contextmanager
def _advising(advice: str) -> Iterator[None]:
    """Add the advice to any exception that ends the block, Ctrl-C included."""
    try:
        yield
    except BaseException as error:
        error.add_note(advice)
        raise


def _token_holders(db: Database, swarm: Swarm) -> tuple[str, ...]:
    members = agent_table.members(db, swarm.id)
    return tuple(agent.name for agent in members if tokens.load(db.home, agent))


def _swarm_in_the_way(db: Database, file: BackupFile) -> Swarm | None:
    """The swarm that now has the backup's name. A backup that cannot return is refused."""
    with backups.reading(file, upgrade=True) as saved:
        saved.count()  # finds damage before anything has made way
        current = swarm_table.find(db, saved.swarm_name)
        if current:
            _require_unlinked(db, current)
        saved.require_free_ids(db, current.id if current else None)
    return current


def _make_way(db: Database, current: Swarm, file: BackupFile) -> Removal | None:
    """Remove what the swarm holds, and return that if it went to a backup of its own.

    A swarm that was made anew under the name has another id, and so goes whole. Its tabs stay
    open, so their rows pass to the restored swarm, whose `down` can close them.
    """
    with backups.reading(file) as saved:
        restored_id = saved.swarm_id
    backups.pass_on_outliving(db, current.id, restored_id)
    removal = _remove(db, current, whole=current.id != restored_id)
    return None if removal.backup in (None, file.name) else removal


def _revive(db: Database, swarm_id: int) -> tuple[str, ...]:
    """Set restored members going, and name the endpoints that cannot go on without a token."""
    tokenless = []
    with db.write():
        for agent in agent_table.members(db, swarm_id):
            if agent.binding.token_file and not tokens.load(db.home, agent):
                life.suspend(db, agent)
                tokenless.append(agent.name)
            elif agent.binding.process and mailbox.wants_waking(db, agent):
                agent_table.set_due(db, agent.id, True)
        markers.sync(db)
        markers.flag_leases(db)
        event_table.record(db, swarm_id, "restore")
    return tuple(tokenless)
