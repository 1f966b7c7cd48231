"""Messages, and the one row per recipient through which every route claims them.

Whoever hands mail over holds the recipient's lock meanwhile. That keeps the order, and it means
that a row found `sending` by the lock's next holder was left by a crash.
"""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from typing import Any, NamedTuple

from swarm_bus.core.agent import Agent, Mode
from swarm_bus.errors import Conflict, NotFound
from swarm_bus.model import Delivery, Kind, Message, Stage, moment
from swarm_bus.store import (
    UNCONFIRMED,
    UNREAD,
    Database,
    agent_table,
    event_table,
    markers,
    slots,
    waiting,
)
from swarm_bus.system import locks

SWARM_ITSELF = "(swarm)"
UNTRIED = "waits in the inbox"
_UNTRIED = {Mode.A2A: "going to its endpoint", Mode.CALLER: "kept for the caller to collect"}
_KEPT = "kept for whoever next joins under this name"
_FRAME_BYTES = 200  # what is printed around a body, as text or as JSON
_AT_ONCE = 2000  # deliveries in one transaction
_BREATH = 0.03  # SQLite's lock is not fair: a waiting writer needs a gap to get in
COLUMNS = "m.id, uuid, sender, m.body, kind, reply_to, remote, created_at"


class Letter(NamedTuple):
    """A message on its way to one recipient."""

    message: Message
    stage: Stage
    quiet: bool


def post(
    db: Database,
    sender: Agent | None,
    recipients: Sequence[Agent],
    body: str,
    *,
    kind: Kind = Kind.MESSAGE,
    quiet: bool = False,
    reply_to: int | None = None,
    key: str | None = None,
    remote: bool = False,
) -> int:
    """Store a message with its deliveries, and return its id. With no sender it is swarm's own."""
    swarm_id = (sender or recipients[0]).swarm_id
    with db.write():
        message_id = db.insert(
            "messages",
            uuid=_new_uuid(),
            swarm_id=swarm_id,
            sender=sender.name if sender else SWARM_ITSELF,
            sender_id=sender and sender.id,
            kind=kind,
            reply_to=reply_to,
            thread=reply_to and thread_of(db, reply_to),
            remote=remote,
            key=key,
            created_at=time.time(),
            body=body,
        )
        for agent in recipients:
            _address(db, message_id, agent, quiet and agent.binding.is_local)
        event_table.record(db, swarm_id, "message", message=message_id)
    return message_id


def _address(db: Database, message_id: int, agent: Agent, quiet: bool) -> None:
    reason = (
        "quiet: waits for its next turn" if quiet else _UNTRIED.get(agent.binding.mode, UNTRIED)
    )
    if agent.left_at and agent.binding.mode is not Mode.CALLER:
        reason = f"left: {_KEPT}"
    db.insert("deliveries", message_id=message_id, agent_id=agent.id, quiet=quiet, reason=reason)
    if agent.left_at is None:
        markers.flag_mail(db.home, agent)
        if not quiet and (agent.binding.mode is not Mode.HEADLESS or agent.binding.process):
            db.update("agents", agent.id, due=True)


def sender_of(db: Database, message_id: int) -> Agent | None:
    return agent_table.by_id(
        db, db.value("SELECT sender_id FROM messages WHERE id = ?", message_id)
    )


def get(db: Database, swarm_id: int, message_id: int) -> Message:
    sql = f"SELECT {COLUMNS} FROM messages m WHERE id = ? AND swarm_id = ?"
    if not (row := db.row(sql, message_id, swarm_id)):
        raise NotFound(f"There is no message #{message_id} in this swarm. Check the id.")
    return message_from(row)._replace(deliveries=deliveries(db, message_id))


def thread_of(db: Database, message_id: int) -> int:
    return int(db.value("SELECT thread FROM messages WHERE id = ?", message_id) or message_id)


def deliveries(db: Database, message_id: int) -> tuple[Delivery, ...]:
    rows = db.rows(
        """SELECT name, state, reason, sent_at, read_at
           FROM deliveries JOIN agents ON id = agent_id WHERE message_id = ? ORDER BY id""",
        message_id,
    )
    return tuple(
        Delivery(name, Stage(state), reason, sent and moment(sent), read and moment(read))
        for name, state, reason, sent, read in rows
    )


