"""Sending and receiving."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from swarm_bus import mailbox, registry
from swarm_bus.agent import Agent
from swarm_bus.delivery import dispatch
from swarm_bus.errors import Invalid, WaitTimeout
from swarm_bus.limits import valid_body
from swarm_bus.model import Kind, Message, Receipt
from swarm_bus.scope import Scope
from swarm_bus.store import Database


def send(scope: Scope, to: str | Sequence[str], body: str, *, quiet: bool) -> Receipt:
    valid_body(body)
    names = [name for name in (to.split(",") if isinstance(to, str) else to) if name.strip()]
    if not names:
        raise Invalid("No recipient was named. `swarm members` lists who is there.")
    db, me, swarm = scope.db, scope.me(), scope.swarm()
    with db.write():
        found = (registry.get(db, swarm, name) for name in names)
        recipients = list({agent.id: agent for agent in found}.values())
        message_id = mailbox.post(db, me, recipients, body, quiet=quiet)
    return deliver(db, message_id, recipients)


def broadcast(scope: Scope, body: str, *, quiet: bool) -> Receipt:
    valid_body(body)
    db, me = scope.db, scope.me()
    with db.write():
        recipients = [agent for agent in registry.members(db, me.swarm_id) if agent.id != me.id]
        message_id = mailbox.post(db, me, recipients, body, kind=Kind.BROADCAST, quiet=quiet)
    return deliver(db, message_id, recipients)


def deliver(db: Database, message_id: int, recipients: Sequence[Agent]) -> Receipt:
    dispatch.now(db, (agent.id for agent in recipients))
    return Receipt(message_id, mailbox.deliveries(db, message_id))


@contextmanager
def reading(scope: Scope, *, peek: bool, wait: float | None) -> Iterator[list[Message]]:
    db, me = scope.db, scope.me()
    for _ in db.changes(wait or 0):
        if not mailbox.count(db, me):
            continue
        if peek:
            yield [letter.message for letter in mailbox.unread(db, me)]
            return
        with mailbox.reading(db, me) as messages:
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
