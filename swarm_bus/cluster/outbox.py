"""Filling the outbox from the swarm's events, so that no command has to know that it is linked."""

import time

from swarm_bus.cluster import copies, link_table, machine_table, outbox_table, records, transport
from swarm_bus.cluster.link_table import LinkRow
from swarm_bus.delivery import mailbox
from swarm_bus.errors import Invalid
from swarm_bus.model import AlertKind, Event, Stage
from swarm_bus.model.agent import Agent, names_human
from swarm_bus.store import (
    Database,
    agent_table,
    alert_table,
    delivery_table,
    event_table,
    message_table,
    task_table,
)
from swarm_bus.store.alert_table import Concern
from swarm_bus.system import log
from swarm_bus.util.limits import MAX_LABEL
from swarm_bus.util.text import plural
from swarm_bus.work import tasks

_PAGE = 200
_OUTCOMES = (Stage.SENT, Stage.READ, Stage.FAILED)
_SHOWN_IN_HEARTBEATS = {"join", "state", "status", "alert", "cleared"}
FORGET_AFTER = 30 * 86400  # a machine that is away for longer gets only what the log has
_VERDICT_LIFETIME = 60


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


# What a link sees to now and then, whether or not the hub is there. The caller holds the lock.


def tend(db: Database, link: LinkRow, patience: float) -> None:
    """`patience` is how long an absence may last before the person is told."""
    swarm_id = link.swarm_id
    for agent in agent_table.members(db, swarm_id):
        if agent.binding.machine:
            mailbox.explain(db, agent, transport.LinkTransport().why_waiting(db, agent))
    raised = [
        each for each in alert_table.open_concerns(db, swarm_id) if each.kind is AlertKind.LINK
    ]
    alert_table.replace(db, swarm_id, raised, _concerns(db, link, time.time() - patience))
    outbox_table.drop_up_to(db, swarm_id, confirmed(db, link), time.time() - _VERDICT_LIFETIME)


def settle_board(db: Database, link: LinkRow) -> None:
    """Propose what no command will. That waits until this machine's last word has been judged."""
    if link.trouble or outbox_table.count_after(db, link.swarm_id, logged(db, link)):
        return
    if link.owes_board:
        whole = copies.of_board(db, link, outbox_table.every_item(db, link.swarm_id))
        whole.is_whole = True
        copies.queue(db, link.swarm_id, whole)
        return
    for owner in tasks.departed_owners(db, link.swarm_id)[:1]:  # a second would be sure to lose
        tasks.reopen_all(db, owner, "left")


def logged(db: Database, link: LinkRow) -> int:
    """The number of this machine's last frame that has come back through the log."""
    own = machine_table.find(db, link.swarm_id, link.machine)
    return own.heard if own else 0


def confirmed(db: Database, link: LinkRow) -> int:
    """The number of this machine's last frame that all others have."""
    peers = machine_table.others(db, link.swarm_id)
    awaited = [peer for peer in peers if peer.seen_at > time.time() - FORGET_AFTER]
    return min([logged(db, link), *(peer.confirmed for peer in awaited)])


def _concerns(db: Database, link: LinkRow, since: float) -> list[Concern]:
    if link.trouble:
        text = (
            f"The hub at {link.url} is away: {link.trouble}. Mail for other machines waits, and "
            "tasks, notes and votes cannot be changed. Start it, or run `swarm unlink --force`."
        )
        return [Concern(AlertKind.LINK, "hub", text)] if link.trouble_since < since else []
    held = task_table.ids_held_by(db, link.swarm_id)
    members = agent_table.members(db, link.swarm_id)
    concerns = []
    for peer in machine_table.others(db, link.swarm_id):
        count = sum(
            len(held.get(each.id, ())) for each in members if each.binding.machine == peer.name
        )
        is_missed = max(peer.seen_at, link.trouble_since) < since and not transport.is_present(peer)
        if count and is_missed:
            text = (
                f"{peer.name} is away, and its members hold {plural(count, 'task')}. "
                "Look at that machine, or pass them on with `swarm task handoff`."
            )
            concerns.append(Concern(AlertKind.LINK, f"machine {peer.name}", text))
    return concerns
