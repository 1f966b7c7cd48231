"""Calls from other machines. Each becomes a message, and a task that the member's reply ends."""

import re
import uuid
from collections.abc import Sequence
from hashlib import sha256

from swarm_bus.core.agent import Agent, Binding, Mode
from swarm_bus.core.files import NO_TEXT, File
from swarm_bus.core.limits import valid_body
from swarm_bus.delivery import dispatch, mailbox
from swarm_bus.errors import NotFound
from swarm_bus.model import Kind, Message, Stage
from swarm_bus.store import Database, agent_table, attachment_files, request_table
from swarm_bus.store.request_table import Request


def member(db: Database, swarm_name: str, name: str) -> Agent | None:
    """The row of a name that callers may address, even if its member has left."""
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
    files: Sequence[File] = (),
) -> str:
    """Store and deliver a call, unless it is a repeat, and return its task's id.

    A repeat has the id, the caller, the text and the files of an earlier call. A2A lets a server
    use the id to find duplicates, but has no error for an id that comes again on another
    message.
    """
    body = valid_body(NO_TEXT if files and not body.strip() else body)
    digest = sha256(f"{caller!r} {body}".encode()).hexdigest()
    with attachment_files.drafted(db.home, files) as drafts, db.write():
        key = " ".join([their_id, digest, *(draft.file for draft in drafts)])
        repeated = request_table.id_of_earlier(db, agent, key)
        if repeated:
            return repeated
        if agent.left_at:
            raise NotFound("That member has left.")
        earlier = request_table.find(db, agent, follows or "")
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
        context = context or str(uuid.uuid4())
        request_table.add(db, agent, message_id, request_id=task, their_id=key, context=context)
        mailbox.attach(db, message_id, drafts)
    dispatch.now(db, [agent.id])
    return task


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
    with db.write():
        was_open = request_table.cancel(db, request.id)
        if not was_open:
            return False
        message = mailbox.get(db, agent.swarm_id, request.message_id)
        if message.deliveries[0].state is not Stage.QUEUED:
            mailbox.notify(db, agent, f"The caller has withdrawn #{message.id}.")
        mailbox.advance(db, agent, [message], Stage.FAILED, "withdrawn by its caller")
    dispatch.now(db, [agent.id])
    return True


def _caller(db: Database, swarm_id: int, claimed: str) -> Agent:
    """A row that is never a member, under a name that no member can have."""
    name = (claimed if re.fullmatch(r"\w[\w.-]{0,63}", claimed) else "caller") + "@remote"
    return agent_table.remember(db, swarm_id, name, Binding(Mode.CALLER))
