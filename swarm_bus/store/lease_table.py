"""The `leases` table: which member has which pattern of paths, and until when."""

import time
from collections.abc import Iterable

from swarm_bus.model import Lease, moment
from swarm_bus.store import Database


def unexpired(db: Database, swarm_id: int) -> list[Lease]:
    """The swarm's leases that still run, whether or not their holders are alive."""
    sql = """SELECT pattern, name, reason, expires_at FROM leases JOIN agents a ON a.id = agent_id
             WHERE swarm_id = ? AND expires_at > ? ORDER BY pattern"""
    rows = db.rows(sql, swarm_id, time.time())
    return [Lease(pattern, name, reason, moment(until)) for pattern, name, reason, until in rows]


def last_expiry(db: Database) -> float:
    """When the last lease in any swarm ends, or 0."""
    return float(db.value("SELECT max(expires_at) FROM leases") or 0)


def put(db: Database, agent_id: int, patterns: Iterable[str], reason: str, until: float) -> None:
    """Add leases, or renew those that the member has."""
    sql = """INSERT INTO leases (agent_id, pattern, reason, expires_at) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT (agent_id, pattern) DO UPDATE SET reason = ?3, expires_at = ?4"""
    for pattern in patterns:
        db.run(sql, agent_id, pattern, reason, until)


def warned_of(db: Database, agent_id: int) -> set[tuple[str, str]]:
    """The holder and pattern of each lease about which the member has been warned."""
    sql = """SELECT name, pattern FROM leases JOIN agents a ON a.id = agent_id
             WHERE ? IN (SELECT value FROM json_each(warned))"""
    return {(name, pattern) for name, pattern in db.rows(sql, agent_id)}


def note_warning(db: Database, swarm_id: int, lease: Lease, agent_id: int) -> None:
    sql = """UPDATE leases SET warned = json_insert(warned, '$[#]', ?) WHERE pattern = ?
             AND agent_id IN (SELECT id FROM agents WHERE swarm_id = ? AND name = ?)"""
    db.run(sql, agent_id, lease.pattern, swarm_id, lease.holder)


def remove(db: Database, agent_id: int, patterns: Iterable[str]) -> None:
    for pattern in patterns:
        db.run("DELETE FROM leases WHERE agent_id = ? AND pattern = ?", agent_id, pattern)


def remove_expired(db: Database) -> None:
    db.run("DELETE FROM leases WHERE expires_at <= ?", time.time())
