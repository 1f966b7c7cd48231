"""Calls from other machines. Each becomes a message, and a task that the member's reply ends."""

import re
import time
import uuid
from enum import StrEnum
from hashlib import sha256
from typing import NamedTuple

from swarm_bus.core.agent import Agent, Binding, Mode
from swarm_bus.core.limits import valid_body
from swarm_bus.delivery import dispatch, mailbox
from swarm_bus.errors import NotFound
from swarm_bus.model import Kind, Message, Stage
from swarm_bus.store import Database, agent_table

# `cancelled` is 0, or the time of cancelling. The first release wrote 1.
_REQUESTS = """(
    SELECT r.id, context, r.message_id, answer_id, r.agent_id,
           CASE WHEN cancelled THEN 'cancelled'
                WHEN answer_id THEN 'completed'
                WHEN d.state = 'read' THEN 'working'
                ELSE 'submitted' END AS status,
           CAST(1e6 * coalesce(answer.created_at, iif(cancelled > 1, cancelled, NULL),
                               read_at, asked.created_at) AS INTEGER) AS changed_at
    FROM requests r
    JOIN deliveries d USING (message_id, agent_id)
    JOIN messages asked ON asked.id = r.message_id
    LEFT JOIN messages answer ON answer.id = answer_id
)"""


class Status(StrEnum):
    SUBMITTED = "submitted"
    WORKING = "working"
    COMPLETED = "completed"
    CANCELLED = "cancelled"


class Request(NamedTuple):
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


def member(db: Database, swarm_name: str, name: str) -> Agent | None:
    agent = agent_table.find(db, swarm_name, name)
    return agent if agent and agent.binding.is_local else None


def receive(
    db: Database,
    agent: Agent,
    body: str,
    *,
    their_id: str,
    context: str,
    caller: str,
    awaited: bool,
    follows: str | None,
) -> str:
    """Store and deliver a call, unless it is a repeat, and return its task's id.

    A repeat has the id, the caller and the text of an earlier call. A2A lets a server use the id
    to find duplicates, but has no error for an id that comes again on another message.
    """
    digest = sha256(f"{caller!r} {valid_body(body)}".encode()).hexdigest()
    key = f"{their_id} {digest}"
    with db.write():
        repeated = db.value(
            """SELECT r.id FROM requests r JOIN messages m ON m.id = message_id
               WHERE agent_id = ? AND their_id IN (?, ?) AND body = ?""",
            agent.id,
            key,
            their_id,  # as the first release stored it
            body,
        )
        if repeated:
            return str(repeated)
        if agent.left_at:
            raise NotFound("That member has left.")
        earlier = find(db, agent, follows or "")
        message_id = mailbox.post(
            db,
            _caller(db, agent.swarm_id, caller),
            [agent],
            body,
            kind=Kind.QUESTION if awaited else Kind.MESSAGE,
            reply_to=earlier.answer_id if earlier else None,
            remote=True,
        )
        task = str(uuid.uuid4())
        ids = {"agent_id": agent.id, "message_id": message_id, "their_id": key}
        db.insert("requests", id=task, context=context or str(uuid.uuid4()), **ids)
    dispatch.now(db, [agent.id])
    return task


def find(db: Database, agent: Agent, task: str) -> Request | None:
    found = _select(db, "agent_id = ? AND id = ?", agent.id, task)
    return found[0] if found else None


def latest(db: Database, agent: Agent, context: str | None) -> list[Request]:
    """The member's tasks, or those of one context, with the last to change first."""
    where = "agent_id = ? AND context = coalesce(?, context) ORDER BY changed_at DESC, id DESC"
    return _select(db, where, agent.id, context)


def collect(db: Database, agent: Agent, request: Request) -> Message | None:
    """The task's answer, if it has one, which from now on counts as read by the caller."""
    caller = mailbox.sender_of(db, request.message_id)
    if not (request.answer_id and caller):
        return None
    answer = mailbox.get(db, agent.swarm_id, request.answer_id)
    mailbox.advance(db, caller, [answer], Stage.READ)
    return answer


def cancel(db: Database, agent: Agent, request: Request) -> bool:
    """Withdraw a call that has no answer yet, and return whether that was in time."""
    sql = "UPDATE requests SET cancelled = ? WHERE id = ? AND answer_id IS NULL AND NOT cancelled"
    with db.write():
        if not db.run(sql, time.time(), request.id):
            return False
        message = mailbox.get(db, agent.swarm_id, request.message_id)
        if message.deliveries[0].state is not Stage.QUEUED:
            mailbox.notify(db, agent, f"The caller has withdrawn #{message.id}.")
        mailbox.advance(db, agent, [message], Stage.FAILED, "withdrawn by its caller")
    dispatch.now(db, [agent.id])
    return True


def _select(db: Database, where: str, *params: object) -> list[Request]:
    columns = "id, context, message_id, answer_id, status, changed_at"
    return [
        Request(task, context, message_id, answer_id, Status(status), changed_at)
        for task, context, message_id, answer_id, status, changed_at in db.rows(
            f"SELECT {columns} FROM {_REQUESTS} WHERE {where}", *params
        )
    ]


def _caller(db: Database, swarm_id: int, claimed: str) -> Agent:
    """A row that is never a member, under a name that no member can have."""
    name = (claimed if re.fullmatch(r"\w[\w.-]{0,63}", claimed) else "caller") + "@remote"
    return agent_table.remember(db, swarm_id, name, Binding(Mode.CALLER))
