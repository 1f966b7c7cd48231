"""The `messages` table: what was said, once, however many recipients it has."""

import os
import time
from typing import Any

from swarm_bus.core.agent import Agent
from swarm_bus.model import Kind, Message, moment
from swarm_bus.store import Database

SWARM_ITSELF = "(swarm)"
COLUMNS = "m.id, uuid, sender, m.body, kind, reply_to, remote, created_at"  # for `from_row`


def add(
    db: Database,
    swarm_id: int,
    sender: Agent | None,
    body: str,
    *,
    kind: Kind,
    reply_to: int | None,
    key: str | None,
    remote: bool,
) -> int:
    """Store a message, and return its id. With no sender it is swarm's own."""
    return db.insert(
        "messages",
        uuid=_new_uuid(),
        swarm_id=swarm_id,
        sender=sender.name if sender else SWARM_ITSELF,
        sender_id=sender.id if sender else None,
        kind=kind,
        reply_to=reply_to,
        thread=reply_to and thread_of(db, reply_to),
        remote=remote,
        key=key,
        created_at=time.time(),
        body=body,
    )


def find(db: Database, swarm_id: int, message_id: int) -> Message | None:
    """One message, without its deliveries."""
    sql = f"SELECT {COLUMNS} FROM messages m WHERE id = ? AND swarm_id = ?"
    row = db.row(sql, message_id, swarm_id)
    return from_row(row) if row else None


def by_key(db: Database, sender: Agent, key: str) -> Message | None:
    """The message that a sender stored under a key of its own."""
    sql = f"SELECT {COLUMNS} FROM messages m WHERE sender_id = ? AND key = ?"
    row = db.row(sql, sender.id, key)
    return from_row(row) if row else None


def sender_id_of(db: Database, message_id: int) -> int | None:
    """None for swarm's own notices, and for a message that is not there."""
    sender_id: int | None = db.value("SELECT sender_id FROM messages WHERE id = ?", message_id)
    return sender_id


def swarm_id_of(db: Database, message_id: int) -> int | None:
    swarm_id: int | None = db.value("SELECT swarm_id FROM messages WHERE id = ?", message_id)
    return swarm_id


def thread_of(db: Database, message_id: int) -> int:
    """The id of the first message in this one's thread."""
    return int(db.value("SELECT thread FROM messages WHERE id = ?", message_id) or message_id)


def from_row(row: Any) -> Message:
    id, uuid, sender, body, kind, reply_to, remote, created_at = row
    return Message(id, uuid, sender, body, Kind(kind), reply_to, bool(remote), moment(created_at))


def _new_uuid() -> str:
    from uuid import UUID

    return str(UUID(bytes=os.urandom(16), version=4))
