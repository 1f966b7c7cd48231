"""The folder of backups: what their files are called, and how many are kept."""

import os
import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from swarm_bus.core.limits import name_key
from swarm_bus.errors import NotFound
from swarm_bus.system.paths import Home

PER_SWARM = 5
IN_ALL = 100
MAX_BYTES = 1024**3
MARK = b"swbk"
"""Every backup's SQLite application id, which proves that swarm made the file."""

_FOLDER = "backups"
_MARK_OFFSET = 68
_LONGEST_LABEL = 55  # a file's name has 255 bytes, and a letter may take four


class Entry(NamedTuple):
    label: str
    number: int
    path: str

    @property
    def name(self) -> str:
        return f"{self.label}@{self.number}"

    @property
    def draft(self) -> str:
        """Where the backup is written until it is whole."""
        return f"{self.path}.part"


def entries(home: Home) -> list[Entry]:
    """The backups, the newest first."""
    return [entry for entry in _named_like_backups(home) if _is_marked(entry.path)]


def find(home: Home, name: str) -> Entry:
    """The backup with this name, or else the newest of the swarm with this name."""
    for entry in entries(home):
        by_swarm = name_key(entry.label) == name_key(name[:_LONGEST_LABEL])
        if by_swarm or name_key(entry.name) == name_key(name):
            return entry
    raise NotFound(f'There is no backup of "{name[:80]}". `swarm restore` lists them.')


def next_entry(home: Home, swarm_name: str) -> Entry:
    """An entry that no file is in the way of."""
    number = max((entry.number for entry in _named_like_backups(home)), default=0) + 1
    label = swarm_name[:_LONGEST_LABEL]
    return Entry(label, number, os.path.join(home.folder(_FOLDER), f"{label}@{number}.db"))


def expire(home: Home, spared: Collection[str | None]) -> tuple[str, ...]:
    """Delete the oldest backups that are past a limit, and return their names.

    Drafts go too. Only a crash leaves one, and then its rows are still in the database.
    """
    for entry in _named_like_backups(home):
        if _is_marked(entry.draft):
            os.unlink(entry.draft)
    kept: Counter[str] = Counter()
    kept_bytes = 0
    expired = []
    for entry in entries(home):
        swarm, size = name_key(entry.label), os.path.getsize(entry.path)
        fits = kept[swarm] < PER_SWARM and kept.total() < IN_ALL and kept_bytes + size <= MAX_BYTES
        if fits or entry.name in spared:
            kept[swarm] += 1
            kept_bytes += size
        else:
            os.unlink(entry.path)
            expired.append(entry.name)
    return tuple(expired)


def _named_like_backups(home: Home) -> list[Entry]:
    folder = home.file(_FOLDER)
    names = os.listdir(folder) if os.path.isdir(folder) else []
    matches = (re.fullmatch(r"((.+)@(\d{1,18})\.db)(\.part)?", name) for name in names)
    found = {Entry(m[2], int(m[3]), os.path.join(folder, m[1])) for m in matches if m}
    return sorted(found, key=lambda entry: entry.number, reverse=True)


def _is_marked(path: str) -> bool:
    if os.path.islink(path) or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        file.seek(_MARK_OFFSET)
        return file.read(len(MARK)) == MARK
