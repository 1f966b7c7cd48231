"""Telling the other machines how the members here stand, and hearing the same of theirs."""

from dataclasses import asdict

from swarm_bus.cluster import decoder, machine_table, outbox, records
from swarm_bus.cluster.link_table import LinkRow
from swarm_bus.cluster.nats import Frame
from swarm_bus.errors import Invalid
from swarm_bus.members import roster
from swarm_bus.model import AlertKind
from swarm_bus.store import Database, agent_table, alert_table, delivery_table, secrets
from swarm_bus.store.alert_table import Concern
from swarm_bus.util.limits import MAX_LABEL, name_key
from swarm_bus.util.text import excerpt

_MOST_ALERTS = 50
_ALERT_LENGTH = 1000
# A question raises its alert wherever it arrives, and each machine sees for itself what is overdue.
_RAISED_EVERYWHERE = (AlertKind.QUESTION, AlertKind.OVERDUE, AlertKind.LINK)


def compose(db: Database, swarm_id: int) -> records.Heartbeat:
    """This probes the members, which may take a while."""
    agents = list(filter(outbox.is_shared, agent_table.members(db, swarm_id)))
    mask = secrets.mask(db.home)
    standings = []
    for agent, member in zip(agents, roster.describe(db, agents, None), strict=True):
        waiting = delivery_table.first_undelivered(db, agent)
        standing = records.MemberReport(
            name=member.name,
            state=member.state,
            status=member.status and mask(member.status)[:MAX_LABEL],
            since=member.since.timestamp() if member.since else None,
            host=member.host,
            cwd=member.cwd and member.cwd[-MAX_LABEL:],
            branch=member.branch and member.branch[:MAX_LABEL],
            usage=member.usage,
            holdup=mask(waiting.reason)[:MAX_LABEL] if waiting else None,
        )
        standings.append(standing)
    alerts = [
        records.Alert(each.id, each.kind, each.agent, each.task, each.text[:_ALERT_LENGTH])
        for each in alert_table.open_in(db, swarm_id)
        if not each.machine and each.kind not in _RAISED_EVERYWHERE
        if each.agent or each.kind is AlertKind.BUDGET
    ]
    return records.Heartbeat(machine_table.heard(db, swarm_id), standings, alerts[:_MOST_ALERTS])


def take(db: Database, link: LinkRow, frame: Frame) -> None:
    """A machine counts only once the log has shown its key. The caller holds the write lock."""
    swarm_id = link.swarm_id
    name = frame.header.machine
    peer = machine_table.find(db, swarm_id, name)
    if not peer or peer.has_left:
        return
    if peer.key != frame.header.key:
        raise Invalid(f"it is forged, since {name} has another key")
    if frame.header.stamp <= peer.beat:
        raise Invalid(f"it is a replay of one of {name}'s")
    beat = decoder.decode(frame.data)
    if not isinstance(beat, records.Heartbeat):
        return
    own = [each for each in beat.members if machine_table.holds(db, swarm_id, name, each.name)]
    reports = {name_key(each.name): asdict(each) for each in own}
    confirmed = beat.heard.get(link.machine, 0)
    machine_table.note_beat(db, swarm_id, name, frame.header.stamp, confirmed, reports)
    if name == link.machine:
        return
    for standing in own:
        _note_standing(db, swarm_id, standing)
    _take_alerts(db, swarm_id, name, beat.alerts[:_MOST_ALERTS])


def _note_standing(db: Database, swarm_id: int, standing: records.MemberReport) -> None:
    agent = agent_table.by_name(db, swarm_id, standing.name)
    if not agent or agent.left_at or not agent.binding.machine:
        return
    agent_table.beat(db, agent)
    if standing.status != agent.status:
        agent_table.set_status(db, agent, standing.status)
    if standing.state is not agent.activity:
        agent_table.set_activity(db, agent, standing.state)


def _take_alerts(db: Database, swarm_id: int, machine: str, alerts: list[records.Alert]) -> None:
    preface = f"On {machine}, where any command for it has to be run: "
    concerns = [
        Concern(
            alert.kind,
            f"{machine} {alert.id}",
            preface + excerpt(alert.text, _ALERT_LENGTH),
            alert.agent,
            alert.task,
            machine=machine,
        )
        for alert in alerts
        if alert.kind not in _RAISED_EVERYWHERE
        if not alert.agent or machine_table.holds(db, swarm_id, machine, alert.agent)
    ]
    alert_table.replace(db, swarm_id, alert_table.open_concerns(db, swarm_id, machine), concerns)
