"""The `links` table: the swarms that are one with those of other machines, through a hub."""

import time
from typing import NamedTuple

from swarm_bus.store import Database

# The troubles that pass by themselves.
CONNECTING = "connecting"
CATCHING_UP = "catching up"


class LinkRow(NamedTuple):
    swarm_id: int
    url: str
    machine: str
    """This machine's name."""
    is_trusted: bool
    token_file: str
    creds: str | None
    ca: str | None
    history_end: int
    """The position of the last frame that the log had before the link was made."""
    exported: int
    """The id of the last event that has been looked at for the outbox."""
    owes_board: bool
    """There may be tasks, notes or votes here that the log lacks."""
    position: int = 0
    """Of the last frame that has been read from the log."""
    anchor: bytes | None = None
    """That frame's digest. If the log has another there now, it is not the log that was read."""
    version: int = 0
    """Of the board: the tasks, notes and votes."""
    has_their_text: bool = False
    """Another machine has written to the board."""
    trouble: str | None = None
    """Why the link is not connected and up to date."""
    trouble_since: float = 0
    """When the present trouble began, or the last one ended."""
    dropped: int = 0
    pin: str | None = None
    """The SHA-256 digest, in hex, of the one certificate that the hub may show."""
    is_insecure: bool = False
    """The token or credentials may cross the network unencrypted."""


def find(db: Database, swarm_id: int) -> LinkRow | None:
    row = db.row("SELECT * FROM links WHERE id = ?", swarm_id)
    return LinkRow._make(row) if row else None


def add(db: Database, link: LinkRow) -> None:
    columns = link._asdict()
    db.insert("links", id=columns.pop("swarm_id"), **columns)


def redirect(db: Database, link: LinkRow) -> None:
    """Take over how a link reaches its hub, and keep all that it has read."""
    fields = "url", "is_trusted", "token_file", "creds", "ca", "pin", "is_insecure", "trouble"
    update(db, link.swarm_id, **{field: getattr(link, field) for field in fields})


def update(db: Database, swarm_id: int, **fields: object) -> None:
    db.update("links", swarm_id, **fields)


def set_trouble(db: Database, swarm_id: int, trouble: str | None) -> None:
    """One trouble that follows another keeps its starting time."""
    sql = """UPDATE links SET trouble = ?1,
                 trouble_since = iif(trouble IS NULL OR ?1 IS NULL, ?2, trouble_since)
             WHERE id = ?3 AND trouble IS NOT ?1"""
    db.run(sql, trouble, time.time(), swarm_id)


def count_drop(db: Database, swarm_id: int) -> None:
    db.run("UPDATE links SET dropped = dropped + 1 WHERE id = ?", swarm_id)


def delete(db: Database, swarm_id: int) -> None:
    db.run("DELETE FROM links WHERE id = ?", swarm_id)