def unread(
    db: Database, agent: Agent, limit: int = -1, where: str = "1", *, awaited: bool = False
) -> list[Letter]:
    """The agent's unread mail, oldest first. Answers that an `ask` awaits are left to it."""
    for question, asker, asked in () if awaited else waiting.current(db.home):
        if asker == agent.id:
            where += f" AND NOT ({answers(question, asked)})"
    rows = db.rows(
        f"""SELECT {COLUMNS}, exposed, state, quiet
            FROM deliveries CROSS JOIN messages m ON m.id = message_id
            WHERE agent_id = ? AND {UNREAD} AND {where} ORDER BY message_id LIMIT ?""",
        agent.id,
        limit,
    )
    return [
        Letter(message_from(row)._replace(repeat=bool(exposed)), Stage(state), bool(quiet))
        for *row, exposed, state, quiet in rows
    ]


def answers(question: int, asked: int) -> str:
    """SQL for the messages that end an `ask`: the asked member's replies, or swarm's excuse."""
    return f"reply_to IS {question} AND coalesce(sender_id, {asked}) = {asked}"


def among(db: Database, agent: Agent, ids: set[int], *, awaited: bool = False) -> list[Message]:
    """Those of the agent's unread messages that have these ids."""
    where = f"message_id IN ({', '.join(map(str, ids))})"
    letters = unread(db, agent, where=where, awaited=awaited) if ids else []
    return [letter.message for letter in letters]


def count(db: Database, agent: Agent, where: str = "1") -> int:
    if agent.binding.mode is Mode.A2A:
        where += f" AND NOT {UNCONFIRMED}"
    sql = f"SELECT count(*) FROM deliveries WHERE agent_id = ? AND {UNREAD} AND {where}"
    return int(db.value(sql, agent.id))


def wants_waking(db: Database, agent: Agent) -> bool:
    """Whether mail waits that nothing has announced yet, and whose sender wanted a wake."""
    sql = f"SELECT 1 FROM deliveries WHERE agent_id = ? AND {UNREAD} AND state != 'sent'"
    return bool(db.value(f"{sql} AND NOT quiet LIMIT 1", agent.id))


def lock_of(db: Database, agent: Agent) -> str:
    return db.home.lock(f"mail-{agent.id}")


@contextmanager
def locked(db: Database, agent: Agent, wait: float) -> Iterator[bool]:
    """Take the right to hand over the agent's mail, and yield whether that succeeded."""
    with locks.holding(lock_of(db, agent), wait) as held:
        orphans = f"agent_id = ? AND {UNREAD} AND state = 'sending'"
        if held and db.value(f"SELECT 1 FROM deliveries WHERE {orphans}", agent.id):
            db.run(f"UPDATE deliveries SET state = 'queued', exposed = 1 WHERE {orphans}", agent.id)
        yield held


@contextmanager
def claim(db: Database, agent: Agent, letters: Sequence[Letter]) -> Iterator[None]:
    """Mark letters as being handed over. If the block raises, they are put back as they were."""
    advance(db, agent, [letter.message for letter in letters], Stage.SENDING)
    try:
        yield
    except Exception:
        for stage in {letter.stage for letter in letters}:
            advance(db, agent, [each.message for each in letters if each.stage is stage], stage)
        raise


@contextmanager
def handing_over(db: Database, agent: Agent, letters: Sequence[Letter]) -> Iterator[list[Message]]:
    """Yield the letters' messages, which become read only if the block ends well."""
    messages = [letter.message for letter in letters]
    with claim(db, agent, letters):
        yield messages
    advance(db, agent, messages, Stage.READ)


@contextmanager
def reading(
    db: Database, agent: Agent, where: str = "1", max_bytes: int | None = None
) -> Iterator[list[Message]]:
    """Hand unread mail over. A block inside another gets only what has come since."""
    with ExitStack() as stack:
        if agent.id not in db.reading:
            if not stack.enter_context(locked(db, agent, wait=30)):
                raise Conflict(f"Another process is still reading {agent.name}'s mail. Try again.")
            db.reading.add(agent.id)
            stack.callback(db.reading.remove, agent.id)
        letters = batch(db, agent, f"state != 'sending' AND {where}", max_bytes)
        yield stack.enter_context(handing_over(db, agent, letters))


