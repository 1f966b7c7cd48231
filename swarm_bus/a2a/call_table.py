"""The `calls` table: messages that A2A members have accepted, and the tasks that they became.

A call is known by its message and the member that it went to. It is followed until it has ended.
"""

import time
from typing import NamedTuple

from swarm_bus.model import Kind
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database

_THIS_CALL = "message_id = ? AND agent_id = ?"


class Followed(NamedTuple):
    """A call whose outcome is not in yet."""

    message_id: int
    task: str
    sent_at: float
    kind: Kind


class Answered(NamedTuple):
    """A call whose outcome has come back as a message."""

    task: str
    context: str
    stamp: str
    answer_kind: Kind


def add(
    db: Database, agent: Agent, message_id: int, *, task: str, context: str, stamp: str
) -> None:
    db.insert(
        "calls",
        message_id=message_id,
        agent_id=agent.id,
        sent_at=time.time(),
        task=task,
        context=context,
        stamp=stamp,
    )


def any_followed(db: Database, agent: Agent) -> bool:
    return bool(db.value("SELECT 1 FROM calls WHERE agent_id = ? AND following", agent.id))


def most_overdue(db: Database, agent: Agent, now: float, limit: int) -> list[Followed]:
    """The followed calls that have gone longest unpolled for their age. Questions weigh more."""
    rows = db.rows(
        """SELECT message_id, task, sent_at, kind
           FROM calls CROSS JOIN messages m ON m.id = message_id
           WHERE agent_id = ?1 AND following
           ORDER BY (?2 - coalesce(polled_at, sent_at)) / (abs(?2 - sent_at) + 30)
                    * iif(kind = 'question', 50, 1) DESC LIMIT ?3""",
        agent.id,
        now,
        limit,
    )
    return [Followed(message_id, task, at, Kind(kind)) for message_id, task, at, kind in rows]


def by_answer(db: Database, agent: Agent, answer_id: int | None) -> Answered | None:
    """The call that this message came back from, if the peer made a task of it."""
    row = db.row(
        """SELECT task, context, stamp, m.kind FROM calls JOIN messages m ON m.id = answer_id
           WHERE answer_id = ? AND agent_id = ? AND task != ''""",
        answer_id,
        agent.id,
    )
    if not row:
        return None
    task, context, stamp, kind = row
    return Answered(task, context, stamp, Kind(kind))


def last_context(db: Database, agent: Agent, sender: str) -> str | None:
    """The context of a sender's last call to the member."""
    sql = """SELECT context FROM calls CROSS JOIN messages m ON m.id = message_id
             WHERE agent_id = ? AND sender = ? ORDER BY message_id DESC LIMIT 1"""
    context: str | None = db.value(sql, agent.id, sender)
    return context


def stamp_of(db: Database, agent: Agent, message_id: int) -> str | None:
    """What identifies the latest question that the call's task has asked."""
    sql = f"SELECT stamp FROM calls WHERE {_THIS_CALL}"
    stamp: str | None = db.value(sql, message_id, agent.id)
    return stamp


def set_polled(db: Database, agent: Agent, message_id: int, at: float) -> None:
    db.run(f"UPDATE calls SET polled_at = ? WHERE {_THIS_CALL}", at, message_id, agent.id)


def finish(db: Database, agent: Agent, message_id: int, answer_id: int | None, stamp: str) -> None:
    """Stop following a call, as its outcome is in."""
    sql = f"UPDATE calls SET following = 0, answer_id = ?, stamp = ? WHERE {_THIS_CALL}"
    db.run(sql, answer_id, stamp, message_id, agent.id)


def abandon(db: Database, agent: Agent, message_id: int) -> None:
    """Stop following a call that has no outcome."""
    db.run(f"UPDATE calls SET following = 0 WHERE {_THIS_CALL}", message_id, agent.id)


def abandon_all(db: Database, agent: Agent) -> list[int]:
    """Stop following the member's calls, and return their messages' ids."""
    sql = "UPDATE calls SET following = 0 WHERE agent_id = ? AND following RETURNING message_id"
    return [message_id for (message_id,) in db.rows(sql, agent.id)]
