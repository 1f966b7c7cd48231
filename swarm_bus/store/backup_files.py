"""The folder of backups: what their files are called, and how many are kept."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

from swarm_bus.errors import Conflict, NotFound
from swarm_bus.model import moment
from swarm_bus.store import Database
from swarm_bus.system import locks
from swarm_bus.system.paths import Home
from swarm_bus.util.limits import name_key

PER_SWARM = 5
IN_ALL = 100
MAX_BYTES = 1024**3
MARK = b"swbk"
"""Every backup's SQLite application id, which proves that swarm made the file."""
_FOLDER = "backups"
_MARK_OFFSET = 68
_FILE_NAME = r"(?P<whole>(?P<label>.+)@(?P<number>\d{1,18})\.db)(\.part)?"
_COUNTER = "backup files"
"""A row of ours in `sqlite_sequence`, where SQLite keeps the highest id that each table has had."""
_LONGEST_LABEL = 55  # a file's name has 255 bytes, and a letter may take four
_PATIENCE = 600.0


class BackupFile(NamedTuple):
    label: str
    """The swarm's name, cut to fit in a file's."""
    number: int
    path: str

    @property
    def name(self) -> str:
        return f"{self.label}@{self.number}"

    @property
    def saved_at(self) -> datetime:
        return moment(os.path.getmtime(self.path))

    @property
    def draft(self) -> str:
        """Where the backup is written until it is whole."""
        return f"{self.path}.part"


def every(home: Home) -> list[BackupFile]:
    """The backups, the newest first."""
    return [file for file in _named_like_backups(home) if _is_marked(file.path)]


def of_swarm(home: Home, swarm_name: str) -> list[BackupFile]:
    """One swarm's backups, the newest first."""
    key = name_key(swarm_name[:_LONGEST_LABEL])
    named = (file for file in _named_like_backups(home) if name_key(file.label) == key)
    return [file for file in named if _is_marked(file.path)]


def find(home: Home, name: str) -> BackupFile:
    """The backup with this name, or else the newest of the swarm with this name."""
    named = [file for file in every(home) if name_key(file.name) == name_key(name)]
    found = named or of_swarm(home, name)
    if not found:
        raise NotFound(f'There is no backup of "{name[:80]}". `swarm restore` lists them.')
    return found[0]


def next_file(db: Database, swarm_name: str) -> BackupFile:
    """Where a new backup can go, under a number that no file has and no backup has had."""
    last = db.value("SELECT seq FROM sqlite_sequence WHERE name = ?", _COUNTER) or 0
    number = max([last, *(file.number for file in _named_like_backups(db.home))]) + 1
    label = swarm_name[:_LONGEST_LABEL]
    return BackupFile(label, number, os.path.join(db.home.folder(_FOLDER), f"{label}@{number}.db"))


def use_up_number(db: Database, file: BackupFile) -> None:
    """Never give the number again, so that an old "To undo" line cannot mean another backup."""
    with db.write():
        sql = "UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = ?"
        updated = db.run(sql, file.number, _COUNTER)
        if not updated:
            db.insert("sqlite_sequence", name=_COUNTER, seq=file.number)


def expire(home: Home, spared: Collection[str | None]) -> tuple[str, ...]:
    """Delete the oldest backups that are past a limit, and return their names.

    Drafts go too. Only a crash leaves one, and then its rows are still in the database.
    """
    for file in _named_like_backups(home):
        if _is_marked(file.draft):
            os.unlink(file.draft)
    kept: Counter[str] = Counter()
    kept_bytes = 0
    expired = []
    for file in every(home):
        swarm = name_key(file.label)
        size = os.path.getsize(file.path)
        fits = kept[swarm] < PER_SWARM and kept.total() < IN_ALL and kept_bytes + size <= MAX_BYTES
        if fits or file.name in spared:
            kept[swarm] += 1
            kept_bytes += size
        else:
            os.unlink(file.path)
            expired.append(file.name)
    return tuple(expired)


@contextmanager
def history_lock(home: Home) -> Iterator[None]:
    """Wait for any other reset, restore, prune or import, and keep them out during the block.

    Each moves history in many transactions, so two must not meet halfway.
    """
    with locks.holding(home.lock("history"), _PATIENCE) as held:
        if not held:
            raise Conflict("A reset, restore, prune or import is still running. Try again.")
        yield


def _named_like_backups(home: Home) -> list[BackupFile]:
    """One for each file or draft with such a name, whoever made it, the highest number first."""
    folder = home.file(_FOLDER)
    if not os.path.isdir(folder):
        return []
    found = set()
    for name in os.listdir(folder):
        parts = re.fullmatch(_FILE_NAME, name)
        if parts:
            path = os.path.join(folder, parts["whole"])
            found.add(BackupFile(parts["label"], int(parts["number"]), path))
    return sorted(found, key=lambda file: file.number, reverse=True)


def _is_marked(path: str) -> bool:
    if os.path.islink(path) or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        file.seek(_MARK_OFFSET)
        return file.read(len(MARK)) == MARK
