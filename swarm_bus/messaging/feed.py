"""Following a swarm's events."""

from collections.abc import Iterator
from typing import cast

from swarm_bus.delivery import mailbox
from swarm_bus.errors import NotFound
from swarm_bus.model import Event, to_json
from swarm_bus.store import Database, event_table, swarm_table

_PAGE = 500


def latest(db: Database) -> int:
    """The id of the newest event in any swarm."""
    db.require_in_place()  # callers poll this, and would wait for ever
    return event_table.latest_id(db)


def follow(db: Database, swarm_id: int, after: int, timeout: float | None) -> Iterator[Event]:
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


def _with_message(db: Database, swarm_id: int, event: Event) -> Event:
    """A stored event has only its message's id. This adds the rest, unless that was pruned."""
    try:
        message = mailbox.get(db, swarm_id, cast(int, event.data["message"]))
    except NotFound:
        return event
    fields = to_json(message)
    details = {key: fields[key] for key in ("from", "body", "kind", "reply_to", "remote")}
    details["attachments"] = fields["attachments"]
    details["from_user"] = message.from_user
    details["channel"] = message.channel
    details["to"] = [delivery.to for delivery in message.deliveries]
    return event._replace(data=event.data | details)
