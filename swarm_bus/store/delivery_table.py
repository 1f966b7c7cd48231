"""The `deliveries` table: how far each message has got towards each of its recipients."""

from swarm_bus.store import UNREAD, Database


def requeue_sent(db: Database, agent_id: int) -> None:
    """Queue again what was sent to the recipient, and not read."""
    sent = f"agent_id = ? AND {UNREAD} AND state = 'sent'"
    db.run(f"UPDATE deliveries SET state = 'queued' WHERE {sent}", agent_id)