def batch(db: Database, agent: Agent, where: str, max_bytes: int | None) -> list[Letter]:
    """The oldest unread letters that fit in so many bytes when printed, and at least one."""
    if max_bytes is None:
        return unread(db, agent, where=where)
    letters = unread(db, agent, max(1, max_bytes // _FRAME_BYTES), where)
    sizes = (len(letter.message.body.encode()) + _FRAME_BYTES for letter in letters)
    fitting = sum(total <= max_bytes for total in accumulate(sizes))
    return letters[: max(1, fitting)]


def advance(
    db: Database,
    agent: Agent,
    messages: Sequence[Message],
    stage: Stage,
    reason: str | None = None,
    *,
    exposed: bool = False,
) -> None:
    """Move deliveries to a stage. One that is read or failed stays so."""
    for start in range(0, len(messages), _AT_ONCE):
        if start:
            time.sleep(_BREATH)
        with db.write():
            _advance(db, agent, messages[start : start + _AT_ONCE], stage, reason, exposed)


def _advance(
    db: Database,
    agent: Agent,
    messages: Sequence[Message],
    stage: Stage,
    reason: str | None,
    exposed: bool,
) -> None:
    now = time.time()
    settled = stage in (Stage.SENT, Stage.READ, Stage.FAILED)
    changes = "state = ?, exposed = exposed OR ?"
    params: list[object] = [stage, exposed]
    if settled:
        changes += ", reason = ?, sent_at = coalesce(sent_at, ?), read_at = ?"
        params += [reason, now, now if stage is Stage.READ else None]
    sql = f"UPDATE deliveries SET {changes} WHERE message_id = ? AND agent_id = ? AND {UNREAD}"
    for message in messages:
        if db.run(sql, *params, message.id, agent.id) and settled:
            change = {"message": message.id, "to": agent.name, "state": stage}
            event_table.record(db, agent.swarm_id, "delivery", **change)
    if stage is Stage.READ and agent.binding.session:
        db.update("agents", agent.id, rings=0)
        if not unread(db, agent, 1, awaited=True):
            markers.clear_mail(db.home, agent)


def recall(db: Database, agent: Agent, ids: set[int], stage: Stage, reason: str) -> None:
    """Make messages unread again, because the host dropped the prompt that carried them."""
    sql = """UPDATE deliveries SET state = ?, exposed = 1, read_at = NULL, reason = ?
             WHERE message_id = ? AND agent_id = ? AND state != 'failed'"""
    with db.write():
        for message_id in sorted(ids):
            if db.run(sql, stage, reason, message_id, agent.id):
                change = {"message": message_id, "to": agent.name, "state": stage}
                event_table.record(db, agent.swarm_id, "delivery", **change)
        markers.flag_mail(db.home, agent)


def conceal(db: Database, agent: Agent, messages: Sequence[Message]) -> None:
    """Note that an attempt which might have shown these messages certainly did not."""
    sql = "UPDATE deliveries SET exposed = 0 WHERE message_id = ? AND agent_id = ?"
    with db.write():
        for message in messages:
            db.run(sql, message.id, agent.id)


def explain(db: Database, agent: Agent, reason: str) -> None:
    """Say what the agent's queued mail is waiting for."""
    stale = f"agent_id = ? AND {UNREAD} AND state = 'queued' AND NOT quiet AND reason IS NOT ?"
    if db.value(f"SELECT 1 FROM deliveries WHERE {stale}", agent.id, reason):
        db.run(f"UPDATE deliveries SET reason = ? WHERE {stale}", reason, agent.id, reason)


def strand(db: Database, agent: Agent, why: str) -> None:
    """Note that the agent's mail has no reader now, and tell those who wrote to it.

    A sender who is about to learn that from the receipt, or already has, is not told twice.
    """
    reason = f"{why}: {_KEPT}"
    informed = (reason, UNTRIED) if agent.left_at is None else (reason,)
    with db.write():
        rows = db.rows(
            f"""SELECT sender_id, count(*), max(m.id)
                FROM deliveries CROSS JOIN messages m ON m.id = message_id
                WHERE agent_id = ?1 AND {UNREAD} AND sender_id != ?1 AND NOT quiet
                  AND kind IN ('message', 'question') AND reason NOT IN ({slots(informed)})
                  AND NOT {UNCONFIRMED}
                GROUP BY sender_id""",
            agent.id,
            *informed,
        )
        waiting = f"agent_id = ? AND {UNREAD} AND state != 'sending' AND NOT {UNCONFIRMED}"
        db.run(f"UPDATE deliveries SET reason = ? WHERE {waiting}", reason, agent.id)
        for sender_id, total, last in rows:
            which = f"#{last}" + (f" and {total - 1} more" if total > 1 else "")
            sender = agent_table.by_id(db, sender_id)
            if sender and sender.left_at is None:
                notify(db, sender, f"{agent.name} has not read your {which} ({reason}).")


def notify(db: Database, agent: Agent, text: str) -> None:
    """Send a notice of swarm's own. Only members on this machine get those."""
    if agent.binding.is_local:
        post(db, None, [agent], text, kind=Kind.NOTICE)


def message_from(row: Any) -> Message:
    id, uuid, sender, body, kind, reply_to, remote, created_at = row
    return Message(id, uuid, sender, body, Kind(kind), reply_to, bool(remote), moment(created_at))


def _new_uuid() -> str:
    from uuid import UUID

    return str(UUID(bytes=os.urandom(16), version=4))
