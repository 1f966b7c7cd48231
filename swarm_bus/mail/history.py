"""Looking back over a swarm's messages, and following its events."""

import time
from collections.abc import Iterator
from functools import partial
from typing import cast

from swarm_bus.delivery import mailbox
from swarm_bus.errors import Invalid, NotFound
from swarm_bus.identity.scope import Scope
from swarm_bus.mail import channels, messages
from swarm_bus.model import Event, Message, to_json
from swarm_bus.model.members import MessagePage
from swarm_bus.store import (
    Database,
    agent_table,
    delivery_table,
    event_table,
    message_table,
    swarm_table,
)
from swarm_bus.util.limits import valid_label

_PAGE = 500


def log(
    scope: Scope,
    *,
    party: str | None = None,
    thread: int | None = None,
    channel: str | None = None,
    search: str | None = None,
    since: float | None = None,
    limit: int,
    before: int | None = None,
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
        party_id = (known or messages.addressee(db, swarm, party, may_have_left=True)).id
    if thread is not None:
        thread = message_table.thread_of(db, mailbox.get(db, swarm.id, thread).id)
    newest = partial(
        message_table.search,
        db,
        swarm.id,
        party_id=party_id,
        thread=thread,
        channel=None if channel is None else channels.known_name(scope, channel),
        sent_since=None if since is None else time.time() - since,
        words=[] if search is None else _words(search),
        limit=limit,
        before=before,
    )
    found = newest(outgoing=False)
    if channel is None:
        found = sorted(found + newest(outgoing=True), key=lambda message: message.id)[-limit:]
    return [
        message._replace(deliveries=delivery_table.of_message(db, message.id)) for message in found
    ]


def page(scope: Scope, party: str | None, before: int | None, limit: int) -> MessagePage:
    found = log(scope, party=party, limit=limit, before=before)
    has_earlier = found and log(scope, party=party, limit=1, before=found[0].id)
    return MessagePage(tuple(found), found[0].id if has_earlier else None)


def latest_event(db: Database) -> int:
    """The id of the newest event in any swarm."""
    db.require_in_place()  # callers poll this, and would wait for ever
    return event_table.latest_id(db)


def follow_events(
    db: Database, swarm_id: int, after: int, timeout: float | None
) -> Iterator[Event]:
    """Ids rise in the order of commits, so reading on from the last one seen leaves no gap."""
    for _ in db.changes(timeout):
        page = event_table.after(db, swarm_id, after, _PAGE)
        while page:
            for event in page:
                yield _with_message(db, swarm_id, event) if event.type == "message" else event
            after = page[-1].id
            page = event_table.after(db, swarm_id, after, _PAGE)
        if swarm_table.name_of(db, swarm_id) is None:
            raise NotFound("The swarm has been deleted.")


def _words(search: str) -> list[str]:
    words = valid_label(search, "search").replace("\0", " ").split()
    if not words:
        raise Invalid("The search is empty. Give some words.")
    return words


def _with_message(db: Database, swarm_id: int, event: Event) -> Event:
    """A stored event has only its message's id. This adds the rest, unless that was pruned."""
    try:
        message = mailbox.get(db, swarm_id, cast(int, event.data["message"]))
    except NotFound:
        return event
    fields = to_json(message)
    shown = {key: fields[key] for key in ("from", "body", "kind", "reply_to", "remote")}
    shown["attachments"] = fields["attachments"]
    shown["from_user"] = message.from_user
    shown["channel"] = message.channel
    shown["to"] = [delivery.to for delivery in message.deliveries]
    return event._replace(data=event.data | shown)
