"""Following a swarm's events."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from swarm_bus.delivery import mailbox
from swarm_bus.errors import NotFound
from swarm_bus.model import Event, moment, to_json
from swarm_bus.store import Database

_PAGE = 500


def latest(db: Database) -> int:
    db.require_in_place()  # callers poll this, and would wait for ever
    return int(db.value("SELECT max(id) FROM events") or 0)


def follow(db: Database, swarm_id: int, after: int, timeout: float | None) -> Iterator[Event]:
    """Ids rise in the order of commits, so reading on from the last one seen leaves no gap."""
    sql = "SELECT id, type, at, data FROM events WHERE swarm_id = ? AND id > ? ORDER BY id LIMIT ?"
    for _ in db.changes(timeout):
        while rows := db.rows(sql, swarm_id, after, _PAGE):
            for after, type, at, data in rows:
                yield Event(after, type, moment(at), _details(db, swarm_id, type, data))
        if not db.value("SELECT 1 FROM swarms WHERE id = ?", swarm_id):
            raise NotFound("The swarm has been deleted.")


def _details(db: Database, swarm_id: int, type: str, data: str) -> dict[str, object]:
    details: dict[str, Any] = json.loads(data)
    if type == "message":
        with suppress(NotFound):  # pruned
            message = mailbox.get(db, swarm_id, details["message"])
            fields = to_json(message)
            details |= {key: fields[key] for key in ("from", "body", "kind", "reply_to", "remote")}
            details["to"] = [delivery.to for delivery in message.deliveries]
    return details
