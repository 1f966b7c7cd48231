"""The `deliveries` table: how far each message has got towards each of its recipients.

A delivery is unread while it is queued, sending or sent. It is exposed if its recipient may have
seen the body, though that was never confirmed.
"""

import os
import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from swarm_bus.model import Delivery, Message, Stage, moment
from swarm_bus.model.agent import Agent, Mode
from swarm_bus.store import UNCONFIRMED, UNREAD, Database, event_table, message_table, slots
from swarm_bus.system import locks
from swarm_bus.system.paths import Home, is_blank

_NAME = r"\d+-\d+-\d+"
_WITH_MESSAGES = "deliveries CROSS JOIN messages m ON m.id = message_id"
_UNREAD_BY = f"agent_id = ? AND {UNREAD}"
_UNANNOUNCED = "state != 'sent' AND NOT quiet"
_THIS_DELIVERY = "message_id = ? AND agent_id = ?"


class Wait(NamedTuple):
    """An `ask` that is waiting: the ids of its message and of the two members."""

    question: int
    asker: int
    asked: int


class Pending(NamedTuple):
    """A message that one recipient has not read, and how far it has got."""

    message: Message
    stage: Stage


class Undelivered(NamedTuple):
    """Since when a message has waited to wake its recipient, and for what."""

    since: float
    reason: str


class MailFilter(NamedTuple):
    """Which of a recipient's unread messages are meant. By default, all."""

    stages: Collection[Stage] = ()
    ids: Collection[int] | None = None
    reason: str | None = None
    exposed: bool = False
    """Only those that are."""
    skip_sent_over: int | None = None
    """Leave out what has been sent, if its body is over so many bytes or is remote."""


ALL = MailFilter()


def of_message(db: Database, message_id: int) -> tuple[Delivery, ...]:
    """If the message is from another swarm, its recipients are named as NAME@SWARM."""
    rows = db.rows(
        """SELECT name || coalesce((
               SELECT '@' || s.name FROM messages m JOIN swarms s ON s.id = m.swarm_id
               WHERE m.id = ?1 AND from_swarm IS NOT NULL), ''), state, reason, sent_at, read_at
           FROM deliveries JOIN agents ON id = agent_id WHERE message_id = ?1 ORDER BY id""",
        message_id,
    )
    return tuple(
        Delivery(name, Stage(state), reason, sent and moment(sent), read and moment(read))
        for name, state, reason, sent, read in rows
    )


def recipient_ids(db: Database, message_id: int) -> list[int]:
    sql = "SELECT agent_id FROM deliveries WHERE message_id = ? ORDER BY agent_id"
    return [id for (id,) in db.rows(sql, message_id)]


def readers(db: Database, message_id: int) -> dict[str, bool]:
    """By each recipient's name, whether the message is quiet for it."""
    sql = "SELECT name, quiet FROM deliveries JOIN agents ON id = agent_id WHERE message_id = ?"
    return {name: bool(quiet) for name, quiet in db.rows(sql, message_id)}


def unread(
    db: Database, agent: Agent, only: MailFilter, limit: int | None, not_answering: Sequence[Wait]
) -> list[Pending]:
    """The agent's unread mail, oldest first, without what answers these waits."""
    conditions, params = _conditions(only)
    conditions += [f"NOT ({_answers(wait)})" for wait in not_answering]
    rows = db.rows(
        f"""SELECT {message_table.COLUMNS}, exposed, state FROM {_WITH_MESSAGES}
            WHERE {" AND ".join([_UNREAD_BY, *conditions])} ORDER BY message_id LIMIT ?""",
        agent.id,
        *params,
        -1 if limit is None else limit,
    )
    return [
        Pending(message_table.from_row(db, row)._replace(repeat=bool(exposed)), Stage(state))
        for *row, exposed, state in rows
    ]


def count_unread(db: Database, agent: Agent, up_to: int | None = None) -> int:
    unread = f"FROM deliveries WHERE {_in_inbox(agent)}"
    if up_to is None:
        return int(db.value(f"SELECT count(*) {unread}", agent.id))
    return int(db.value(f"SELECT count(*) FROM (SELECT 1 {unread} LIMIT ?)", agent.id, up_to))


def is_unread(db: Database, agent: Agent, message_id: int) -> bool:
    sql = f"SELECT 1 FROM deliveries WHERE {_in_inbox(agent)} AND message_id = ?"
    return bool(db.value(sql, agent.id, message_id))


def any_unannounced(db: Database, agent: Agent) -> bool:
    """Whether the agent has mail that is neither sent nor quiet."""
    sql = f"SELECT 1 FROM deliveries WHERE {_UNREAD_BY} AND {_UNANNOUNCED} LIMIT 1"
    return bool(db.value(sql, agent.id))


def first_undelivered(db: Database, agent: Agent) -> Undelivered | None:
    """Of the oldest of the agent's mail that is neither sent nor quiet."""
    sql = f"""SELECT created_at, coalesce(reason, state) FROM {_WITH_MESSAGES}
              WHERE {_UNREAD_BY} AND {_UNANNOUNCED} ORDER BY message_id LIMIT 1"""
    row = db.row(sql, agent.id)
    return Undelivered(*row) if row else None


