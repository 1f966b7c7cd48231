"""Filling the outbox from the swarm's events, so that no command has to know that it is linked."""

from swarm_bus.core.agent import Agent, names_human
from swarm_bus.core.limits import MAX_LABEL
from swarm_bus.errors import Invalid
from swarm_bus.model import Event, Stage
from swarm_bus.sharing import copies, records
from swarm_bus.store import (
    Database,
    agent_table,
    delivery_table,
    event_table,
    link_table,
    message_table,
)
from swarm_bus.store.link_table import LinkRow
from swarm_bus.system import log

_PAGE = 200
_OUTCOMES = (Stage.SENT, Stage.READ, Stage.FAILED)
_SHOWN_IN_HEARTBEATS = {"join", "state", "status", "alert", "cleared"}


def export(db: Database, link: LinkRow) -> tuple[bool, bool]:
    """Read on for a page. Returns whether events remain, and whether a heartbeat would differ."""
    events = event_table.after(db, link.swarm_id, link.exported, _PAGE)
    for event in events:
        try:
            record = _record_of(db, link, event)
            if record:
                copies.queue(db, link.swarm_id, record, event.id)
        except Invalid as error:  # it must not hold up all that follows
            log.write(db.home, f"link: event {event.id} cannot be shared: {error}")
    if events:
        link_table.update(db, link.swarm_id, exported=events[-1].id)
    return len(events) == _PAGE, any(event.type in _SHOWN_IN_HEARTBEATS for event in events)


def introduce(db: Database, link: LinkRow) -> None:
    """Tell a log that may know nothing of this machine who is here."""
    members = list(filter(is_shared, agent_table.members(db, link.swarm_id)))
    copies.queue(db, link.swarm_id, records.Hello([each.name for each in members]), link.exported)
    for agent in members:
        copies.queue(db, link.swarm_id, copies.of_member(db, agent), link.exported)


def is_shared(agent: Agent) -> bool:
    """Whether this machine speaks for the name. Each machine has its own Human."""
    return not (agent.binding.machine or names_human(agent.name))


def _record_of(db: Database, link: LinkRow, event: Event) -> records.Record | None:
    match event.type, event.data:
        case "message", {"message": int(message_id)}:
            return _mail(db, link, message_id)
        case "delivery", {"message": int(message_id), "to": str(name), "state": str(stage)}:
            return _receipt(db, message_id, name, Stage(stage))
        case "join" | "profile" | "subscribe" | "unsubscribe", {"name": str(name)}:
            agent = agent_table.by_name(db, link.swarm_id, name)
            return copies.of_member(db, agent) if agent and is_shared(agent) else None
        case "leave", {"name": str(name)}:
            return records.Departure(name)
    return None


def _mail(db: Database, link: LinkRow, message_id: int) -> records.Mail | None:
    """swarm's own notices speak of this machine's message ids, and go only where they must."""
    mail = copies.of_message(db, link.swarm_id, message_id)
    if not mail:
        return None
    readers = (agent_table.by_name(db, link.swarm_id, name) for name in mail.readers)
    if not (mail.sender or any(agent and agent.binding.machine for agent in readers)):
        return None
    message_table.mark_shared(db, message_id, link.machine, mail.uuid)
    return mail


def _receipt(db: Database, message_id: int, name: str, stage: Stage) -> records.Receipt | None:
    uuid = message_table.shared_uuid(db, message_id)
    if not uuid or stage not in _OUTCOMES or names_human(name):
        return None
    reasons = {
        (each.to, each.state): each.reason for each in delivery_table.of_message(db, message_id)
    }
    reason = reasons.get((name, stage))
    return records.Receipt(uuid, name, stage, reason and reason[:MAX_LABEL])
