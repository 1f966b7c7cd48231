"""Heartbeats: telling the other machines how the members here stand, and hearing of theirs."""

import time

from swarm_bus.cluster import (
    machine_table,
    nats,
    outbox,
    records,
)
from swarm_bus.cluster.link_table import LinkRow
from swarm_bus.cluster.nats import Signed
from swarm_bus.delivery import usage
from swarm_bus.errors import Invalid
from swarm_bus.members import roster
from swarm_bus.model import AlertKind
from swarm_bus.model.agent import Mode
from swarm_bus.store import (
    Database,
    agent_table,
    alert_table,
    conversation_table,
    delivery_table,
    secrets,
    team_table,
)
from swarm_bus.store.alert_table import Concern
from swarm_bus.store.conversation_table import Spent
from swarm_bus.util.limits import MAX_LABEL, name_key
from swarm_bus.util.text import excerpt

BEAT = 3.0
BEGAN = time.time()
_MOST_ALERTS = 50
ALERT_LENGTH = 1000
# A question raises its alert wherever it arrives, and each machine sees for itself what is overdue.
_RAISED_EVERYWHERE = (AlertKind.QUESTION, AlertKind.OVERDUE, AlertKind.LINK)


def compose(db: Database, swarm_id: int) -> records.Heartbeat:
    """This probes the members, which may take a while."""
    agents = list(filter(outbox.is_shared, agent_table.members_here(db, swarm_id)))
    mask = secrets.mask(db.home)
    reports = []
    for agent, member in zip(agents, roster.describe(db, agents, None), strict=True):
        waiting = delivery_table.first_undelivered(db, agent)
        report = records.MemberReport(
            name=member.name,
            state=member.state,
            status=member.status and mask(member.status)[:MAX_LABEL],
            since=member.since.timestamp() if member.since else None,
            host=member.host,
            cwd=member.cwd and member.cwd[-MAX_LABEL:],
            branch=member.branch and member.branch[:MAX_LABEL],
            usage=member.usage[:2] if member.usage else None,
            holdup=mask(waiting.reason)[:MAX_LABEL] if waiting else None,
        )
        reports.append(report)
    alerts = [
        records.Alert(each.id, each.kind, each.agent, each.task, each.text[:ALERT_LENGTH])
        for each in alert_table.open_in(db, swarm_id)
        if not each.machine and each.kind not in _RAISED_EVERYWHERE
        if each.agent or each.kind is AlertKind.BUDGET
    ]
    has_max_cost = team_table.limits(db, swarm_id).max_cost is not None
    spent = usage.spent_here(db, swarm_id, with_cost=has_max_cost)
    heard = {peer.name: peer.heard for peer in machine_table.every(db, swarm_id)}
    return records.Heartbeat(heard, reports, alerts[:_MOST_ALERTS], spent=spent)


def is_of_original(link: LinkRow, beat: records.Heartbeat) -> bool:
    """For a heartbeat in this machine's name. A process that is replaced may beat once more."""
    placed_at, began = beat.since
    if placed_at != link.placed_at:
        return placed_at < link.placed_at
    return began < BEGAN < time.time() - 2 * BEAT


def take(db: Database, link: LinkRow, signed: Signed) -> records.Heartbeat | None:
    """A machine counts only once the log has shown its key. The caller holds the write lock."""
    swarm_id = link.swarm_id
    name = signed.header.machine
    peer = machine_table.find(db, swarm_id, name)
    if not peer or peer.has_left:
        return None
    if peer.key != signed.header.key:
        raise Invalid(f"it is forged, since {name} has another key")
    if signed.header.format > nats.FORMAT:
        return None
    if signed.header.stamp <= peer.beat and name != link.machine:
        raise Invalid(f"it is a replay of one of {name}'s")
    beat = records.decode(signed.data)
    if not isinstance(beat, records.Heartbeat):
        return None
    held = machine_table.held_by(db, swarm_id, name)
    own = [each for each in beat.members if name_key(each.name) in held]
    reports = {name_key(each.name): vars(each) for each in own}
    confirmed = beat.heard.get(link.machine, 0) if beat.log == link.log else peer.confirmed
    machine_table.note_beat(db, swarm_id, name, signed.header.stamp, confirmed, reports)
    if name != link.machine:
        known = agent_table.lately_reported(db, swarm_id, name)
        for report in own:
            if (report.name, report.status, report.state) not in known:
                _note_report(db, swarm_id, report)
        conversation_table.note_spent(db, swarm_id, name, Spent(*beat.spent))
        _take_alerts(db, swarm_id, name, beat.alerts[:_MOST_ALERTS])
    return beat


def _note_report(db: Database, swarm_id: int, report: records.MemberReport) -> None:
    agent = agent_table.by_name(db, swarm_id, report.name)
    if not agent or agent.left_at or not agent.binding.machine:
        return
    agent_table.beat(db, agent)
    if report.status != agent.status:
        agent_table.set_status(db, agent, report.status)
    if report.state is not agent.activity:
        agent_table.set_activity(db, agent, report.state)


def _take_alerts(db: Database, swarm_id: int, machine: str, alerts: list[records.Alert]) -> None:
    preface = f"On {machine}, where any command for it has to be run: "
    concerns = [
        Concern(
            alert.kind,
            f"{machine} {alert.id}",
            preface + excerpt(alert.text, ALERT_LENGTH),
            alert.agent,
            alert.task,
            machine=machine,
        )
        for alert in alerts
        if alert.kind not in _RAISED_EVERYWHERE
        if _is_news(db, swarm_id, machine, alert)
    ]
    alert_table.replace(db, swarm_id, alert_table.open_concerns(db, swarm_id, machine), concerns)


def _is_news(db: Database, swarm_id: int, machine: str, alert: records.Alert) -> bool:
    """Every machine that has agents says for itself that the team's budget is spent."""
    if alert.agent:
        return machine_table.holds(db, swarm_id, machine, alert.agent)
    if alert.kind is not AlertKind.BUDGET:
        return True
    has_agents = any(each.binding.mode is Mode.AGENT for each in agent_table.members(db, swarm_id))
    return not has_agents and not any(
        each.kind is AlertKind.BUDGET and not each.agent and each.machine != machine
        for each in alert_table.open_in(db, swarm_id)
    )
