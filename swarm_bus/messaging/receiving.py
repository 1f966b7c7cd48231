"""Reading one's mail by command."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from swarm_bus.core.agent import Agent
from swarm_bus.delivery import dispatch, mailbox
from swarm_bus.errors import WaitTimeout
from swarm_bus.hosts import HOSTS
from swarm_bus.identity.scope import Scope
from swarm_bus.model import Message
from swarm_bus.store import delivery_table


@contextmanager
def reading(
    scope: Scope, *, peek: bool, wait: float | None, max_bytes: int | None
) -> Iterator[list[Message]]:
    """Yield the caller's unread mail, which is read if the block ends well."""
    db = scope.db
    me = scope.speaker()
    began = time.time()
    if wait:
        dispatch.revive(db)  # what is awaited may need a courier that has died
    for _ in db.changes(wait or 0):
        if not mailbox.count(db, me):
            continue
        if peek:
            yield mailbox.messages_of(mailbox.batch(db, me, max_bytes))
            return
        if wait and is_in_background(me, began):
            raise WaitTimeout("Mail has come. As this ran in the background, it is left unread.")
        with mailbox.reading(db, me, max_bytes=max_bytes) as messages:
            if messages:  # unless another reader was quicker
                yield messages
                return
    if wait is not None:
        raise WaitTimeout(f"No mail came within {wait:g} s.")
    yield []


def is_in_background(me: Agent, since: float) -> bool:
    """Whether the caller's model has stopped waiting for this command, and may miss its output."""
    host = HOSTS.get(me.binding.host or "")
    return bool(host and host.sessions.has_moved_on(me.binding, since))


@contextmanager
def showing(scope: Scope, message_id: int) -> Iterator[Message]:
    """Yield one message. For its recipient, it is read if the block ends well."""
    scope = scope.about_message(message_id)
    message = mailbox.get(scope.db, scope.swarm().id, message_id)
    me = scope.addressee_of(message_id)
    if me and delivery_table.is_unread(scope.db, me, message.id):
        with mailbox.reading(scope.db, me, ids={message.id}):
            yield message
    else:
        yield message
