"""The append-only record of what happened in a swarm."""

import json
import time

from swarm_bus.store import Database


def record(db: Database, swarm_id: int, type: str, **data: object) -> None:
    db.insert("events", swarm_id=swarm_id, type=type, at=time.time(), data=json.dumps(data))


def last_roster_change(db: Database, swarm_id: int) -> int:
    sql = "SELECT max(id) FROM events INDEXED BY events_of_roster WHERE swarm_id = ?"
    return int(db.value(f"{sql} AND type IN ('join', 'leave')", swarm_id) or 0)
