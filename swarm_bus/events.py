"""The append-only record of what happened in a swarm."""

import json
import time

from swarm_bus.store import Database


def record(db: Database, swarm_id: int, type: str, **data: object) -> None:
    db.insert("events", swarm_id=swarm_id, type=type, at=time.time(), data=json.dumps(data))
