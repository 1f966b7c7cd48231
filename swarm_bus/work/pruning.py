"""Deleting old history that nobody still needs, in batches that keep no sender waiting."""

import time

from swarm_bus.store import UNCONFIRMED, UNREAD, Database

_BATCH = 5000
_PAUSE = 0.05  # SQLite's lock is not fair: a waiting writer needs a gap to get in


def prune(db: Database, swarm_id: int | None, older_than: float) -> int:
    cutoff = time.time() - older_than
    _events(db, swarm_id, cutoff)
    _tasks(db, swarm_id, cutoff)
    return _messages(db, swarm_id, cutoff)


def _messages(db: Database, swarm_id: int | None, cutoff: float) -> int:
    total = after = 0
    while True:
        with db.write():
            ids = db.rows(
                f"""DELETE FROM messages WHERE id IN (
                    SELECT id FROM messages m
                    WHERE id > ?1 AND created_at < ?2 AND swarm_id = coalesce(?3, swarm_id)
                      AND NOT EXISTS (SELECT 1 FROM deliveries WHERE message_id = m.id
                                      AND {UNREAD} AND NOT {UNCONFIRMED})
                      AND NOT EXISTS (SELECT 1 FROM calls WHERE message_id = m.id AND following)
                      AND NOT EXISTS (
                          SELECT 1 FROM requests r WHERE message_id = m.id AND NOT cancelled
                          AND (answer_id IS NULL OR EXISTS (
                              SELECT 1 FROM deliveries WHERE message_id = answer_id AND {UNREAD})))
                    ORDER BY id LIMIT {_BATCH}) RETURNING id""",
                after,
                cutoff,
                swarm_id,
            )
        if not ids:
            return total
        total, after = total + len(ids), max(ids)[0]
        time.sleep(_PAUSE)


def _events(db: Database, swarm_id: int | None, cutoff: float) -> None:
    """The newest of a swarm's old events becomes a `gap`, for whoever resumes from before it."""
    newest = """SELECT swarm_id, max(id) FROM events
                WHERE at < ? AND swarm_id = coalesce(?, swarm_id) GROUP BY swarm_id"""
    older = f"SELECT id FROM events WHERE swarm_id = ? AND id < ? LIMIT {_BATCH * 10}"
    for swarm, last in db.rows(newest, cutoff, swarm_id):
        db.update("events", last, type="gap", data="{}")
        while db.run(f"DELETE FROM events WHERE id IN ({older})", swarm, last):
            time.sleep(_PAUSE)


def _tasks(db: Database, swarm_id: int | None, cutoff: float) -> None:
    db.run(
        """DELETE FROM tasks AS t
           WHERE swarm_id = coalesce(?, swarm_id) AND state IN ('done', 'cancelled')
             AND NOT EXISTS (SELECT 1 FROM task_steps WHERE task_id = t.id AND at >= ?)
             AND NOT EXISTS (
                 SELECT 1 FROM task_order JOIN tasks later ON later.id = task_id
                 WHERE after_id = t.id AND later.state NOT IN ('done', 'cancelled'))""",
        swarm_id,
        cutoff,
    )
