"""The `events` table: the record of what happened in a swarm, in the order of commits."""

import json
import time
from collections.abc import Collection
from typing import Any

from swarm_bus.model import Event, moment
from swarm_bus.store import Database, slots

_GAP = "gap"
"""Stands for the earlier events that `prune` deleted, for whoever resumes from before it."""
IMPORT = "import"
"""Notes how far an import got, so that the next does not repeat it."""
REMOVING = "removing"
"""Stands while a swarm's rows go to a backup in many transactions, and goes with the last."""

_PRUNABLE = f"type NOT IN ('{IMPORT}', '{REMOVING}')"
_NOT_OF_MAIL = "events INDEXED BY events_by_type WHERE type NOT IN ('message', 'delivery')"


def record(db: Database, swarm_id: int, type: str, **data: object) -> None:
    db.insert("events", swarm_id=swarm_id, type=type, at=time.time(), data=json.dumps(data))


def record_messages(db: Database, swarm_id: int, message_ids: Collection[int]) -> None:
    now = time.time()
    rows = [(swarm_id, "message", now, json.dumps({"message": each})) for each in message_ids]
    db.insert_many("events", "swarm_id, type, at, data", rows)


def after(db: Database, swarm_id: int, event_id: int, limit: int) -> list[Event]:
    """The swarm's next events, oldest first."""
    sql = "SELECT id, type, at, data FROM events WHERE swarm_id = ? AND id > ? ORDER BY id LIMIT ?"
    return [_event(row) for row in db.rows(sql, swarm_id, event_id, limit)]


def any_after(db: Database, swarm_id: int, event_id: int, types: Collection[str]) -> bool:
    sql = f"SELECT 1 FROM events WHERE swarm_id = ? AND id > ? AND type IN ({slots(types)}) LIMIT 1"
    return bool(db.value(sql, swarm_id, event_id, *types))


def count_messages_after(db: Database, swarm_id: int, event_id: int) -> int:
    sql = "SELECT count(*) FROM events WHERE swarm_id = ? AND id > ? AND type = 'message'"
    return int(db.value(sql, swarm_id, event_id))


def latest_id(db: Database) -> int:
    """The id of the newest event in any swarm, or 0."""
    return int(db.value("SELECT max(id) FROM events") or 0)


def last_roster_change(db: Database, swarm_id: int) -> int:
    """The id of the swarm's newest join or leave event, or 0."""
    sql = """SELECT max(id) FROM events INDEXED BY events_of_roster
             WHERE swarm_id = ? AND type IN ('join', 'leave')"""
    return int(db.value(sql, swarm_id) or 0)


def data_of_type(db: Database, swarm_id: int, type: str) -> list[dict[str, Any]]:
    """What each of the swarm's events of one type holds, oldest first. It is no type of mail."""
    sql = f"SELECT data FROM {_NOT_OF_MAIL} AND swarm_id = ? AND type = ? ORDER BY id"
    return [json.loads(data) for (data,) in db.rows(sql, swarm_id, type)]


def of_types(db: Database, swarm_id: int, types: Collection[str], *, since: float) -> list[Event]:
    """The swarm's events of some types other than `message` and `delivery`, oldest first."""
    sql = f"""SELECT id, type, at, data FROM {_NOT_OF_MAIL}
              AND swarm_id = ? AND at >= ? AND type IN ({slots(types)}) ORDER BY id"""
    return [_event(row) for row in db.rows(sql, swarm_id, since, *types)]


def between(
    db: Database, swarm_id: int, types: Collection[str], start: float, end: float
) -> list[Event]:
    """Like `of_types`, but it reads only the events of that time. Ids rise with the time."""
    from bisect import bisect_left, bisect_right

    def time_of(event_id: int) -> float:
        sql = "SELECT at FROM events WHERE id >= ? ORDER BY id LIMIT 1"
        return float(db.value(sql, event_id) or end)

    ids = range(latest_id(db) + 1)
    first, last = bisect_left(ids, start, key=time_of), bisect_right(ids, end, key=time_of)
    sql = f"""SELECT id, type, at, data FROM events
              WHERE swarm_id = ? AND id >= ? AND id < ? AND type IN ({slots(types)}) ORDER BY id"""
    return [_event(row) for row in db.rows(sql, swarm_id, first, last, *types)]


def has_gap(db: Database, swarm_id: int) -> bool:
    """Whether the swarm's events have been pruned."""
    return bool(data_of_type(db, swarm_id, _GAP))


def last_prunable(db: Database, swarm_id: int | None, before: float) -> dict[int, int]:
    """The id of the newest event that may be pruned, by swarm: in one swarm or in all.

    A link makes its records from events, so those that it has yet to read are kept.
    """
    sql = f"""SELECT swarm_id, max(id) FROM events
              WHERE at < ? AND swarm_id = coalesce(?, swarm_id) AND {_PRUNABLE}
                AND id <= coalesce((SELECT exported FROM links WHERE links.id = swarm_id), id)
              GROUP BY swarm_id"""
    return dict(db.rows(sql, before, swarm_id))


def count_prunable(db: Database, swarm_id: int, last_id: int) -> int:
    """How many events pruning up to this one takes. An earlier gap is no loss."""
    sql = f"""SELECT count(*) FROM events
              WHERE swarm_id = ? AND id <= ? AND {_PRUNABLE} AND type != ?"""
    return int(db.value(sql, swarm_id, last_id, _GAP))


def turn_into_gap(db: Database, event_id: int) -> None:
    db.update("events", event_id, type=_GAP, data="{}")


def prune_before(db: Database, swarm_id: int, event_id: int, limit: int) -> int:
    """Delete up to `limit` of the swarm's earlier events, and return how many went."""
    earlier = f"SELECT id FROM events WHERE swarm_id = ? AND id < ? AND {_PRUNABLE} LIMIT ?"
    return db.run(f"DELETE FROM events WHERE id IN ({earlier})", swarm_id, event_id, limit)


def _event(row: Any) -> Event:
    id, type, at, data = row
    return Event(id, type, moment(at), json.loads(data))
