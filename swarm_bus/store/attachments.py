"""The files that messages carry: their folder, and the `attachments` table.

A file's path comes from its bytes alone, so each is kept once. A trigger notes in `released_files`
each one whose message goes. Messages are read together with their attachments, in `message_table`.
"""

import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import NamedTuple

from swarm_bus.errors import StorageError
from swarm_bus.store import Database
from swarm_bus.system import paths
from swarm_bus.system.paths import ATTACHMENTS, Home
from swarm_bus.util.limits import FileToAttach, file_label

# Agents' tools know a picture or a PDF only by its ending.
_ENDINGS = {
    rb"\x89PNG\r\n": ".png",
    rb"\xff\xd8\xff": ".jpg",
    rb"GIF8[79]a": ".gif",
    rb"(?s)RIFF....WEBP": ".webp",
    rb"%PDF-": ".pdf",
}
_STORED = r"[0-9a-f]{64}(\.[a-z]+)?"
_DRAFT = r"draft-[0-9a-f]{32}"
_DRAFT_LIFETIME = 86400


class CopiedFile(NamedTuple):
    """A copy that is whole and on the disk, but belongs to no message yet."""

    name: str
    size: int
    file: str
    """What it will be called in the folder."""
    path: str


@contextmanager
def drafted(home: Home, files: Iterable[FileToAttach]) -> Iterator[list[CopiedFile]]:
    """Copy files in, which needs no lock. Those that the block does not `add` are removed."""
    drafts = []
    try:
        for name, content in files:
            path = home.file(ATTACHMENTS, f"draft-{os.urandom(16).hex()}")
            drafts.append(CopiedFile(file_label(name), len(content), _file_name(content), path))
            _write(home, path, content)
        yield drafts
    finally:
        for draft in drafts:
            with suppress(OSError):
                os.unlink(draft.path)


def add(db: Database, message_id: int, drafts: Sequence[CopiedFile]) -> None:
    """The caller holds the write lock, so the files are in place before the rows are seen."""
    for position, (name, size, file, _) in enumerate(drafts):
        db.insert(
            "attachments", message_id=message_id, position=position, name=name, size=size, file=file
        )
    _keep_file(db.home, drafts)


def released(db: Database) -> set[str]:
    """The files that a deleted message had."""
    return {file for (file,) in db.rows("SELECT file FROM released_files")}


def free(db: Database, file: str) -> None:
    """Delete a released file, unless a message has it. The caller holds the write lock."""
    if not db.value("SELECT 1 FROM attachments WHERE file = ?", file):
        _delete_file(db.home, file)
    db.run("DELETE FROM released_files WHERE file = ?", file)


def delete_stale_drafts(home: Home) -> None:
    """Only a sender that was killed leaves one."""
    with suppress(FileNotFoundError), os.scandir(home.file(ATTACHMENTS)) as entries:
        for entry in entries:
            is_draft = re.fullmatch(_DRAFT, entry.name) and entry.is_file(follow_symlinks=False)
            if is_draft and entry.stat().st_mtime < time.time() - _DRAFT_LIFETIME:
                os.unlink(entry.path)


def _keep_file(home: Home, drafts: Iterable[CopiedFile]) -> None:
    """Give drafts their lasting names. The caller holds the write lock, as it does to delete."""
    for draft in drafts:
        os.replace(draft.path, home.file(ATTACHMENTS, draft.file))
    paths.sync_folder(home.file(ATTACHMENTS))


def _delete_file(home: Home, file: str) -> None:
    if re.fullmatch(_STORED, file):
        with suppress(FileNotFoundError):
            os.unlink(home.file(ATTACHMENTS, file))


def _file_name(content: bytes) -> str:
    ending = next((end for start, end in _ENDINGS.items() if re.match(start, content)), "")
    return sha256(content).hexdigest() + ending


def _write(home: Home, path: str, content: bytes) -> None:
    try:
        home.folder(ATTACHMENTS)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o400), "wb") as copy:
            copy.write(content)
            copy.flush()
            os.fsync(copy.fileno())
    except OSError as error:
        raise StorageError(
            f"Cannot copy an attachment to {home.file(ATTACHMENTS)}: {error.strerror}. "
            "Check the folder and the free disk space."
        ) from error
