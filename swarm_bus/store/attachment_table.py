"""The `attachments` table, and `released_files`, where a trigger notes each one that goes.

Messages are read together with their attachments, in `message_table`.
"""

from collections.abc import Sequence

from swarm_bus.store import Database, attachment_files
from swarm_bus.store.attachment_files import Draft


def add(db: Database, message_id: int, drafts: Sequence[Draft]) -> None:
    """The caller holds the write lock, so the files are in place before the rows are seen."""
    for position, (name, size, file, _) in enumerate(drafts):
        db.insert(
            "attachments", message_id=message_id, position=position, name=name, size=size, file=file
        )
    attachment_files.keep(db.home, drafts)


def released(db: Database) -> set[str]:
    """The files that a deleted message had."""
    return {file for (file,) in db.rows("SELECT file FROM released_files")}


def free(db: Database, file: str) -> None:
    """Delete a released file, unless a message has it. The caller holds the write lock."""
    if not db.value("SELECT 1 FROM attachments WHERE file = ?", file):
        attachment_files.delete(db.home, file)
    db.run("DELETE FROM released_files WHERE file = ?", file)
