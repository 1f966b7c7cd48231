"""The `events` table: the record of what happened in a swarm, in the order of commits."""

import json
import time
from typing import Any

from swarm_bus.model import Event, moment
from swarm_bus.store import Database

REMOVING = "removing"
"""Stands while a swarm's rows go to a backup in many transactions, and goes with the last."""


def record(db: Database, swarm_id: int, type: str, **data: object) -> None:
    db.insert("events", swarm_id=swarm_id, type=type, at=time.time(), data=json.dumps(data))


def after(db: Database, swarm_id: int, event_id: int, limit: int) -> list[Event]:
    """The swarm's next events, oldest first."""
    sql = "SELECT id, type, at, data FROM events WHERE swarm_id = ? AND id > ? ORDER BY id LIMIT ?"
    return [
        Event(id, type, moment(at), json.loads(data))
        for id, type, at, data in db.rows(sql, swarm_id, event_id, limit)
    ]


def latest_id(db: Database) -> int:
    """The id of the newest event in any swarm, or 0."""
    return int(db.value("SELECT max(id) FROM events") or 0)


def last_roster_change(db: Database, swarm_id: int) -> int:
    """The id of the swarm's newest join or leave event, or 0."""
    sql = """SELECT max(id) FROM events INDEXED BY events_of_roster
             WHERE swarm_id = ? AND type IN ('join', 'leave')"""
    return int(db.value(sql, swarm_id) or 0)


def data_of_type(db: Database, swarm_id: int, type: str) -> list[dict[str, Any]]:
    """What each of the swarm's events of one type holds, oldest first."""
    sql = "SELECT data FROM events WHERE swarm_id = ? AND type = ? ORDER BY id"
    return [json.loads(data) for (data,) in db.rows(sql, swarm_id, type)]
