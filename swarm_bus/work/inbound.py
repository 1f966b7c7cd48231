"""Calls from other machines. Each becomes a message, and a task that the member's reply ends."""

import re
import uuid
from typing import NamedTuple

from swarm_bus import mailbox, registry
from swarm_bus.agent import Agent, Mode, Seat
from swarm_bus.delivery import dispatch
from swarm_bus.errors import Conflict, NotFound
from swarm_bus.limits import valid_body
from swarm_bus.model import Kind, Message, Stage
from swarm_bus.store import Database


class Request(NamedTuple):
    """A task, as its caller sees it."""

    id: str
    context: str
    message: Message
    answer: Message | None
    cancelled: bool


def member(db: Database, swarm_name: str, name: str) -> Agent | None:
    agent = registry.find(db, swarm_name, name)
    return agent if agent and agent.seat.is_local else None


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
    """Store and deliver a call, unless it was stored before, and return its task's id."""
    with db.write():
        seen = "SELECT id FROM requests WHERE agent_id = ? AND their_id = ?"
        if known := find(db, agent, db.value(seen, agent.id, their_id) or ""):
            if known.message.body != body:
                raise Conflict("That messageId belongs to a different message. Use a new one.")
            return known.id
        if agent.left_at:
            raise NotFound("That member has left.")
        earlier = find(db, agent, follows or "")
        message_id = mailbox.post(
            db,
            _caller(db, agent.swarm_id, caller),
            [agent],
            valid_body(body),
            kind=Kind.QUESTION if awaited else Kind.MESSAGE,
            reply_to=earlier.answer.id if earlier and earlier.answer else None,
            remote=True,
        )
        task = str(uuid.uuid4())
        ids = {"agent_id": agent.id, "message_id": message_id, "their_id": their_id}
        db.insert("requests", id=task, context=context or str(uuid.uuid4()), **ids)
    dispatch.now(db, [agent.id])
    return task


def find(db: Database, agent: Agent, task: str) -> Request | None:
    sql = "SELECT context, message_id, answer_id, cancelled FROM requests"
    if not (row := db.row(f"{sql} WHERE id = ? AND agent_id = ?", task, agent.id)):
        return None
    context, message_id, answer_id, cancelled = row
    message = mailbox.get(db, agent.swarm_id, message_id)
    answer = mailbox.get(db, agent.swarm_id, answer_id) if answer_id else None
    return Request(task, context, message, answer, bool(cancelled))


def collected(db: Database, request: Request) -> None:
    """Note that the answer has gone out to the caller."""
    if request.answer and (caller := mailbox.sender_of(db, request.message.id)):
        mailbox.advance(db, caller, [request.answer], Stage.READ)


def cancel(db: Database, agent: Agent, request: Request) -> bool:
    """Withdraw a call that has no answer yet, and return whether that was in time."""
    sql = "UPDATE requests SET cancelled = 1 WHERE id = ? AND answer_id IS NULL AND NOT cancelled"
    with db.write():
        if not db.run(sql, request.id):
            return False
        if mailbox.deliveries(db, request.message.id)[0].state is not Stage.QUEUED:
            mailbox.notify(db, agent, f"The caller has withdrawn #{request.message.id}.")
        mailbox.advance(db, agent, [request.message], Stage.FAILED, "withdrawn by its caller")
    dispatch.now(db, [agent.id])
    return True


def _caller(db: Database, swarm_id: int, claimed: str) -> Agent:
    """A row that is never a member, under a name that no member can have."""
    name = (claimed if re.fullmatch(r"\w[\w.-]{0,63}", claimed) else "caller") + "@remote"
    return registry.remember(db, swarm_id, name, Seat(Mode.CALLER))
