"""The `phone` table, which has the pairing, with its notices, their buttons and the taps."""

import time
from enum import StrEnum
from typing import Any, NamedTuple

from swarm_bus.store import Database

_REMEMBERED = 7 * 86400  # seconds for which a tap on an old button is told what became of it
_NOTICES = "SELECT id, kind, state, at, alert, title, text, link, replaces FROM phone_notices"


class Pairing(NamedTuple):
    server: str
    secrets_file: str
    heard_until: int
    """The server's time of the last tap, or of the pairing."""
    switch_set_at: float | None = None
    """When the server was last told to report this machine's silence, unless that is called off."""
    trouble: str | None = None
    """Why notices wait."""


class Kind(StrEnum):
    ALERT = "alert"
    STORM = "storm"  # stands for the alerts that are held
    NEWS = "news"  # announced, and never stored as an alert
    RECEIPT = "receipt"


class State(StrEnum):
    DUE = "due"
    HELD = "held"  # a storm's notice stands for it
    CALLED = "called"  # it was held, and the person has asked for it
    SENDING = "sending"  # the server may have it
    SHOWN = "shown"
    TAPPED = "tapped"
    OVER = "over"


class Notice(NamedTuple):
    """One notification. An alert's is worded only as it is sent."""

    id: int
    kind: Kind
    state: State
    at: float
    alert: int | None
    title: str
    text: str
    link: str | None
    replaces: int | None
    """The notice whose place it takes on the phone."""


class Button(NamedTuple):
    notice: Notice
    choice: str
    text: str


def pairing(db: Database) -> Pairing | None:
    row = db.row(f"SELECT {', '.join(Pairing._fields)} FROM phone")
    return Pairing(*row) if row else None


def pair(db: Database, new: Pairing) -> None:
    db.insert("phone", id=1, **new._asdict())


def unpair(db: Database) -> None:
    """What has yet to be sent is kept for the next pairing, if `forget_news` does not follow."""
    db.run("DELETE FROM phone")
    db.run("DELETE FROM phone_taps")
    db.run("DELETE FROM phone_notices WHERE kind != 'news' OR state = 'over'")


def forget_news(db: Database) -> None:
    db.run("DELETE FROM phone_notices")


def set_secrets_file(db: Database, secrets_file: str) -> None:
    db.update("phone", 1, secrets_file=secrets_file, trouble=None)


def set_switch(db: Database, at: float | None) -> None:
    db.update("phone", 1, switch_set_at=at)


def set_trouble(db: Database, trouble: str | None) -> None:
    db.update("phone", 1, trouble=trouble)


# Notices


def add(
    db: Database,
    kind: Kind,
    title: str = "",
    text: str = "",
    *,
    alert: int | None = None,
    link: str | None = None,
    replaces: int | None = None,
    origin: str | None = None,
) -> None:
    """Add a notice that is due, unless there is one with the same `origin`."""
    sql = """INSERT OR IGNORE INTO phone_notices
             (kind, state, at, alert, title, text, link, replaces, origin)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"""
    now = time.time()
    db.run(sql, kind, State.DUE, now, alert, title, text, link, replaces, origin)
    db.run("DELETE FROM phone_notices WHERE state = 'over' AND at < ?", now - _REMEMBERED)


def live(db: Database) -> list[Notice]:
    """The notices that are not over, oldest first."""
    return [_notice(row) for row in db.rows(f"{_NOTICES} WHERE state != 'over' ORDER BY id")]


def move(db: Database, notice_id: int, old: State, new: State) -> bool:
    """Change a notice's state and return True, unless another thread has changed it first."""
    sql = "UPDATE phone_notices SET state = ? WHERE id = ? AND state = ?"
    return bool(db.run(sql, new, notice_id, old))


def _notice(row: Any) -> Notice:
    id, kind, state, *rest = row
    return Notice(id, Kind(kind), State(state), *rest)


# Buttons and taps


def add_button(db: Database, digest: str, notice_id: int, choice: str, text: str) -> None:
    db.insert("phone_buttons", hash=digest, notice=notice_id, choice=choice, text=text)


def button(db: Database, digest: str) -> Button | None:
    row = db.row("SELECT notice, choice, text FROM phone_buttons WHERE hash = ?", digest)
    notice = row and db.row(f"{_NOTICES} WHERE id = ?", row[0])
    return Button(_notice(notice), *row[1:]) if notice else None


def add_tap(db: Database, tap_id: str, at: int) -> bool:
    """Record a tap and return True, unless it has been heard before."""
    sql = "INSERT OR IGNORE INTO phone_taps SELECT ?1, ?2, NULL FROM phone WHERE ?2 >= heard_until"
    if not db.run(sql, tap_id, at):
        return False
    db.update("phone", 1, heard_until=at)
    db.run("DELETE FROM phone_taps WHERE at < ? AND pending IS NULL", at)
    return True


def set_pending(db: Database, tap_id: str, digest: str | None) -> None:
    db.run("UPDATE phone_taps SET pending = ? WHERE id = ?", digest, tap_id)


def pending_taps(db: Database) -> list[tuple[str, str]]:
    """The id of each tap that is yet to be carried out, and its button's hash."""
    return db.rows("SELECT id, pending FROM phone_taps WHERE pending IS NOT NULL")
