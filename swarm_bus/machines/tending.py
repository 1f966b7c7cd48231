"""What a link sees to now and then, whether or not the hub is there. The caller holds the lock."""

import time

from swarm_bus.core.text import plural
from swarm_bus.delivery import elsewhere, mailbox
from swarm_bus.model import AlertKind
from swarm_bus.sharing import copies
from swarm_bus.store import (
    Database,
    agent_table,
    alert_table,
    board_changes,
    machine_table,
    outbox_table,
    task_table,
)
from swarm_bus.store.alert_table import Concern
from swarm_bus.store.link_table import LinkRow
from swarm_bus.work import tasks

FORGET_AFTER = 30 * 86400  # a machine that is away for longer gets only what the log has
_VERDICT_LIFETIME = 60


def tend(db: Database, link: LinkRow, patience: float) -> None:
    """`patience` is how long an absence may last before the person is told."""
    swarm_id = link.swarm_id
    for agent in agent_table.members(db, swarm_id):
        if agent.binding.machine:
            mailbox.explain(db, agent, elsewhere.why_waiting(db, agent))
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
        whole = copies.of_board(db, link, board_changes.everything(db, link.swarm_id))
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
        is_missed = max(peer.seen_at, link.trouble_since) < since and not elsewhere.is_present(peer)
        if count and is_missed:
            text = (
                f"{peer.name} is away, and its members hold {plural(count, 'task')}. "
                "Look at that machine, or pass them on with `swarm task handoff`."
            )
            concerns.append(Concern(AlertKind.LINK, f"machine {peer.name}", text))
    return concerns
