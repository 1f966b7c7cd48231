"""Filling the outbox from the swarm's events, so that no command has to know that it is linked."""

import time

from swarm_bus import plugins
from swarm_bus.cluster import (
    board,
    copies,
    link_table,
    machine_table,
    outbox_table,
    records,
    team,
    transport,
)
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
FORGET_AFTER = 30 * 86400  # a machine that is away for longer gets only what the log has
_VERDICT_LIFETIME = 60
_AWAITED_FOR = 20  # seconds. An older change came with a backup, and may have been made since.
_DAY = 86400


def export(db: Database, swarm_id: int) -> None:
    """Queue a record for each new event that needs one. The caller holds the write lock."""
    while True:
        link = link_table.find(db, swarm_id)
        events = event_table.after(db, swarm_id, link.exported, _PAGE) if link else []
        if not (link and events):
            return
        for event in events:
            try:
                record = _record_of(db, link, event)
                if record:
                    copies.queue(db, swarm_id, record, event.id)
            except Invalid as error:  # it must not hold up all that follows
                log.write(db.home, f"link: event {event.id} cannot be shared: {error}")
        link_table.update(db, swarm_id, exported=events[-1].id)


def pass_over(db: Database, swarm_id: int) -> None:
    """The events since the last export came from the log, and are not to go back."""
    link_table.update(db, swarm_id, exported=event_table.latest_id(db))


