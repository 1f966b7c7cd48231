"""Sending and receiving."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from swarm_bus.core.agent import Agent, Mode
from swarm_bus.core.limits import name_key, valid_body, valid_label
from swarm_bus.delivery import dispatch, mailbox
from swarm_bus.errors import Conflict, Invalid, WaitTimeout
from swarm_bus.identity.scope import Scope
from swarm_bus.model import Kind, Message, Receipt, Stage
from swarm_bus.store import Database, agent_table, waiting
from swarm_bus.store.waiting import Wait

_ASKER_WAIT = 1.0


def send(
    scope: Scope, to: str | Sequence[str], body: str, *, quiet: bool, key: str | None
) -> Receipt:
    valid_body(body)
    names = [name for name in (to.split(",") if isinstance(to, str) else to) if name.strip()]
    if not names:
        raise Invalid("No recipient was named. `swarm members` lists who is there.")
    db, me, swarm = scope.db, scope.me(), scope.swarm()
    with db.write():
        if key is not None and (
            earlier := _sent_with(db, me, valid_label(key, "key"), body, names)
        ):
            return Receipt(earlier, mailbox.deliveries(db, earlier))
        found = (agent_table.get(db, swarm, name) for name in names)
        recipients = list({agent.id: agent for agent in found}.values())
        message_id = mailbox.post(db, me, recipients, body, quiet=quiet, key=key)
    return deliver(db, message_id, recipients)


def _sent_with(db: Database, me: Agent, key: str, body: str, names: list[str]) -> int | None:
    """The message that the sender already stored under the key."""
    row = db.row("SELECT id, body FROM messages WHERE sender_id = ? AND key = ?", me.id, key)
    if not row:
        return None
    reached = {name_key(delivery.to) for delivery in mailbox.deliveries(db, row[0])}
    if row[1] != body or reached != set(map(name_key, names)):
        raise Conflict(f"That key belongs to #{row[0]}, a different message. Use another key.")
    return int(row[0])


def reply(scope: Scope, message_id: int, body: str, *, quiet: bool) -> Receipt:
    valid_body(body)
    db, me = scope.db, scope.about_message(message_id).me()
    with db.write():
        original = mailbox.get(db, me.swarm_id, message_id)
        if not (author := mailbox.sender_of(db, message_id)):
            raise Invalid(f"#{message_id} is a notice from swarm itself, and needs no reply.")
        recipients = [author]
        if author.id == me.id:  # adding to one's own message
            named = (agent_table.by_name(db, me.swarm_id, each.to) for each in original.deliveries)
            recipients = list(filter(None, named))
        answer = mailbox.post(db, me, recipients, body, reply_to=message_id, quiet=quiet)
        if original.kind is Kind.QUESTION and me.id not in db.reading:
            mailbox.advance(db, me, [original], Stage.READ)  # wherever it was seen
        if any(agent.binding.mode is Mode.CALLER for agent in recipients):
            if name_key(original.deliveries[0].to) != name_key(me.name):
                raise Conflict(
                    f"#{message_id} is {original.deliveries[0].to}'s to answer. Tell them."
                )
            _complete_request(db, message_id, answer)
    if Wait(message_id, author.id, me.id) in waiting.current(db.home):
        any(not mailbox.among(db, author, {answer}, awaited=True) for _ in db.changes(_ASKER_WAIT))
    return deliver(db, answer, recipients)


def _complete_request(db: Database, message_id: int, answer: int) -> None:
    still_open = "message_id = ? AND answer_id IS NULL AND NOT cancelled"
    if not db.run(f"UPDATE requests SET answer_id = ? WHERE {still_open}", answer, message_id):
        raise Conflict(
            f"The caller's task for #{message_id} has ended, and takes no more replies. "
            "To write to it unasked, make it a member with `swarm register-a2a`."
        )


def broadcast(scope: Scope, body: str, *, quiet: bool) -> Receipt:
    valid_body(body)
    db, me = scope.db, scope.me()
    with db.write():
        recipients = [agent for agent in agent_table.members(db, me.swarm_id) if agent.id != me.id]
        message_id = mailbox.post(db, me, recipients, body, kind=Kind.BROADCAST, quiet=quiet)
    return deliver(db, message_id, recipients)


def deliver(db: Database, message_id: int, recipients: Sequence[Agent]) -> Receipt:
    dispatch.now(db, (agent.id for agent in recipients))
    return Receipt(message_id, mailbox.deliveries(db, message_id))


@contextmanager
def reading(
    scope: Scope, *, peek: bool, wait: float | None, max_bytes: int | None
) -> Iterator[list[Message]]:
    db, me = scope.db, scope.me()
    if wait:
        dispatch.revive(db)  # what is awaited may need a courier that has died
    for _ in db.changes(wait or 0):
        if not mailbox.count(db, me):
            continue
        if peek:
            yield [letter.message for letter in mailbox.batch(db, me, "1", max_bytes)]
            return
        with mailbox.reading(db, me, max_bytes=max_bytes) as messages:
            if messages:  # unless another reader was quicker
                yield messages
                return
    if wait is not None:
        raise WaitTimeout(f"No mail came within {wait:g} s.")
    yield []


@contextmanager
def showing(scope: Scope, message_id: int) -> Iterator[Message]:
    scope = scope.about_message(message_id)
    message = mailbox.get(scope.db, scope.swarm().id, message_id)
    me, this = scope.me_if_joined(), f"message_id = {message.id}"
    if me and mailbox.count(scope.db, me, this):
        with mailbox.reading(scope.db, me, this):
            yield message
    else:
        yield message
