"""Deleting the bytes of attachments that neither a message nor a backup has any more."""

from collections.abc import Iterable, Iterator

from swarm_bus.errors import StorageError
from swarm_bus.store import Database, attachment_files, attachment_table, backup_files, backups
from swarm_bus.system import log


def free_attachments(db: Database) -> None:
    """The caller holds the history lock, so no backup changes meanwhile."""
    attachment_files.delete_stale_drafts(db.home)
    released = attachment_table.released(db)
    if not released:
        return
    try:
        for file in backup_files.every(db.home):
            with backups.reading(file) as saved:
                released -= saved.attached_files()
    except StorageError as error:
        log.write(db.home, f"No attachment is freed, as a backup may need it. {error}")
        return
    db.write_in_turns(_steps(db, released))


def _steps(db: Database, files: Iterable[str]) -> Iterator[None]:
    for file in files:
        attachment_table.free(db, file)
        yield