def number(db: Database, link: LinkRow, *, with_changes: bool = True) -> None:
    """Numbers follow the clock, so that even a database that is put back gives none twice."""
    last = max(link.numbered, logged(db, link), time.time_ns() // 1000)
    last = outbox_table.number(db, link.swarm_id, last, with_changes=with_changes)
    link_table.update(db, link.swarm_id, numbered=last)


def introduce(db: Database, link: LinkRow, place: int | None = None) -> None:
    """Tell a log that may know nothing of this machine who is here. `place` is an event's id."""
    members = list(filter(is_shared, agent_table.members(db, link.swarm_id)))
    copies.queue(db, link.swarm_id, records.Hello([each.name for each in members]), place)
    for agent in members:
        copies.queue(db, link.swarm_id, copies.of_member(db, agent), place)


def offer(db: Database, link: LinkRow) -> None:
    """Queue all that a log may lack which is new to this machine, and begin at that log's start.

    A change that has been sent is given up: whoever has applied it brings it.
    """
    swarm_id = link.swarm_id
    own = board.export(db, swarm_id, link.machine)
    merge = records.Merge(board.encode(own).decode(), copies.of_machines(db, swarm_id))
    has_state = own != board.Board() or bool(merge.machines)
    with db.write():
        export(db, swarm_id)
        outbox_table.begin_anew(db, swarm_id)
        introduce(db, link, 0)
        if has_state:
            copies.queue(db, swarm_id, merge, 0)
        machine_table.forget_log(db, swarm_id)
        start = {"position": 0, "changed": 0, "backlog": 0, "anchor": None}
        link_table.update(db, swarm_id, owes_board=False, is_adrift=has_state, **start)
        number(db, link, with_changes=False)  # their verdicts need the team's state


def keep_debts(db: Database, swarm_id: int) -> None:
    """Note which mail and receipts the log may lack, before the outbox goes with its link."""
    export(db, swarm_id)
    message_table.owe_unread(db, swarm_id)
    for uuid, is_message in outbox_table.unlogged_mail(db, swarm_id):
        message_id = message_table.shared_id(db, swarm_id, uuid)
        if message_id:
            message_table.owe(db, message_id, is_unsent=is_message)


def pay_debts(db: Database, link: LinkRow) -> None:
    """Queue what `keep_debts` has noted, for a new link to the same team."""
    swarm_id = link.swarm_id
    here = {each.name for each in agent_table.members(db, swarm_id) if is_shared(each)}
    owed, pruned = message_table.take_owed(db, swarm_id)
    for uuid, name in pruned:
        if not names_human(name):
            copies.queue(db, swarm_id, records.Receipt(uuid, name, Stage.READ, None))
    for message_id in owed:
        is_unsent = not message_table.shared_uuid(db, message_id)
        mail = copies.of_message(db, swarm_id, message_id) if is_unsent else None
        if mail:
            message_table.mark_shared(db, message_id, link.machine, mail.uuid)
            copies.queue(db, swarm_id, mail)
        for each in delivery_table.of_message(db, message_id):
            is_due = each.to in here or each.state is Stage.READ  # its reader may have left
            receipt = is_due and _receipt(db, message_id, each.to, each.state)
            if receipt:
                copies.queue(db, swarm_id, receipt)


def notice_restoration(db: Database, link: LinkRow) -> None:
    """Put things right if the log has records of this machine's that this database never made."""
    if logged(db, link) > link.numbered:
        outbox_table.give_up_changes(db, link.swarm_id, time.time() - _AWAITED_FOR)
        introduce(db, link)
        link_table.update(db, link.swarm_id, numbered=logged(db, link))
        report(
            db,
            link.swarm_id,
            "This state folder is older than what the hub has from it: it was restored from a "
            "backup, or a copy of it has been in use. It now has the team's mail, tasks, notes and "
            "votes. Members who joined here since then have to join again.",
        )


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
    is_for_elsewhere = any(agent and agent.binding.machine for agent in readers)
    if not (mail.sender or is_for_elsewhere or message_table.shared_uuid(db, message_id)):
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
    raised = [
        each
        for each in alert_table.open_concerns(db, swarm_id)
        if each.kind is AlertKind.LINK and not _is_recent_report(each)
    ]
    alert_table.replace(db, swarm_id, raised, _concerns(db, link, time.time() - patience))
    outbox_table.drop_up_to(db, swarm_id, confirmed(db, link), time.time() - _VERDICT_LIFETIME)


def explain_waits(db: Database, link: LinkRow, before: set[object]) -> set[object]:
    """Say what mail for other machines waits for, where that has changed since the last call."""
    swarm_id = link.swarm_id
    peers = [(peer.name, transport.is_missed(peer)) for peer in machine_table.others(db, swarm_id)]
    roster = event_table.last_roster_change(db, swarm_id)
    team = link.trouble, tuple(peers), roster
    holdups = machine_table.holdups(db, swarm_id)
    if team in before:
        names = [name for name, holdup in holdups if (name, holdup) not in before]
        agents = list(filter(None, (agent_table.by_name(db, swarm_id, name) for name in names)))
    else:
        agents = agent_table.members(db, swarm_id)
    for agent in agents:
        if agent.binding.machine and not agent.left_at:
            mailbox.explain(db, agent, transport.LinkTransport().why_waiting(db, agent))
    return {team, *holdups}


def report(db: Database, swarm_id: int, text: str) -> None:
    """Raise an alert about something that is over. It stays for this day and the next."""
    log.write(db.home, f"link: {text}")
    cause = f"day {int(time.time() // _DAY)} {text}"
    alert_table.raise_once(db, swarm_id, Concern(AlertKind.LINK, cause, text))


def _is_recent_report(concern: Concern) -> bool:
    today = int(time.time() // _DAY)
    return concern.cause.startswith((f"day {today} ", f"day {today - 1} "))


def settle_board(db: Database, link: LinkRow) -> None:
    """Propose what no command will. That waits until this machine's last word has been judged."""
    swarm_id = link.swarm_id
    if link.trouble or outbox_table.has_unjudged_work(db, swarm_id, logged(db, link)):
        return
    for change in team.upkeep(db, swarm_id, link.machine):
        plugins.decider(db, swarm_id).propose(change)
    for owner in tasks.departed_owners(db, swarm_id):
        if not machine_table.holder_of(db, swarm_id, owner.name):
            tasks.reopen_all(db, owner, "left")


def logged(db: Database, link: LinkRow) -> int:
    """The number of this machine's last record that has come back through the log."""
    own = machine_table.find(db, link.swarm_id, link.machine)
    return own.heard if own else 0


def confirmed(db: Database, link: LinkRow) -> int:
    """The number of this machine's last record that all others have."""
    peers = machine_table.others(db, link.swarm_id)
    awaited = [peer for peer in peers if peer.seen_at > time.time() - FORGET_AFTER]
    return min([logged(db, link), *(peer.confirmed for peer in awaited)])


def _concerns(db: Database, link: LinkRow, since: float) -> list[Concern]:
    if link_table.is_own_fault(link.trouble):
        return [Concern(AlertKind.LINK, "here", f"Nothing is shared, because {link.trouble}.")]
    if link.trouble == link_table.FULL:
        text = (
            f"The hub at {link.url} is full. Mail for other machines waits, and tasks, notes and "
            f"votes cannot be changed. {link_table.FULL_STEP}"
        )
        return [Concern(AlertKind.LINK, "full", text)]
    if link.trouble:
        text = (
            f"The hub at {link.url} is away: {link.trouble}. Mail for other machines waits, and "
            "tasks, notes and votes cannot be changed. Start it, or run `swarm unlink --force`."
        )
        return [Concern(AlertKind.LINK, "hub", text)] if link.trouble_since < since else []
    concerns = []
    for peer in machine_table.others(db, link.swarm_id):
        if peer.is_behind:
            text = (
                f"{peer.name} is on an earlier release of swarm, so nothing is shared with it. "
                "Upgrade swarm there. Mail for its members waits."
            )
            concerns.append(Concern(AlertKind.LINK, f"behind {peer.name}", text))
        if max(peer.seen_at, link.trouble_since) >= since or transport.is_present(peer):
            continue
        held = task_table.ids_held_by(db, link.swarm_id)
        members = agent_table.members(db, link.swarm_id)
        count = sum(
            len(held.get(each.id, ())) for each in members if each.binding.machine == peer.name
        )
        if count:
            text = (
                f"{peer.name} is away, and its members hold {plural(count, 'task')}. "
                "Look at that machine, or pass them on with `swarm task handoff`."
            )
            concerns.append(Concern(AlertKind.LINK, f"machine {peer.name}", text))
    return concerns
