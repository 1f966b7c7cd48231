"""The `requests` table: the A2A tasks that callers of `swarm serve` have started."""

import time
from enum import StrEnum
from typing import NamedTuple

from swarm_bus.model.agent import Agent
from swarm_bus.store import Database

# `cancelled` is 0, or the time of cancelling.
_REQUESTS = """(
    SELECT r.id, context, r.message_id, answer_id, r.agent_id,
           CASE WHEN cancelled THEN 'cancelled'
                WHEN answer_id THEN 'completed'
                WHEN d.state = 'read' THEN 'working'
                ELSE 'submitted' END AS status,
           CAST(1e6 * coalesce(answer.created_at, nullif(cancelled, 0),
                               read_at, asked.created_at) AS INTEGER) AS changed_at
    FROM requests r
    JOIN deliveries d USING (message_id, agent_id)
    JOIN messages asked ON asked.id = r.message_id
    LEFT JOIN messages answer ON answer.id = answer_id
)"""
_OPEN = "answer_id IS NULL AND NOT cancelled"


class Status(StrEnum):
    SUBMITTED = "submitted"
    WORKING = "working"
    COMPLETED = "completed"
    CANCELLED = "cancelled"


class CallerTask(NamedTuple):
    """A task, as its caller sees it."""

    id: str
    context: str
    message_id: int
    answer_id: int | None
    status: Status
    changed_at: int
    """In microseconds, so that it is exact when a caller hands it back."""

    @property
    def is_open(self) -> bool:
        return self.status in (Status.SUBMITTED, Status.WORKING)


def find(db: Database, agent: Agent, request_id: str) -> CallerTask | None:
    found = _select(db, "agent_id = ? AND id = ?", agent.id, request_id)
    return found[0] if found else None


def latest(db: Database, agent: Agent, context: str | None) -> list[CallerTask]:
    """The member's tasks, or those of one context, with the last to change first."""
    where = "agent_id = ? AND context = coalesce(?, context) ORDER BY changed_at DESC, id DESC"
    return _select(db, where, agent.id, context)


def id_of_earlier(db: Database, agent: Agent, their_id: str) -> str | None:
    """The id of a task that was started under this id."""
    sql = "SELECT id FROM requests WHERE agent_id = ? AND their_id = ?"
    request_id: str | None = db.value(sql, agent.id, their_id)
    return request_id


def add(
    db: Database, agent: Agent, message_id: int, *, request_id: str, their_id: str, context: str
) -> None:
    db.insert(
        "requests",
        id=request_id,
        agent_id=agent.id,
        message_id=message_id,
        their_id=their_id,
        context=context,
    )


def complete(db: Database, message_id: int, answer_id: int) -> bool:
    """Give a message's task its answer, and return whether it was still open."""
    sql = f"UPDATE requests SET answer_id = ? WHERE message_id = ? AND {_OPEN}"
    return bool(db.run(sql, answer_id, message_id))


def cancel(db: Database, request_id: str) -> bool:
    """Cancel a task, and return whether it was still open."""
    sql = f"UPDATE requests SET cancelled = ? WHERE id = ? AND {_OPEN}"
    return bool(db.run(sql, time.time(), request_id))


def _select(db: Database, where: str, *params: object) -> list[CallerTask]:
    columns = "id, context, message_id, answer_id, status, changed_at"
    return [
        CallerTask(task, context, message_id, answer_id, Status(status), changed_at)
        for task, context, message_id, answer_id, status, changed_at in db.rows(
            f"SELECT {columns} FROM {_REQUESTS} WHERE {where}", *params
        )
    ]