def read_since(db: Database, agent: Agent, since: float) -> set[int]:
    """The ids of what the agent has read since then, among its swarm's latest messages."""
    latest = "SELECT id FROM messages WHERE swarm_id = ? ORDER BY id DESC LIMIT 10000"
    sql = f"""SELECT message_id FROM deliveries
              WHERE message_id IN ({latest}) AND agent_id = ? AND read_at > ?"""
    return {id for (id,) in db.rows(sql, agent.swarm_id, agent.id, since)}


def last_unread_from_user(db: Database, agent: Agent) -> float:
    """When the person last sent the agent something that it has not read, or 0."""
    sql = f"""SELECT max(created_at) FROM {_WITH_MESSAGES}
              WHERE {_UNREAD_BY} AND from_user AND NOT quiet"""
    return float(db.value(sql, agent.id) or 0)


def answer_to(db: Database, wait: Wait) -> int | None:
    """The id of the first message that ends an `ask`."""
    answer_id: int | None = db.value(
        f"""SELECT min(id) FROM messages CROSS JOIN deliveries ON message_id = id
            WHERE thread = ? AND agent_id = ? AND {_answers(wait)}""",
        wait.question,
        wait.asker,
    )
    return answer_id


def unread_question(db: Database, agent_id: int, sender: str) -> int | None:
    """The id of a question from this sender that the agent has not read."""
    question_id: int | None = db.value(
        f"""SELECT m.id FROM {_WITH_MESSAGES}
            WHERE {_UNREAD_BY} AND kind = 'question' AND sender = ? COLLATE NOCASE""",
        agent_id,
        sender,
    )
    return question_id


def unread_by_sender(
    db: Database, agent: Agent, except_reasons: Sequence[str]
) -> list[tuple[int, int, int]]:
    """For each other sender of unread mail: its id, how many messages, and the last one's id.

    Quiet mail, broadcasts and notices do not count.
    """
    return db.rows(
        f"""SELECT sender_id, count(*), max(m.id) FROM {_WITH_MESSAGES}
            WHERE agent_id = ?1 AND {UNREAD} AND sender_id != ?1 AND NOT quiet
              AND kind IN ('message', 'question') AND reason NOT IN ({slots(except_reasons)})
              AND NOT {UNCONFIRMED}
            GROUP BY sender_id""",
        agent.id,
        *except_reasons,
    )


# Changes. The caller holds the write lock wherever one comes with an event.


def add(db: Database, message_id: int, agent: Agent, *, quiet: bool, reason: str) -> None:
    """Queue a message for one recipient."""
    db.insert("deliveries", message_id=message_id, agent_id=agent.id, quiet=quiet, reason=reason)


def add_many(db: Database, rows: Sequence[tuple[int, int, bool, str]]) -> None:
    """Each has the ids of a message and its recipient, whether it is quiet, and the reason."""
    db.insert_many("deliveries", "message_id, agent_id, quiet, reason", rows)


def add_imported(db: Database, message_id: int, agent: Agent, *, read: bool, exposed: bool) -> None:
    """Add a delivery from another tool. If it is unread, it wakes nobody."""
    db.insert(
        "deliveries",
        message_id=message_id,
        agent_id=agent.id,
        state=Stage.READ if read else Stage.QUEUED,
        reason=None if read else "imported: waits in the inbox",
        quiet=True,
        exposed=exposed,
    )


def advance(
    db: Database,
    agent: Agent,
    message_ids: Sequence[int],
    stage: Stage,
    reason: str | None,
    *,
    exposed: bool,
) -> None:
    """Move those that are unread to a stage. Only an outcome gets the reason, and an event."""
    now = time.time()
    is_outcome = stage in (Stage.SENT, Stage.READ, Stage.FAILED)
    changes = "state = ?, exposed = exposed OR ?"
    params: list[object] = [stage, exposed]
    if is_outcome:
        changes += ", reason = ?, sent_at = coalesce(sent_at, ?), read_at = ?"
        params += [reason, now, now if stage is Stage.READ else None]
    sql = f"UPDATE deliveries SET {changes} WHERE {_THIS_DELIVERY} AND {UNREAD}"
    for message_id in message_ids:
        moved = db.run(sql, *params, message_id, agent.id)
        if moved and is_outcome:
            _record(db, agent, message_id, stage)


def put_back(db: Database, agent: Agent, message_id: int, stage: Stage, reason: str) -> None:
    """Return a delivery to an unread stage, as exposed, even if it was read. Failed is final."""
    sql = f"""UPDATE deliveries SET state = ?, exposed = 1, read_at = NULL, reason = ?
              WHERE {_THIS_DELIVERY} AND state != 'failed'"""
    moved = db.run(sql, stage, reason, message_id, agent.id)
    if moved:
        _record(db, agent, message_id, stage)


