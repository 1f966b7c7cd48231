"""Deleting old history that nobody still needs, in steps that keep no sender waiting."""

import json
import time
from collections.abc import Iterator

from swarm_bus.store import UNCONFIRMED, UNREAD, Database
from swarm_bus.upkeep import import_progress

_AT_ONCE = 200

# In these conditions ?1 is the cutoff, and ?2 the swarm's id or NULL for all.
_IN_SWARM = "swarm_id = coalesce(?2, swarm_id)"
_IS_MEMBER = "IN (SELECT id FROM agents WHERE left_at IS NULL)"
# Whether the message `question` can still be answered, and its asker is there to hear it.
_AWAITED = f"""
    question.kind = 'question' AND question.sender_id {_IS_MEMBER}
    AND EXISTS (SELECT 1 FROM deliveries WHERE message_id = question.id AND agent_id {_IS_MEMBER})
    AND NOT EXISTS (
        SELECT 1 FROM messages answer
        WHERE answer.thread = coalesce(question.thread, question.id)
          AND answer.reply_to = question.id
          AND (answer.sender_id IS NULL OR answer.sender_id IN (
              SELECT agent_id FROM deliveries WHERE message_id = question.id)))"""
_SPENT_MESSAGE = f"""
    created_at < ?1 AND {_IN_SWARM}
    AND NOT EXISTS (
        SELECT 1 FROM deliveries WHERE message_id = old.id AND {UNREAD} AND NOT {UNCONFIRMED})
    AND NOT EXISTS (SELECT 1 FROM messages question WHERE question.id = old.id AND {_AWAITED})
    AND NOT EXISTS (
        SELECT 1 FROM calls WHERE message_id = old.id AND (following OR EXISTS (
            SELECT 1 FROM messages question WHERE question.id = answer_id AND {_AWAITED})))
    AND NOT EXISTS (
        SELECT 1 FROM requests WHERE message_id = old.id AND NOT cancelled
        AND (answer_id IS NULL OR EXISTS (
            SELECT 1 FROM deliveries WHERE message_id = answer_id AND {UNREAD})))"""
_SPENT_TASK = f"""
    {_IN_SWARM} AND state IN ('done', 'cancelled')
    AND NOT EXISTS (SELECT 1 FROM task_steps WHERE task_id = old.id AND at >= ?1)
    AND NOT EXISTS (
        SELECT 1 FROM task_order JOIN tasks later ON later.id = task_id
        WHERE after_id = old.id AND later.state NOT IN ('done', 'cancelled'))"""
_PLAIN_EVENT = f"type NOT IN ('{import_progress.EVENT}', 'removing')"


def prune(
    db: Database, swarm_id: int | None, older_than: float, *, dry_run: bool
) -> dict[str, int]:
    """Return how many rows of each kind went or, in a dry run, would go."""
    job = _Pruning(db, time.time() - older_than, swarm_id, dry_run)
    if not dry_run:
        import_progress.note_unrecorded(db, swarm_id)
    return {
        "messages": job.rows("messages", _SPENT_MESSAGE),
        "tasks": job.rows("tasks", _SPENT_TASK),
        "events": job.events(),
    }


class _Pruning:
    def __init__(self, db: Database, cutoff: float, swarm_id: int | None, dry_run: bool) -> None:
        self._db, self._bounds, self._dry_run = db, (cutoff, swarm_id), dry_run

    def rows(self, table: str, spent: str) -> int:
        """Find the rows without the write lock, and check each again as it is deleted."""
        found = f"SELECT id FROM {table} AS old WHERE {spent} ORDER BY id"
        ids = [row_id for (row_id,) in self._db.rows(found, *self._bounds)]
        if self._dry_run:
            return len(ids)
        delete = f"DELETE FROM {table} AS old WHERE id IN (SELECT value FROM json_each(?3))"
        deleted = []

        def steps() -> Iterator[None]:
            for start in range(0, len(ids), _AT_ONCE):
                some = json.dumps(ids[start : start + _AT_ONCE])
                deleted.append(self._db.run(f"{delete} AND {spent}", *self._bounds, some))
                yield

        self._db.write_in_turns(steps())
        return sum(deleted)

    def events(self) -> int:
        """The newest of a swarm's old events becomes a `gap`, for whoever resumes from before."""
        newest = f"""SELECT swarm_id, max(id) FROM events
                     WHERE at < ?1 AND {_IN_SWARM} AND {_PLAIN_EVENT} GROUP BY swarm_id"""
        lost = f"""SELECT count(*) FROM events
                   WHERE swarm_id = ? AND id <= ? AND {_PLAIN_EVENT} AND type != 'gap'"""
        total = 0
        for swarm_id, last in self._db.rows(newest, *self._bounds):
            total += self._db.value(lost, swarm_id, last)
            if not self._dry_run:
                self._db.write_in_turns(self._cut_events(swarm_id, last))
        return total

    def _cut_events(self, swarm_id: int, last: int) -> Iterator[None]:
        self._db.update("events", last, type="gap", data="{}")
        older = f"SELECT id FROM events WHERE swarm_id = ? AND id < ? AND {_PLAIN_EVENT} LIMIT 5000"
        while self._db.run(f"DELETE FROM events WHERE id IN ({older})", swarm_id, last):
            yield
