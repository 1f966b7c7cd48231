"""The `links` table: the swarms that are one with those of other machines, through a hub."""

import time
from typing import NamedTuple

from swarm_bus.store import Database

# The troubles that pass by themselves.
CONNECTING = "connecting"
CATCHING_UP = "catching up"
FULL = "its storage is full"
FULL_STEP = "Make room on the hub's disk, or raise its storage limit. All that waits is then sent."
FULL_HUB = "swarm-hub-full"  # the name of the server that `swarm hub` runs while its disk is full
# Those that the hub cannot end.
UPGRADE = "upgrade swarm on this machine"
COPIED = (
    "this state folder is a copy of one that is in use. Here, run `swarm unlink --force`, "
    "and link again with another --machine"
)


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
    """The position of the last batch that the log had before the link was made."""
    exported: int
    """The id of the last event that has been looked at for the outbox."""
    owes_board: bool
    """There may be tasks, notes or votes here that the log lacks."""
    position: int = 0
    """Of the last batch that has been read from the log."""
    anchor: bytes | None = None
    """That batch's digest. If the log has another there now, it is not the log that was read."""
    version: int = 0
    """Of the tasks, notes and votes in the log of an earlier release."""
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
    log: str = ""
    """The identity of the log that `position` is in."""
    changed: int = 0
    """The position of the last batch that may have changed the tasks, notes or votes."""
    backlog: int = 0
    """How many bytes of changes have been read since this machine last trimmed the log."""
    is_adrift: bool = False
    """The shared rows are not those of `position`, and have to be taken from a survey."""
    numbered: int = 0
    """The highest number that this database knows it has given to a record."""
    earlier: int | None = 0
    """The position in the log of an earlier release, until the rest of that has been read."""
    made_at: float = 0
    place: str = ""
    """The host and the path of the state folder."""
    placed_at: float = 0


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


def is_own_fault(trouble: str | None) -> bool:
    """Whether the trouble is with this machine, and names its own next step."""
    return bool(trouble and trouble.endswith((UPGRADE, COPIED)))


def count_drop(db: Database, swarm_id: int) -> None:
    db.run("UPDATE links SET dropped = dropped + 1 WHERE id = ?", swarm_id)


def past(db: Database, swarm_id: int) -> tuple[str | None, str | None]:
    """The hub of the swarm's last link, and this machine's name there."""
    row = db.row("SELECT url, machine FROM past_links WHERE swarm_id = ?", swarm_id)
    return (row[0], row[1]) if row else (None, None)


def delete(db: Database, swarm_id: int) -> None:
    db.run("REPLACE INTO past_links SELECT id, url, machine FROM links WHERE id = ?", swarm_id)
    db.run("DELETE FROM links WHERE id = ?", swarm_id)
