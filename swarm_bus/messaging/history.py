"""Looking back over messages."""

import time
from functools import partial

from swarm_bus.core.limits import valid_label
from swarm_bus.delivery import mailbox
from swarm_bus.errors import Invalid
from swarm_bus.identity.scope import Scope
from swarm_bus.messaging import channels, sending
from swarm_bus.model import Message
from swarm_bus.store import agent_table, delivery_table, message_search, message_table


def log(
    scope: Scope,
    *,
    party: str | None,
    thread: int | None,
    channel: str | None,
    search: str | None,
    since: float | None,
    limit: int,
) -> list[Message]:
    """The newest messages that match, oldest first. Nothing is marked read."""
    if limit < 1:
        raise Invalid("The limit must be at least 1.")
    db = scope.db
    swarm = scope.swarm()
    party_id = None
    if party is not None:
        # One who has left still has a history. Of any other name, `addressee` says what is wrong.
        known = agent_table.by_name(db, swarm.id, party)
        party_id = (known or sending.addressee(db, swarm, party, may_have_left=True)).id
    if thread is not None:
        thread = message_table.thread_of(db, mailbox.get(db, swarm.id, thread).id)
    newest = partial(
        message_search.newest,
        db,
        swarm.id,
        party_id=party_id,
        thread=thread,
        channel=None if channel is None else channels.known_name(scope, channel),
        sent_since=None if since is None else time.time() - since,
        words=[] if search is None else _words(search),
        limit=limit,
    )
    found = newest(outgoing=False)
    if channel is None:
        found = sorted(found + newest(outgoing=True), key=lambda message: message.id)[-limit:]
    return [
        message._replace(deliveries=delivery_table.of_message(db, message.id)) for message in found
    ]


def _words(search: str) -> list[str]:
    words = valid_label(search, "search").replace("\0", " ").split()
    if not words:
        raise Invalid("The search is empty. Give some words.")
    return words
