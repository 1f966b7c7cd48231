"""Ending a link. What has come from other machines stays, as this machine's own."""

from swarm_bus.errors import TransportError
from swarm_bus.machines import outgoing
from swarm_bus.members import life
from swarm_bus.model import AlertKind
from swarm_bus.sharing import copies, hub, records
from swarm_bus.store import (
    Database,
    agent_table,
    alert_table,
    link_table,
    machine_table,
    outbox_table,
    tokens,
)
from swarm_bus.store.link_table import LinkRow
from swarm_bus.work import tasks


def unlink(db: Database, swarm_id: int, *, force: bool) -> None:
    """First get all that waits into the log, and then a farewell. `force` does without the hub."""
    hub.await_connection(db, swarm_id)
    link = link_table.find(db, swarm_id)
    if link and not (_say_farewell(db, link) or force):
        raise TransportError(
            f"The hub is away ({link.trouble or 'it does not answer'}), so it cannot be told. "
            "With --force, mail that waits for it is never sent, and the names here stay taken."
        )
    if link:
        forget(db, link)


def forget(db: Database, link: LinkRow) -> None:
    swarm_id = link.swarm_id
    with db.write():
        machines = [peer.name for peer in machine_table.others(db, swarm_id)]
        raised = [
            each
            for name in (None, *machines)
            for each in alert_table.open_concerns(db, swarm_id, name)
        ]
        theirs = [each for each in raised if each.machine or each.kind is AlertKind.LINK]
        alert_table.replace(db, swarm_id, theirs, [])
        link_table.delete(db, swarm_id)
        elsewhere = [each for each in agent_table.members(db, swarm_id) if each.binding.machine]
        life.remove_together(db, elsewhere, "unlinked")
        for owner in tasks.departed_owners(db, swarm_id):
            tasks.reopen_all(db, owner, "unlinked")
    tokens.discard(db.home, link.token_file)


def _say_farewell(db: Database, link: LinkRow) -> bool:
    """Return whether the log has it."""
    if link.trouble:
        return False
    record_id = copies.queue(db, link.swarm_id, records.Farewell())
    for _ in hub.changes_until_verdict(db, link.swarm_id):
        if outbox_table.has_won(db, record_id):
            return True
    with db.write():
        if not outbox_table.withdraw(db, record_id):  # it may yet arrive, and has to be undone
            outgoing.introduce(db, link_table.find(db, link.swarm_id) or link)
    return False