def clear_exposed(db: Database, agent: Agent, message_id: int) -> None:
    db.run(f"UPDATE deliveries SET exposed = 0 WHERE {_THIS_DELIVERY}", message_id, agent.id)


def make_quiet(db: Database, agent: Agent, reason: str) -> None:
    """Have the agent's queued mail wake it no more."""
    queued = f"{_UNREAD_BY} AND state = 'queued'"
    db.run(f"UPDATE deliveries SET quiet = 1, reason = ? WHERE {queued}", reason, agent.id)


def set_aside_unshared(db: Database, agent: Agent, reason: str) -> None:
    """Have the agent's unread mail that no other machine has wait quietly, for this reason."""
    unshared = "(SELECT machine FROM messages WHERE id = message_id) IS NULL"
    sql = f"UPDATE deliveries SET quiet = 1, reason = ? WHERE {_UNREAD_BY} AND {unshared}"
    db.run(sql, reason, agent.id)


def requeue_sent(db: Database, agent: Agent) -> None:
    """Queue again what was sent to the agent, and not read."""
    sent = f"{_UNREAD_BY} AND state = 'sent'"
    db.run(f"UPDATE deliveries SET state = 'queued' WHERE {sent}", agent.id)


def requeue_sending(db: Database, agent: Agent) -> None:
    """Queue again, as exposed, what is still being handed over. With none, nothing is written."""
    sending = f"{_UNREAD_BY} AND state = 'sending'"
    if db.value(f"SELECT 1 FROM deliveries WHERE {sending}", agent.id):
        db.run(f"UPDATE deliveries SET state = 'queued', exposed = 1 WHERE {sending}", agent.id)


def explain_queued(db: Database, agent: Agent, reason: str) -> None:
    """Set the reason of queued mail that is not quiet. With no change, nothing is written."""
    stale = f"{_UNREAD_BY} AND state = 'queued' AND NOT quiet AND reason IS NOT ?"
    if db.value(f"SELECT 1 FROM deliveries WHERE {stale}", agent.id, reason):
        db.run(f"UPDATE deliveries SET reason = ? WHERE {stale}", reason, agent.id, reason)


def explain_unread(db: Database, agent: Agent, reason: str) -> None:
    """Set the reason of all that waits for the agent, and is not being handed over."""
    waiting = f"{_UNREAD_BY} AND state != 'sending' AND NOT {UNCONFIRMED}"
    db.run(f"UPDATE deliveries SET reason = ? WHERE {waiting}", reason, agent.id)


def _record(db: Database, agent: Agent, message_id: int, stage: Stage) -> None:
    change = {"message": message_id, "to": agent.name, "state": stage}
    event_table.record(db, agent.swarm_id, "delivery", **change)


def _in_inbox(agent: Agent) -> str:
    return f"{_UNREAD_BY} AND NOT {UNCONFIRMED}" if agent.binding.mode is Mode.A2A else _UNREAD_BY


def _answers(wait: Wait) -> str:
    """What ends an `ask`, in SQL: the asked member's reply, or a notice that none will come.

    The person may answer from any machine.
    """
    is_asked = f"coalesce(sender_id, {wait.asked}) = {wait.asked}"
    is_the_person = f"""machine IS NOT NULL AND sender LIKE 'Human@%'
                        AND (SELECT key FROM agents WHERE id = {wait.asked}) = 'human'"""
    return f"reply_to IS {wait.question} AND ({is_asked} OR ({is_the_person}))"


def _conditions(only: MailFilter) -> tuple[list[str], list[object]]:
    conditions: list[str] = []
    params: list[object] = []
    if only.stages:
        conditions.append(f"state IN ({slots(only.stages)})")
        params += only.stages
    if only.ids is not None:
        listed = ", ".join(f"{id:d}" for id in only.ids)  # there may be more than can be bound
        conditions.append(f"message_id IN ({listed})")
    if only.reason is not None:
        conditions.append("reason = ?")
        params.append(only.reason)
    if only.exposed:
        conditions.append("exposed")
    if only.skip_sent_over is not None:
        conditions.append("NOT (state = 'sent' AND (remote OR length(CAST(body AS BLOB)) > ?))")
        params.append(only.skip_sent_over)
    return conditions, params


# Who is waiting in `ask`. Each asker holds a lock, so a killed one stops counting at once.


@contextmanager
def announce_wait(home: Home, wait: Wait) -> Iterator[None]:
    path = os.path.join(home.folder("waits"), "-".join(map(str, wait)))
    with locks.holding(path, wait=5):
        try:
            yield
        finally:
            if is_blank(path):  # otherwise the lock was taken on a file of the user's
                os.unlink(path)


def current_waits(home: Home) -> list[Wait]:
    try:
        names = os.listdir(home.file("waits"))
    except FileNotFoundError:
        return []
    paths = {name: home.file("waits", name) for name in names if re.fullmatch(_NAME, name)}
    held = (name for name, path in paths.items() if os.path.isfile(path) and locks.is_held(path))
    return [Wait(*map(int, name.split("-"))) for name in held]
